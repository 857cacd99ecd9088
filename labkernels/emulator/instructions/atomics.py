"""Atomics. Lanes that meet at one address take their turns in thread order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from labkernels.emulator.datatypes import DTYPES, Array
from labkernels.emulator.frame import Frame, address_reader, reader
from labkernels.emulator.instructions import floating
from labkernels.emulator.instructions.access import fence
from labkernels.emulator.instructions.table import Context, Step, decodes
from labkernels.emulator.ptx import Instruction

_COMBINE: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, new: new,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


def _in_any_order(combine: np.ufunc, cells: Array, index: Array, operand: Array) -> Array:
    combine.at(cells, index, operand)
    return operand  # nobody reads it


def _in_turn(combine: Any, cells: Array, index: Array, operand: Array) -> Array:
    order = np.argsort(index, kind="stable")
    places, starts, counts = np.unique(index[order], return_index=True, return_counts=True)
    found = np.empty_like(operand)
    if isinstance(combine, np.ufunc) and len(places) < counts.max():  # few addresses, with long queues
        for place, queue in zip(places, np.split(order, starts[1:]), strict=True):
            history = combine.accumulate(np.concatenate([cells[place : place + 1], operand[queue]]), dtype=cells.dtype)
            found[queue], cells[place] = history[:-1], history[-1]
        return found
    for turn in range(counts.max()):
        waiting = counts > turn
        places, starts, counts = places[waiting], starts[waiting], counts[waiting]
        lanes = order[starts + turn]
        found[lanes] = cells[places]
        cells[places] = combine(cells[places], operand[lanes])
    return found


def _compare_and_swap(cells: Array, index: Array, expected: Array, new: Array) -> Array:
    """Lanes that would change nothing go first. Of the rest, one wins at each address, and the others see that."""
    found = cells[index]
    keen = np.flatnonzero((found == expected) & (found != new))
    places, first = np.unique(index[keen], return_index=True)
    winners = keen[first]
    cells[places] = new[winners]
    found[keen] = cells[index[keen]]
    found[winners] = expected[winners]
    return found


@decodes("atom red")
def _atomic(i: Instruction, context: Context) -> Step:
    (type_name,), operation = i.types, i.among((*_COMBINE, "cas"))
    dtype, (place, *sources) = DTYPES[type_name], i.operands[i.has_result :]
    address, readers = address_reader(place, i.has("shared")), [reader(source, dtype) for source in sources]
    is_read = any(name in context.registers_read for name in i.writes)
    apply: Callable[..., Array] = _compare_and_swap
    if operation != "cas":
        is_foreign = "f" in type_name and dtype.kind != "f"
        combine = floating.operation(i, operation, type_name) if is_foreign else _COMBINE[operation]
        apply = partial(_in_any_order if isinstance(combine, np.ufunc) and not is_read else _in_turn, combine)  # type: ignore[arg-type]

    def step(frame: Frame) -> None:
        frame.require_sound("passes it to an atomic", *sources)
        if i.has("release", "acq_rel"):
            fence(frame)
        operands = [read(frame) for read in readers]
        found = frame.machine.atomic(frame.line, address(frame), frame.mask, dtype, operation, apply, *operands)
        if is_read:
            frame.write(i.writes[0], found)

    return step
