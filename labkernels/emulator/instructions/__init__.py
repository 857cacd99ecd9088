"""The instruction tables. Each module registers how to decode its opcodes."""

from labkernels.emulator.batch import both
from labkernels.emulator.datatypes import BOOL
from labkernels.emulator.frame import Frame, Unsupported, reader
from labkernels.emulator.instructions import (  # noqa: F401
    access,
    atomics,
    calls,
    comparing,
    converting,
    floating,
    integer,
    matrix,
    warp,
)
from labkernels.emulator.instructions.table import DECODERS, Context, Step, is_float
from labkernels.emulator.ptx import Instruction


def decode(instruction: Instruction, context: Context) -> Step:
    """An instruction that we lack becomes a step that says so, if it is ever reached."""
    kind = "float" if instruction.types and is_float(instruction.types[0]) else "integer"
    try:
        decoder = DECODERS.get((instruction.opcode, kind)) or DECODERS[instruction.opcode, ""]
        step = decoder(instruction, context)
    except (LookupError, ValueError, Unsupported):
        step = _lacking(instruction)
    return _guarded(instruction, step) if instruction.guard else step


def _lacking(instruction: Instruction) -> Step:
    def step(frame: Frame) -> None:
        raise Unsupported(f"run the instruction `{instruction}`")

    return step


def _guarded(instruction: Instruction, step: Step) -> Step:
    condition = reader(instruction.guard, BOOL)

    def guarded(frame: Frame) -> None:
        frame.require_sound("branches on it", instruction.guard.lstrip("!"))
        mask, needed = frame.mask, frame.needed_elsewhere
        if (acting := both(mask, condition(frame))) is not None:
            frame.mask, frame.needed_elsewhere = acting, instruction.writes
            step(frame)
            frame.mask, frame.needed_elsewhere = mask, needed

    return guarded
