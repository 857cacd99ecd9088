"""The registry of decoders, and the step for an instruction that only computes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkernels.emulator.counters import Traffic
from labkernels.emulator.frame import Frame, reader
from labkernels.emulator.ptx import Instruction


@dataclass(frozen=True)
class Context:
    """What decoding one instruction needs to know of its function."""

    registers_read: Collection[str]
    widened: Mapping[Instruction, Traffic | None]


Step = Callable[[Frame], None]
Decoder = Callable[[Instruction, Context], Step]
DECODERS: dict[tuple[str, str], Decoder] = {}


def decodes(opcodes: str, kind: str = "") -> Callable[[Decoder], Decoder]:
    """`kind` limits it to "float" or "integer" types. A decoder raises LookupError for a form it lacks."""

    def register(decoder: Decoder) -> Decoder:
        DECODERS.update({(opcode, kind): decoder for opcode in opcodes.split()})
        return decoder

    return register


def is_float(type_name: str) -> bool:
    return "f" in type_name


def parts(operand: Any) -> tuple[str, ...]:
    return operand if isinstance(operand, tuple) else (operand,)


def computes(instruction: Instruction, function: Callable[..., Any], *dtypes: np.dtype, effort: int = 0) -> Step:
    """Apply `function` to the sources, read as `dtypes`. One dtype stands for all.

    It returns a tuple where the instruction has several results. `effort` is how many simple
    instructions it costs to emulate, beyond one.
    """
    sources = [part for operand in instruction.operands[1:] for part in parts(operand)]
    readers = [
        reader(s, d) for s, d in zip(sources, dtypes * len(sources) if len(dtypes) == 1 else dtypes, strict=True)
    ]
    targets, inputs = parts(instruction.operands[0]), instruction.reads

    def step(frame: Frame) -> None:
        results = function(*[read(frame) for read in readers])
        doubt = frame.doubt(*inputs) if frame.doubts else None
        if type(results) is not tuple:
            results = (results,)
        for target, result in zip(targets, results, strict=False):
            frame.write(target, result, doubt)
        if effort:
            frame.machine.work += effort * (results[0].size + 1000)

    return step
