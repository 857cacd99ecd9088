"""Comparisons and selection."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labkernels.emulator import rounding
from labkernels.emulator.datatypes import BOOL, DTYPES, Array
from labkernels.emulator.frame import Frame, reader
from labkernels.emulator.instructions.floating import halves, packed
from labkernels.emulator.instructions.table import Context, Step, computes, decodes, is_float
from labkernels.emulator.machine import choose
from labkernels.emulator.ptx import Instruction
from labkernels.emulator.undefined import worst

Test = Callable[[Array, Array], Any]
_TESTS: dict[str, Test] = {
    "eq": np.equal,
    "neu": np.not_equal,
    **dict.fromkeys(("lt", "lo"), np.less),
    **dict.fromkeys(("le", "ls"), np.less_equal),
    **dict.fromkeys(("gt", "hi"), np.greater),
    **dict.fromkeys(("ge", "hs"), np.greater_equal),
    "ne": lambda a, b: (a < b) | (a > b),  # false for NaN; the ones that end in u are true for it
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
_JOINS = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}
_CLASSES: dict[str, Callable[[Array], Array]] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ((np.abs(a) >= np.finfo(a.dtype).tiny) | (a == 0)),
    "subnormal": lambda a: (np.abs(a) < np.finfo(a.dtype).tiny) & (a != 0),
}


def _test(i: Instruction, type_name: str) -> Test:
    """For a packed type it gives two results: the low halves' and the high halves'."""
    if type_name.endswith("x2"):
        half = _test(i, type_name[:-2])
        return lambda a, b: tuple(map(half, halves(a, type_name[:-2]), halves(b, type_name[:-2])))
    name = i.among(_TESTS)
    test = _TESTS["neu" if name == "ne" and not is_float(type_name) else name]
    if i.has("ftz"):
        return lambda *sides: test(*(rounding.flush(rounding.widen(x, type_name), type_name) for x in sides))
    if type_name == "bf16":
        return lambda a, b: test(rounding.widen(a, "bf16"), rounding.widen(b, "bf16"))
    return test


@decodes("setp set")
def _compare(i: Instruction, _: Context) -> Step:
    source, join = i.types[-1], _JOINS.get(i.among(_JOINS))
    test, dtype = _test(i, source), DTYPES[source]
    if i.opcode == "setp" and not join and len(i.writes) == 1:
        return computes(i, test, dtype)

    def predicates(a: Array, b: Array, *other: Array) -> tuple[Array, ...]:
        result = test(a, b)
        pair = result if isinstance(result, tuple) else (result, ~result)
        return tuple(join(each, *other) for each in pair) if join else pair

    def as_number(*operands: Array) -> Array:
        target, (low, high) = i.types[0], predicates(*operands)
        if source.endswith("x2"):
            return packed(*(_truth(half, target[:-2] if is_float(target) else "u16") for half in (low, high)))
        return _truth(low, target)

    dtypes = (dtype, dtype, BOOL)[: len(i.operands) - 1]
    return computes(i, predicates if i.opcode == "setp" else as_number, *dtypes, effort=4)


def _truth(predicate: Array, type_name: str) -> Array:
    """True is 1.0 in a float type, and all ones in an integer type."""
    if is_float(type_name):
        return rounding.narrow(predicate.astype(float), type_name)
    return -predicate.astype(DTYPES[type_name])


@decodes("selp")
def _select(i: Instruction, _: Context) -> Step:
    target, first, second, which = i.operands
    chosen, other = (reader(operand, DTYPES[i.types[0]]) for operand in (first, second))
    condition = reader(which, BOOL)

    def step(frame: Frame) -> None:
        picks, doubt = condition(frame), None
        if frame.doubts:  # only the side that is picked matters
            doubt = worst(choose(picks, frame.doubt(first), frame.doubt(second)), frame.doubt(which))
        frame.write(target, np.where(picks, chosen(frame), other(frame)), doubt)

    return step


@decodes("slct")
def _select_by_sign(i: Instruction, _: Context) -> Step:
    dtype = DTYPES[i.types[0]]
    return computes(i, lambda a, b, sign: np.where(sign >= 0, a, b), dtype, dtype, DTYPES[i.types[1]])


@decodes("testp")
def _classify(i: Instruction, _: Context) -> Step:
    return computes(i, _CLASSES[i.modifiers[0]], DTYPES[i.types[0]])
