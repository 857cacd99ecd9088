"""Floating-point arithmetic in every format."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labkernels.emulator import rounding
from labkernels.emulator.datatypes import DTYPES, U16, U32, UNSIGNED, Array
from labkernels.emulator.instructions.table import Context, Step, computes, decodes
from labkernels.emulator.ptx import Instruction

# On float64: the result, and what rounding it lost.
_ROUNDED: dict[str, Callable[..., tuple[Array, Array]]] = {
    "add": rounding.exact_sum,
    "sub": lambda a, b: rounding.exact_sum(a, -b),
    "mul": rounding.exact_product,
    "fma": rounding.exact_fma,
    "mad": rounding.exact_fma,
    "div": rounding.exact_quotient,
    "rcp": lambda a: rounding.exact_quotient(np.ones_like(a), a),
    "sqrt": rounding.exact_root,
}
# Where NumPy's own float32 or float64 result is the answer. The hardware's approximations differ
# from these in the last bit or two.
_NATIVE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "ex2": np.exp2,
    "lg2": np.log2,
    "abs": np.abs,
    "neg": np.negative,
    "copysign": lambda sign, size: np.copysign(size, sign),
    "min": lambda a, b: np.where(a == b, np.where(np.signbit(a), a, b), np.fmin(a, b)),
    "max": lambda a, b: np.where(a == b, np.where(np.signbit(a), b, a), np.fmax(a, b)),
}


def finish(value: Array, i: Instruction) -> Array:
    """The clamps that an instruction may ask for."""
    if i.has("sat"):
        return np.where(value > 0, np.minimum(value, 1), 0)
    return np.where(value < 0, 0, value) if i.has("relu") else value


def operation(i: Instruction, opcode: str, type_name: str) -> Callable[..., Array]:
    """The function for `opcode`, on values as registers hold them."""
    if type_name.endswith("x2"):
        return on_both_halves(operation(i, opcode, type_name[:-2]), type_name[:-2])
    direction, flushes = i.among(rounding.DIRECTIONS, "rn"), i.has("ftz")
    if i.has("xorsign"):
        raise KeyError
    if type_name in ("f32", "f64") and direction == "rn" and not i.has("sat", "ftz", "NaN"):
        if opcode in _NATIVE:
            return _NATIVE[opcode]
        if type_name == "f32":
            return rounding.fma32
    rounded = _ROUNDED.get(opcode) if direction != "rn" or opcode not in _NATIVE else None
    native = None if rounded else {"min": np.minimum, "max": np.maximum}[opcode] if i.has("NaN") else _NATIVE[opcode]

    def function(*operands: Array) -> Array:
        wide = [rounding.widen(operand, type_name) for operand in operands]
        wide = [rounding.flush(value, type_name) for value in wide] if flushes else wide
        value, lost = rounded(*wide) if rounded else (native(*wide), None)  # type: ignore[misc]
        clamped = finish(rounding.flush(value, type_name) if flushes else value, i)
        if lost is not None and clamped is not value:
            lost = np.where(clamped == value, lost, 0)
        return rounding.narrow(clamped, type_name, direction, lost)

    return function


def halves(packed: Array, type_name: str) -> tuple[Array, Array]:
    return packed.astype(U16).view(DTYPES[type_name]), (packed >> 16).astype(U16).view(DTYPES[type_name])


def packed(low: Array, high: Array) -> Array:
    wide = UNSIGNED[2 * low.itemsize]
    return np.asarray(
        low.view(UNSIGNED[low.itemsize]) | high.view(UNSIGNED[low.itemsize]).astype(wide) << 8 * low.itemsize
    )


def on_both_halves(function: Callable[..., Array], type_name: str) -> Callable[..., Any]:
    def on_packed(*operands: Array) -> Array:
        lows, highs = zip(*(halves(operand.view(U32), type_name) for operand in operands), strict=True)
        return packed(function(*lows), function(*highs))

    return on_packed


@decodes(" ".join({*_ROUNDED, *_NATIVE}), "float")
def _arithmetic(i: Instruction, _: Context) -> Step:
    function = operation(i, i.opcode, i.types[0])
    is_general = function not in (rounding.fma32, *_NATIVE.values())
    is_exact = i.opcode in ("fma", "mad") or i.has("rz", "rm", "rp")
    effort = (120 if is_exact else 12) if is_general else 0 if i.opcode in ("add", "sub", "mul") else 3
    return computes(i, function, DTYPES[i.types[0]], effort=effort)
