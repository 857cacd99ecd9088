"""One call of a function: its registers, and which lanes are running."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import numpy as np

from labkernels.emulator.datatypes import ALL, S64, U32, U64, Array, extend, is_literal, literal, reinterpret
from labkernels.emulator.machine import Machine, choose
from labkernels.emulator.ptx import CARRY, Address, Function, Operand
from labkernels.emulator.undefined import Doubt, worst

if TYPE_CHECKING:
    from labkernels.emulator.program import Program

Reader = Callable[["Frame"], Array]
_CLOCKS = {"%clock": U32, "%clock64": U64, "%globaltimer": U64}


class Unsupported(Exception):
    """What the emulator cannot do, worded to follow "The emulator cannot"."""


class Frame:
    def __init__(self, program: "Program", machine: Machine, function: Function, caller: "Frame | None" = None) -> None:
        self.program, self.machine, self.function = program, machine, function
        self.depth: int = caller.depth + 1 if caller else 0
        self.line: int = caller.line if caller else 0
        self.mask = ALL
        # Registers that lanes waiting elsewhere still need. Any other can be overwritten in every lane.
        self.needed_elsewhere: Collection[str] = ()
        self.values: dict[str, Array] = {}
        self.doubts: dict[str, Array] = {}

    def fetch(self, name: str) -> Array:
        """A value that no instruction has set: a symbol's address, a special register, or an unset register."""
        if name in _CLOCKS:  # not a time: it only grows, so that a loop that waits on it ends
            return np.full((1, 1), self.machine.work).astype(_CLOCKS[name])
        if name in self.function.register_bytes or name == CARRY:
            return np.zeros((1, 1), f"u{self.function.register_bytes.get(name, 1)}")
        value = self.machine.symbols.get(name)
        if value is None and (value := self.machine.batch.special(name)) is None:
            raise Unsupported("synchronise a whole grid" if name.startswith("%envreg") else f"supply {name}")
        self.values[name] = value
        return value

    def write(self, name: str, value: Array, doubt: Doubt = None) -> None:
        size = self.function.register_bytes.get(name, 0)
        if value.itemsize < size:
            value = extend(value, size)
        if name in self.needed_elsewhere and name in self.values:
            value = np.where(self.mask, value, reinterpret(self.values[name], value.dtype))
            doubt = choose(self.mask, doubt, self.doubts.get(name))
        self.values[name] = value
        self.machine.work += value.size
        if doubt is not None and doubt.any():
            self.doubts[name] = doubt
        elif self.doubts:
            self.doubts.pop(name, None)

    def doubt(self, *names: str) -> Doubt:
        return worst(*map(self.doubts.get, names)) if self.doubts else None

    def require_sound(self, use: str, *names: str) -> None:
        if self.doubts:
            self.machine.doubts.refuse(self.doubt(*names), self.machine.batch, self.mask, self.line, use)


def reader(operand: Operand, dtype: np.dtype) -> Reader:
    if not isinstance(operand, str):
        raise Unsupported("take a vector operand here")
    if is_literal(operand):
        constant = literal(operand, dtype)
        return lambda frame: constant
    if operand.startswith("!"):
        plain = reader(operand[1:], dtype)
        return lambda frame: ~plain(frame)

    def read(frame: Frame) -> Array:
        value = frame.values.get(operand)
        if value is None:
            value = frame.fetch(operand)
        return value if value.dtype is dtype else reinterpret(value, dtype)

    return read


def address_reader(operand: Address, is_shared: bool) -> Reader:
    """Addresses as int64. Like the hardware's, shared ones wrap at 32 bits."""
    base = reader(operand.base, U32 if is_shared else S64)
    offset = np.full((1, 1), operand.offset).astype(U32 if is_shared else S64)

    def read(frame: Frame) -> Array:
        frame.require_sound("uses it in an address", operand.base)
        return (base(frame) + offset if operand.offset else base(frame)).astype(S64, copy=False)

    return read
