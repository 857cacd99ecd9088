"""Moves and conversions."""

from collections.abc import Callable

import numpy as np

from labkernels.emulator import rounding
from labkernels.emulator.datatypes import DTYPES, F32, F64, S64, U32, UNSIGNED, Array
from labkernels.emulator.frame import Frame, reader
from labkernels.emulator.instructions.floating import finish, packed
from labkernels.emulator.instructions.table import Context, Step, computes, decodes, is_float
from labkernels.emulator.ptx import Instruction

_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


@decodes("mov")
def _move(i: Instruction, _: Context) -> Step:
    (target, source), dtype = i.operands, DTYPES[i.types[0]]
    if isinstance(source, tuple):
        joined = packed if len(source) == 2 else lambda a, b, c, d: packed(packed(a, b), packed(c, d))
        return computes(i, joined, UNSIGNED[dtype.itemsize // len(source)], effort=2)
    if isinstance(target, tuple):
        part = UNSIGNED[dtype.itemsize // len(target)]
        shifts = range(0, 8 * dtype.itemsize, 8 * part.itemsize)
        return computes(i, lambda whole: tuple((whole >> shift).astype(part) for shift in shifts), dtype)
    return computes(i, lambda value: value, dtype)


@decodes("cvta")
def _convert_address(i: Instruction, _: Context) -> Step:
    """All the state spaces share one address space here, so nothing changes."""
    return computes(i, lambda address: address, DTYPES[i.types[0]])


@decodes("isspacep")
def _is_in_space(i: Instruction, _: Context) -> Step:
    address = reader(i.operands[1], S64)

    def step(frame: Frame) -> None:
        frame.write(i.operands[0], frame.machine.memory.is_in(address(frame), i.modifiers[0]))

    return step


def _saturated(value: Array, dtype: np.dtype) -> Array:
    limits = np.iinfo(dtype)
    if value.dtype.kind != "f":
        own = np.iinfo(value.dtype)
        return value.clip(max(limits.min, own.min), min(limits.max, own.max)).astype(dtype)
    inside = np.where(np.isnan(value), 0, np.maximum(value, limits.min)).astype(dtype)
    return np.where(value >= float(limits.max), dtype.type(limits.max), inside)


def _from_integer(i: Instruction, target: str) -> Callable[[Array], Array]:
    direction = i.among(rounding.DIRECTIONS, "rn")
    if direction == "rn" and target in ("f32", "f64") and not i.has("sat"):
        return lambda value: value.astype(DTYPES[target])

    def convert(value: Array) -> Array:
        low = value & 0xFFFF if value.itemsize > 2 else value
        total, lost = rounding.exact_sum((value - low).astype(F64), low.astype(F64))
        return rounding.narrow(finish(total, i), target, direction, lost)

    return convert


def _from_float(i: Instruction, target: str, source: str) -> Callable[[Array], Array]:
    whole, direction = _TO_WHOLE.get(i.among(_TO_WHOLE)), i.among(rounding.DIRECTIONS, "rn")

    def convert(value: Array) -> Array:
        wide = rounding.widen(value, source)
        wide = rounding.flush(wide, "f32") if i.has("ftz") else wide
        wide = whole(wide) if whole else wide
        if not is_float(target):
            if wide.size and np.isnan(wide).any() and "64" in source + target:  # the hardware's own choice for NaN
                top_bit = np.full((1, 1), 1 << 8 * DTYPES[target].itemsize - 1, UNSIGNED[DTYPES[target].itemsize])
                return np.where(np.isnan(wide), top_bit.view(DTYPES[target]), _saturated(wide, DTYPES[target]))
            return _saturated(wide, DTYPES[target])
        if target == "tf32":
            return wide.astype(F32).view(U32) + 0x1000 & 0xFFFFE000
        return rounding.narrow(finish(wide, i), target, direction)

    return convert


@decodes("cvt")
def _convert(i: Instruction, _: Context) -> Step:
    target, source = i.types
    if i.has("pack", "satfinite"):
        raise KeyError
    if target.endswith("x2"):
        half = _from_float(i, target[:-2], source)
        return computes(i, lambda high, low: packed(half(low), half(high)), DTYPES[source], effort=15)
    if is_float(source):
        return computes(i, _from_float(i, target, source), DTYPES[source], effort=6)
    if is_float(target):
        return computes(i, _from_integer(i, target), DTYPES[source], effort=1)
    dtype = DTYPES[target]
    return computes(i, (lambda a: _saturated(a, dtype)) if i.has("sat") else lambda a: a.astype(dtype), DTYPES[source])
