"""PTX's types as NumPy's."""

import re
import struct

import numpy as np

Array = np.ndarray

BOOL, U8, U16, U32, U64, S32, S64, F32, F64 = map(np.dtype, ("?", "u1", "u2", "u4", "u8", "i4", "i8", "f4", "f8"))
UNSIGNED = {1: U8, 2: U16, 4: U32, 8: U64}
DTYPES: dict[str, np.dtype] = {
    "pred": BOOL,
    **{f"{kind}{8 * size}": dtype for size, dtype in UNSIGNED.items() for kind in "bu"},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in UNSIGNED},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    # Types that NumPy lacks are held as their bits.
    "bf16": U16,
    **dict.fromkeys(("f16x2", "bf16x2", "tf32"), U32),
}
ALL = np.ones((1, 1), bool)  # the mask of a batch in which every lane is active
WARP = 32


def reinterpret(value: Array, dtype: np.dtype) -> Array:
    """The same bits as another type; from a wider register, the low ones."""
    if value.dtype == dtype:
        return value
    if value.itemsize == dtype.itemsize:
        return value.view(dtype)
    return value.view(UNSIGNED[value.itemsize]).astype(UNSIGNED[dtype.itemsize]).view(dtype)


def extend(value: Array, size: int) -> Array:
    """Fill a wider register: with the sign for a signed type, and otherwise with zeros."""
    return value.astype(f"i{size}") if value.dtype.kind == "i" else reinterpret(value, UNSIGNED[size])


def is_literal(text: str) -> bool:
    return text[0] in "-+0123456789"


def literal(text: str, dtype: np.dtype) -> Array:
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
        raw = bytes.fromhex(text[2:])
        if dtype.kind == "f" and dtype.itemsize != len(raw):
            return np.full((1, 1), struct.unpack(">f" if len(raw) == 4 else ">d", raw)[0], dtype)
        bits = int.from_bytes(raw)
    elif "." in text:
        return np.full((1, 1), float(text), dtype)
    else:
        bits = integer(text)
    if dtype == BOOL:
        return np.full((1, 1), bits != 0)
    return np.full((1, 1), bits % (1 << 8 * dtype.itemsize), UNSIGNED[dtype.itemsize]).view(dtype)


def integer(text: str) -> int:
    digits = text.rstrip("Uu")
    return int(digits, 8) if re.fullmatch(r"-?0\d+", digits) else int(digits, 0)


def by_warp(value: Array, width: int) -> Array:
    """Shape (blocks or 1, warps, 32)."""
    if value.shape[1] != width:
        value = value.repeat(width, axis=1)
    return value.reshape(len(value), -1, WARP)


def by_thread(value: Array) -> Array:
    """Back from `by_warp`, also for one result per warp."""
    return (value if value.shape[2] == WARP else value.repeat(WARP, axis=2)).reshape(len(value), -1)
