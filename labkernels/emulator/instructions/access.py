"""Loads, stores, fences and asynchronous copies."""

from typing import NamedTuple

import numpy as np

from labkernels.emulator.batch import both
from labkernels.emulator.counters import Traffic
from labkernels.emulator.datatypes import BOOL, DTYPES, U8, U32, Array, integer, reinterpret
from labkernels.emulator.frame import Frame, address_reader, reader
from labkernels.emulator.instructions.table import Context, Step, decodes, parts
from labkernels.emulator.ptx import Instruction
from labkernels.emulator.undefined import Cause

ORDERS_ATOMICALLY = ("relaxed", "acquire", "release", "acq_rel")


@decodes("ld ldu")
def _load(i: Instruction, context: Context) -> Step:
    targets, dtype, source = parts(i.operands[0]), DTYPES[i.types[0]], i.operands[1]
    address = address_reader(source, i.has("shared"))
    traffic = context.widened.get(i, Traffic("load", dtype.itemsize * len(targets)))
    is_atomic = i.has(*ORDERS_ATOMICALLY)
    polls = is_atomic or i.has("volatile")

    def step(frame: Frame) -> None:
        machine = frame.machine
        values, doubts = machine.load(frame.line, address(frame), frame.mask, dtype, len(targets), traffic, polls)
        if is_atomic:
            machine.ordering.atomic(machine.batch.lanes(frame.mask), machine.ordering.tick(frame.line))
        for target, value, doubt in zip(targets, values, doubts, strict=True):
            frame.write(target, value, doubt)

    def kernel_parameter(frame: Frame) -> None:
        """The same for every thread and always in bounds, so it needs none of the checks."""
        slot = frame.machine.symbols.get(source.base)
        allocation = None if slot is None else frame.machine.memory.at(slot.item())
        if allocation is None:
            return step(frame)
        return frame.write(targets[0], allocation.data[source.offset :][: dtype.itemsize].view(dtype).reshape(1, 1))

    return kernel_parameter if i.has("param") and len(targets) == 1 else step


@decodes("st")
def _store(i: Instruction, context: Context) -> Step:
    sources, dtype = parts(i.operands[1]), DTYPES[i.types[0]]
    address, readers = address_reader(i.operands[0], i.has("shared")), [reader(source, dtype) for source in sources]
    traffic = context.widened.get(i, Traffic("store", dtype.itemsize * len(sources)))
    is_atomic = i.has(*ORDERS_ATOMICALLY)

    def step(frame: Frame) -> None:
        machine, values = frame.machine, [read(frame) for read in readers]
        machine.store(
            frame.line, address(frame), frame.mask, values, list(map(frame.doubt, sources)), traffic, is_atomic
        )
        if is_atomic:
            if i.has("release"):
                fence(frame)
            machine.ordering.atomic(machine.batch.lanes(frame.mask), machine.ordering.tick(frame.line))

    return step


def fence(frame: Frame) -> None:
    frame.machine.ordering.fence(frame.machine.batch.lanes(frame.mask))


@decodes("membar fence")
def _fence(i: Instruction, _: Context) -> Step:
    return fence


@decodes("prefetch prefetchu nanosleep pmevent")
def _hint(i: Instruction, _: Context) -> Step:
    return lambda frame: None


class _Copy(NamedTuple):
    line: int
    address: Array
    mask: Array
    words: list[Array]
    group: Array  # how many groups each thread had committed


@decodes("cp")
def _asynchronous(i: Instruction, _: Context) -> Step:
    if i.has("bulk", "mbarrier", "reduce"):
        raise KeyError
    if i.has("commit_group"):
        return _commit
    if i.has("wait_group", "wait_all"):
        return lambda frame: _wait(frame, integer(i.operands[0]) if i.operands else -1)
    target, source = address_reader(i.operands[0], True), address_reader(i.operands[1], False)
    nbytes, extra = integer(i.operands[2]), i.operands[3:4]

    def step(frame: Frame) -> None:
        wanted = np.full((1, 1), nbytes)
        if extra and frame.function.register_bytes.get(extra[0]) == 1:
            wanted = np.where(reader(extra[0], BOOL)(frame), 0, nbytes)
        elif extra:
            wanted = reader(extra[0], U32)(frame)
        machine, address = frame.machine, target(frame)
        words = _fetch(frame, source(frame), nbytes, wanted)
        # The bytes land now, but stay in doubt until the copy is waited for.
        array = machine.memory.at(int(machine.batch.lanes(frame.mask).pick(address)[0]))
        cause = Cause(frame.line, "unfinished copy", array.name if array else "", 4)
        doubt = machine.doubts.arising(cause, (address - (array.base if array else 0)) & 0xFFFFFFFF)
        machine.store(frame.line, address, frame.mask, words, [doubt] * len(words), None)
        machine.copies.append(_Copy(frame.line, address, frame.mask, words, machine.committed))

    return step


def _fetch(frame: Frame, address: Array, nbytes: int, wanted: Array) -> list[Array]:
    """The source as 32-bit words, with zeros after its first `wanted` bytes."""
    machine, words = frame.machine, [np.zeros((1, 1), U32)] * (nbytes // 4)
    if (whole := both(frame.mask, wanted == nbytes)) is not None:
        loaded, _ = machine.load(frame.line, address, whole, U32, len(words), Traffic("load", nbytes))
        words = [np.where(whole, word, 0) for word in loaded]
    for k in range(nbytes - 1 if ((wanted > 0) & (wanted < nbytes)).any() else 0):
        if (some := both(frame.mask, (wanted > k) & (wanted < nbytes))) is not None:
            (byte,), _ = machine.load(frame.line, address + k, some, U8, 1, None)
            words[k // 4] = words[k // 4] | np.where(some, reinterpret(byte, U32), 0) << 8 * (k % 4)
    return words


def _commit(frame: Frame) -> None:
    frame.machine.committed = frame.machine.committed + frame.mask


def _wait(frame: Frame, may_remain: int) -> None:
    machine, remaining = frame.machine, []
    for copy in machine.copies:
        due = frame.mask & (machine.committed - copy.group > may_remain)
        if (done := both(copy.mask, due)) is not None:
            machine.store(copy.line, copy.address, done, copy.words, [None] * len(copy.words), None)
        if (rest := both(copy.mask, ~due)) is not None:
            remaining.append(copy._replace(mask=rest))
    machine.copies = remaining
