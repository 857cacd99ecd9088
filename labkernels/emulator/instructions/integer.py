"""Integer arithmetic and bit manipulation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labkernels.emulator.datatypes import BOOL, DTYPES, S32, S64, U32, U64, UNSIGNED, Array, integer, is_literal
from labkernels.emulator.frame import Frame, reader
from labkernels.emulator.instructions.table import Context, Step, computes, decodes
from labkernels.emulator.machine import choose
from labkernels.emulator.ptx import Instruction

_LOW_32 = 0xFFFFFFFF


def _quotient(a: Array, b: Array) -> Array:
    exact = a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b  # C rounds towards zero
    return np.where(b == 0, ~np.zeros_like(a), exact)


_SIMPLE: dict[str, Callable[..., Array]] = {
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "neg": np.negative,
    "not": np.invert,
    "xor": np.bitwise_xor,
    "cnot": lambda a: (a == 0).astype(a.dtype),
    "sad": lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c,
}


@decodes(" ".join(_SIMPLE), "integer")
def _simple(i: Instruction, _: Context) -> Step:
    if i.has("relu"):
        raise KeyError
    return computes(i, _SIMPLE[i.opcode], DTYPES[i.types[0]])


@decodes("div rem", "integer")
def _divide(i: Instruction, _: Context) -> Step:
    function = _quotient if i.opcode == "div" else lambda a, b: np.where(b == 0, ~np.zeros_like(a), np.fmod(a, b))
    return computes(i, function, DTYPES[i.types[0]], effort=8)


@decodes("and or")
def _and_or(i: Instruction, _: Context) -> Step:
    dtype, is_and = DTYPES[i.types[0]], i.opcode == "and"
    plain = computes(i, np.bitwise_and if is_and else np.bitwise_or, dtype)
    sides = [(name.lstrip("!"), reader(name, dtype)) for name in i.operands[1:]]

    def step(frame: Frame) -> None:
        if not frame.doubts or frame.doubt(*i.reads) is None:
            return plain(frame)
        # `false && x` is false whatever x is, and the compiler does evaluate such an x.
        doubt = frame.doubt(*i.reads)
        values = [read(frame) for _, read in sides]
        for (name, _), value in zip(sides, values, strict=True):
            decides = (value if is_and else ~value) == 0
            doubt = choose(decides & (frame.doubts.get(name, 0) == 0), None, doubt)
        return frame.write(i.operands[0], values[0] & values[1] if is_and else values[0] | values[1], doubt)

    return step


def _wider(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")


def high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        return (np.multiply(a, b, dtype=_wider(a.dtype)) >> 8 * a.itemsize).astype(a.dtype)
    (a1, a0), (b1, b0) = ((x.view(U64) >> 32, x.view(U64) & _LOW_32) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high: Array = (a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & _LOW_32) >> 32)).view(a.dtype)
    return high - np.where(a < 0, b, 0) - np.where(b < 0, a, 0) if a.dtype.kind == "i" else high


def _product_24(a: Array, b: Array, shift: int) -> Array:
    return (np.multiply(a << 8 >> 8, b << 8 >> 8, dtype=_wider(a.dtype)) >> shift).astype(a.dtype)


def _multiplier(i: Instruction) -> Callable[[Array, Array], Array]:
    if i.opcode.endswith("24"):
        return lambda a, b: _product_24(a, b, 16 * i.has("hi"))
    if i.has("wide"):
        wide = _wider(DTYPES[i.types[0]])
        return lambda a, b: np.multiply(a, b, dtype=wide)
    return high_product if i.has("hi") else np.multiply


def _with_carry(a: Array, b: Array, carry: Any = False, subtracts: bool = False) -> tuple[Array, Array]:
    a, b = a.view(UNSIGNED[a.itemsize]), b.view(UNSIGNED[b.itemsize])
    if subtracts:
        return a - b - carry, (a < b) | ((a == b) & carry)
    total = a + b + carry
    return total, (total < a) | ((total == a) & carry)


@decodes("add sub addc subc", "integer")
def _add(i: Instruction, _: Context) -> Step:
    dtype, subtracts = DTYPES[i.types[0]], i.opcode.startswith("sub")
    function = np.subtract if subtracts else np.add
    if i.has("sat"):
        return computes(i, lambda a, b: function(a, b, dtype=S64).clip(-(2**31), 2**31 - 1).astype(S32), dtype)
    if i.has("cc") or i.opcode.endswith("c"):
        dtypes = (dtype, dtype, BOOL)[: len(i.operands) - 1]
        return computes(i, lambda *values: _with_carry(*values, subtracts=subtracts), *dtypes, effort=4)  # type: ignore[misc]
    return computes(i, function, dtype)


@decodes("mul mul24", "integer")
def _multiply(i: Instruction, _: Context) -> Step:
    return computes(i, _multiplier(i), DTYPES[i.types[0]], effort=3 * i.has("hi"))


@decodes("mad mad24 madc", "integer")
def _multiply_add(i: Instruction, _: Context) -> Step:
    dtype, multiply = DTYPES[i.types[0]], _multiplier(i)
    if i.has("sat"):
        raise KeyError
    if i.has("cc") or i.opcode == "madc":
        dtypes = (dtype, dtype, dtype, BOOL)[: len(i.operands) - 1]
        return computes(i, lambda a, b, *rest: _with_carry(multiply(a, b), *rest), *dtypes, effort=8)
    return computes(i, lambda a, b, c: multiply(a, b) + c, dtype, dtype, _wider(dtype) if i.has("wide") else dtype)


@decodes("shl shr")
def _shift(i: Instruction, _: Context) -> Step:
    dtype, shift = DTYPES[i.types[0]], np.left_shift if i.opcode == "shl" else np.right_shift
    # NumPy, like PTX, shifts everything out when the count is the width or more.
    if is_literal(i.operands[2]):
        count = dtype.type(min(integer(i.operands[2]) % 2**32, 64))
        return computes(i, lambda a, _: shift(a, count), dtype, U32)
    return computes(i, lambda a, n: shift(a, np.minimum(n, 64).astype(dtype)), dtype, U32)


@decodes("shf")
def _funnel_shift(i: Instruction, _: Context) -> Step:
    def function(low: Array, high: Array, count: Array) -> Array:
        both, count = high.astype(U64) << 32 | low, np.minimum(count, 32) if i.has("clamp") else count & 31
        return np.asarray(both << count >> 32 if i.has("l") else both >> count).astype(U32)

    return computes(i, function, U32, effort=4)


def _bit_length(a: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    return np.asarray(np.bitwise_count(a), U32)


def _reversed_bits(a: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(a).byteswap().view(np.uint8), axis=1)
    return np.packbits(bits, axis=1, bitorder="little").view(a.dtype)


@decodes("popc clz brev bfind")
def _count_bits(i: Instruction, _: Context) -> Step:
    dtype = DTYPES[i.types[0]]
    bits = 8 * dtype.itemsize

    def find(a: Array) -> Array:
        top = _bit_length(np.where(a < 0, ~a, a)) - 1
        return np.where(top == _LOW_32, top, bits - 1 - top) if i.has("shiftamt") else top

    functions: dict[str, Callable[[Array], Array]] = {
        "popc": np.bitwise_count,
        "clz": lambda a: bits - _bit_length(a),
        "brev": _reversed_bits,
        "bfind": find,
    }
    return computes(i, functions[i.opcode], dtype, effort=10)


def _ones(count: Array, dtype: np.dtype) -> Array:
    return ~(~np.zeros((1, 1), dtype) << np.minimum(count, 64).astype(dtype))


@decodes("bfe")
def _extract(i: Instruction, _: Context) -> Step:
    def function(a: Array, start: Array, length: Array) -> Array:
        start, length = (np.minimum(x & 255, 64).astype(a.dtype) for x in (start, length))
        field, ones = a >> start, _ones(length, a.dtype)
        negative = (field >> np.maximum(length, 1) - 1 & 1 != 0) & (length != 0) & (a.dtype.kind == "i")
        return np.where(negative, field | ~ones, field & ones)

    return computes(i, function, DTYPES[i.types[0]], U32, U32, effort=8)


@decodes("bfi")
def _insert(i: Instruction, _: Context) -> Step:
    def function(field: Array, base: Array, start: Array, length: Array) -> Array:
        start = np.minimum(start & 255, 64).astype(base.dtype)
        hole = _ones(length & 255, base.dtype) << start
        return np.asarray(base & ~hole | field << start & hole)

    dtype = DTYPES[i.types[0]]
    return computes(i, function, dtype, dtype, U32, U32, effort=6)


@decodes("bmsk")
def _bit_mask(i: Instruction, _: Context) -> Step:
    limit = (lambda n: n & 31) if i.has("wrap") else lambda n: np.minimum(n, 32)
    return computes(i, lambda start, length: _ones(limit(length), U32) << limit(start), U32, effort=4)


@decodes("lop3")
def _any_logic(i: Instruction, _: Context) -> Step:
    table = integer(i.operands[4])

    def function(a: Array, b: Array, c: Array, _: Array) -> Array:
        result = np.zeros((1, 1), U32)
        for row in range(8):
            if table >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return computes(i, function, U32, effort=12)


@decodes("prmt")
def _permute(i: Instruction, _: Context) -> Step:
    if len(i.modifiers) > 1:
        raise KeyError

    def function(low: Array, high: Array, selectors: Array) -> Array:
        both, result = high.astype(U64) << 32 | low, np.zeros((1, 1), U32)
        for k in range(4):
            selector = selectors >> 4 * k
            byte = (both >> 8 * (selector & 7)).astype(U32) & 255
            result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * k
        return result

    return computes(i, function, U32, effort=25)


@decodes("dp4a")
def _dot_product(i: Instruction, _: Context) -> Step:
    def function(a: Array, b: Array, total: Array) -> Array:
        for shift in (0, 8, 16, 24):
            total = total + (a << shift >> 24).view(U32) * (b << shift >> 24).view(U32)
        return total

    return computes(i, function, DTYPES[i.types[0]], DTYPES[i.types[1]], U32, effort=20)


@decodes("fns")
def _find_nth_set_bit(i: Instruction, _: Context) -> Step:
    def function(mask: Array, start: Array, nth: Array) -> Array:
        found, left = np.full((1, 1), -1, S32), np.abs(nth)
        for distance in range(32):
            place = start + np.sign(nth) * distance
            is_set = (place >= 0) & (mask >> place.view(U32) & 1 == 1)
            left = left - is_set
            found = np.where(is_set & (left <= 0) & (found < 0), place, found)
        return found

    return computes(i, function, U32, S32, S32, effort=300)
