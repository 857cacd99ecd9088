"""Calls: to the kernel's own device functions, and to the runtime's printf and assert."""

import re
from collections.abc import Callable

import numpy as np

from labkernels.compiler.diagnostics import FILENAME
from labkernels.emulator import scheduler
from labkernels.emulator.batch import both
from labkernels.emulator.datatypes import S64, U32, U64, Array
from labkernels.emulator.frame import Frame, Unsupported, reader
from labkernels.emulator.instructions.table import Context, Step, decodes
from labkernels.emulator.ptx import Instruction

MAX_PRINTS = 10_000
_MAX_DEPTH = 100
_FIRST_FUNCTION = 1 << 62  # in no window, so that reading through a function pointer faults
_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d{0,3})(\.\*|\.\d{0,3})?(hh|h|ll|l|z)?([diuoxXcspfFeEgGaA%])")


def function_address(index: int) -> int:
    return _FIRST_FUNCTION + index


@decodes("call")
def _call(i: Instruction, _: Context) -> Step:
    results, (callee, *rest) = (i.operands[0], i.operands[1:]) if isinstance(i.operands[0], tuple) else ((), i.operands)
    arguments = rest[0] if rest else ()

    def step(frame: Frame) -> None:
        slots = [reader(name, U64)(frame) for name in (*arguments, *results)]
        if callee in _RUNTIME:
            _RUNTIME[callee](frame, slots)
        elif callee in frame.function.register_bytes:
            targets = reader(callee, S64)(frame)
            for target in np.unique(frame.machine.batch.lanes(frame.mask).pick(targets)).tolist():
                names = dict(enumerate(frame.program.function_names, _FIRST_FUNCTION))
                _enter(
                    frame, names.get(target, f"the function at {target:#x}"), slots, both(frame.mask, targets == target)
                )
        else:
            _enter(frame, callee, slots, frame.mask)

    return step


def _enter(frame: Frame, name: str, slots: list[Array], mask: Array | None) -> None:
    routine = frame.program.routines.get(name)
    if routine is None:
        raise Unsupported(f"call {name}")
    if frame.depth >= _MAX_DEPTH:
        raise Unsupported(f"nest calls more than {_MAX_DEPTH} deep")
    assert mask is not None
    names = [variable.name for variable in (*routine.function.parameters, *routine.function.results)]
    callee = Frame(frame.program, frame.machine, routine.function, frame)
    scheduler.call(callee, routine, mask, dict(zip(names, slots, strict=True)))


def _column(frame: Frame, address: Array, dtype: np.dtype, mask: Array) -> list:
    """What each active lane has at `address`."""
    machine = frame.machine
    (value,), (doubt,) = machine.load(frame.line, address.view(S64), mask, dtype, 1, None)
    machine.doubts.refuse(doubt, machine.batch, mask, frame.line, "prints it")
    return list(machine.batch.lanes(mask).pick(value).tolist())


def _string(frame: Frame, address: int, thread: int) -> str:
    machine = frame.machine
    array = machine.memory.at(address)
    if array is None or not 0 <= address - array.base < array.nbytes:
        raise machine.reporter.out_of_bounds(frame.line, thread, "prints a string at", array, address, 1)
    offset = np.full((1, 1), address - array.base)
    start = np.broadcast_to(array.position(offset), machine.batch.shape).flat[thread - machine.batch.threads[0, 0]]
    text = array.data[start:][: min(array.nbytes - offset.item(), 4096)].tobytes()
    return text.partition(b"\0")[0].decode(errors="replace")


def _printf(frame: Frame, slots: list[Array]) -> None:
    machine = frame.machine
    (formats,), _ = machine.load(frame.line, slots[0].view(S64), frame.mask, S64, 1, None)
    (buffer,), _ = machine.load(frame.line, slots[1].view(S64), frame.mask, S64, 1, None)
    lines: dict[int, str] = {}
    for pointer in np.unique(machine.batch.lanes(frame.mask).pick(formats)).tolist():
        mask = both(frame.mask, formats == pointer)
        assert mask is not None
        threads = machine.batch.lanes(mask).threads[: max(MAX_PRINTS + 1 - len(machine.printed), 0)].tolist()
        if threads:
            lines.update(
                zip(threads, _formatted(frame, _string(frame, pointer, threads[0]), buffer, mask, threads), strict=True)
            )
    machine.printed += [lines[thread] for thread in sorted(lines)]
    if len(machine.printed) > MAX_PRINTS:
        machine.printed[MAX_PRINTS:] = [f"[output cut after {MAX_PRINTS:,} calls of printf]\n"]


def _formatted(frame: Frame, template: str, buffer: Array, mask: Array, threads: list[int]) -> list[str]:
    at = 0

    def take(code: str) -> list:
        nonlocal at
        size = int(code[1])
        at = -(-at // size) * size + size
        return _column(frame, buffer + (at - size), np.dtype(code), mask)[: len(threads)]

    columns, done = [], 0
    for match in _CONVERSION.finditer(template):
        flags, width, precision, length, kind = (part or "" for part in match.groups())
        columns.append([template[done : match.start()] + "%" * (kind == "%")] * len(threads))
        done = match.end()
        if kind == "%":
            continue
        stars = [[min(number, 999) for number in take("i4")] for part in (width, precision) if "*" in part]
        size = 8 if length in ("l", "ll", "z") or kind in "sp" else 4
        values = take("f8" if kind in "fFeEgGaA" else f"{'i' if kind in 'di' else 'u'}{size}")
        if kind in "spcaA":
            spell = {"s": lambda v, t: _string(frame, v, t), "p": lambda v, t: hex(v), "c": lambda v, t: chr(v & 255)}
            values = list(map(spell.get(kind, lambda v, t: v.hex()), values, threads))
        conversion = f"%{flags}{width}{precision}{'s' if kind in 'spcaA' else kind}"
        columns.append([conversion % row for row in zip(*stars, values, strict=True)])
    return ["".join(row) + template[done:] for row in zip([""] * len(threads), *columns, strict=True)]


def _assert_failed(frame: Frame, slots: list[Array]) -> None:
    reporter, thread = frame.machine.reporter, int(frame.machine.batch.lanes(frame.mask).threads[0])
    condition = _string(frame, _column(frame, slots[0], S64, frame.mask)[0], thread)
    in_file = _string(frame, _column(frame, slots[1], S64, frame.mask)[0], thread)
    line = _column(frame, slots[2], U32, frame.mask)[0] if in_file == FILENAME else frame.line
    raise reporter.fault("assertion", f"`{condition}` is false in {reporter.who(thread)}.", line)


@decodes("trap brkpt")
def _trap(i: Instruction, _: Context) -> Step:
    def step(frame: Frame) -> None:
        reporter, thread = frame.machine.reporter, frame.machine.batch.lanes(frame.mask).threads[0]
        raise reporter.fault("assertion", f"{reporter.who(thread)} stopped the kernel with a trap.", frame.line)

    return step


_RUNTIME: dict[str, Callable[[Frame, list[Array]], None]] = {"vprintf": _printf, "__assertfail": _assert_failed}
