"""Instructions in which a warp's lanes exchange values."""

import numpy as np

from labkernels.emulator.datatypes import ALL, BOOL, DTYPES, S32, U32, WARP, Array, by_thread, by_warp
from labkernels.emulator.frame import Frame, Reader, reader
from labkernels.emulator.instructions.table import Context, Step, decodes, parts
from labkernels.emulator.ptx import Instruction
from labkernels.emulator.undefined import Cause, worst

_BITS = np.uint32(1) << np.arange(WARP, dtype=U32)
_REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def from_lanes(value: Array, source: Array, width: int) -> Array:
    """In each lane, the value that lane `source` of its warp holds."""
    if value.shape[1] == 1:
        return value
    columns = (np.arange(width) & -WARP) + source
    if len(columns) == 1:
        return value.take(columns[0], axis=1)
    return np.take_along_axis(np.broadcast_to(value, columns.shape), columns, axis=1)


def _ballot(frame: Frame, predicate: Array) -> Array:
    lanes = np.packbits(by_warp(predicate & frame.mask, frame.machine.batch.width), axis=2, bitorder="little")
    return by_thread(lanes.view(U32))


def _require_membership(frame: Frame, named: Reader) -> None:
    machine, members = frame.machine, named(frame)
    if members.size > 1 or members.item() != 0xFFFFFFFF:
        outsiders = frame.mask & (members & _BITS[machine.batch.columns % WARP] == 0)
        if outsiders.any():
            who = machine.reporter.who(machine.batch.lanes(outsiders).threads[0])
            raise machine.reporter.fault(
                "barrier_divergence", f"{who} is not in its own mask.", frame.line, remedy="mask"
            )


def _members(frame: Frame, named: Reader) -> Array:
    _require_membership(frame, named)
    return named(frame) & _ballot(frame, ALL)


@decodes("shfl")
def _shuffle(i: Instruction, _: Context) -> Step:
    mode, targets, name = i.among(("up", "down", "bfly", "idx")), parts(i.operands[0]), i.operands[1]
    value, (amount, limits) = reader(name, U32), (reader(operand, S32) for operand in i.operands[2:4])
    named = reader(i.operands[4], U32)

    def step(frame: Frame) -> None:
        machine, width = frame.machine, frame.machine.batch.width
        _require_membership(frame, named)
        lane, b, c = machine.batch.columns & 31, amount(frame) & 31, limits(frame)
        segment = c >> 8 & 31
        first, bound = lane & segment, lane & segment | c & 31 & ~segment
        source = (
            lane - b
            if mode == "up"
            else lane + b
            if mode == "down"
            else lane ^ b
            if mode == "bfly"
            else first | b & ~segment
        )
        in_range = source >= bound if mode == "up" else source <= bound
        source = np.where(in_range, source, lane)
        doubt = frame.doubt(name)
        doubt = worst(None if doubt is None else from_lanes(doubt, source, width), frame.doubt(i.operands[2]))
        if frame.mask is not ALL and (absent := frame.mask & ~from_lanes(frame.mask, source, width)).any():
            doubt = worst(doubt, absent * machine.doubts.arising(Cause(frame.line, "absent lane"), source))
        result = from_lanes(value(frame), source, width)
        machine.work += 20_000 + 4 * result.size
        frame.write(targets[0], result, doubt)
        for target in targets[1:]:
            frame.write(target, in_range)

    return step


@decodes("activemask")
def _active_mask(i: Instruction, _: Context) -> Step:
    return lambda frame: frame.write(i.operands[0], _ballot(frame, ALL))


@decodes("vote")
def _vote(i: Instruction, _: Context) -> Step:
    predicate, named = reader(i.operands[1], BOOL), reader(i.operands[2], U32)

    def step(frame: Frame) -> None:
        frame.require_sound("votes on it", *i.reads)
        members = _members(frame, named)
        ayes = members & _ballot(frame, predicate(frame))
        results = {"ballot": ayes, "any": ayes != 0, "all": ayes == members, "uni": (ayes == 0) | (ayes == members)}
        frame.machine.work += 20_000 + 6 * ayes.size
        frame.write(i.operands[0], results[i.among(results)])

    return step


def _across_the_warp(frame: Frame, value: Array, members: Array) -> tuple[Array, Array, Array]:
    """For every pair of lanes: this lane's value, the other's, and whether the other is in this lane's group."""
    width = frame.machine.batch.width
    values, groups = np.broadcast_arrays(by_warp(value, width), by_warp(members, width))
    frame.machine.work += 30_000 + 3 * WARP * values.size
    return values[..., None], values[:, :, None, :], groups[..., None] & _BITS != 0


@decodes("match")
def _match(i: Instruction, _: Context) -> Step:
    targets, value, named = parts(i.operands[0]), reader(i.operands[1], DTYPES[i.types[0]]), reader(i.operands[2], U32)

    def step(frame: Frame) -> None:
        frame.require_sound("matches on it", *i.reads)
        members = _members(frame, named)
        mine, theirs, included = _across_the_warp(frame, value(frame), members)
        equal = by_thread(np.packbits((mine == theirs) & included, axis=3, bitorder="little").view(U32)[..., 0])
        results = (equal,) if i.has("any") else (np.where(equal == members, members, 0), equal == members)
        for target, result in zip(targets, results, strict=False):
            frame.write(target, result)

    return step


@decodes("redux")
def _reduce(i: Instruction, _: Context) -> Step:
    dtype, operation = DTYPES[i.types[0]], i.among(_REDUCTIONS)
    value, named, limits = reader(i.operands[1], dtype), reader(i.operands[2], U32), np.iinfo(dtype)
    neutral = dtype.type({"min": limits.max, "max": limits.min, "and": limits.max}.get(operation, 0))

    def step(frame: Frame) -> None:
        frame.require_sound("reduces it", *i.reads)
        _, theirs, included = _across_the_warp(frame, value(frame), _members(frame, named))
        result = _REDUCTIONS[operation].reduce(np.where(included, theirs, neutral), axis=3, dtype=dtype)
        frame.write(i.operands[0], by_thread(result))

    return step
