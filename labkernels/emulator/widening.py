"""A model of how ptxas merges neighbouring shared accesses into wider ones. It affects only the counters.

PTX does not show this, so it is a heuristic: accesses merge when they share a base register within
a basic block and the wider address is provably aligned.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from labkernels.emulator.counters import Traffic
from labkernels.emulator.datatypes import DTYPES, integer, is_literal
from labkernels.emulator.flow import Block
from labkernels.emulator.ptx import Address, Instruction

_WIDEST = 16


class Residue(NamedTuple):
    """The value is known to be `rest` modulo `modulus`, a power of two up to 16."""

    rest: int
    modulus: int

    @classmethod
    def of(cls, rest: int, modulus: int = _WIDEST) -> "Residue":
        modulus = min(modulus, _WIDEST)
        return cls(rest % modulus, modulus)

    @property
    def factor(self) -> int:
        """The largest power of two known to divide the value."""
        return self.rest & -self.rest or self.modulus

    def plus(self, other: "Residue") -> "Residue":
        return Residue.of(self.rest + other.rest, min(self.modulus, other.modulus))

    def times(self, other: "Residue") -> "Residue":
        return Residue.of(self.rest * other.rest, min(self.modulus * other.factor, other.modulus * self.factor))

    def either(self, other: "Residue") -> "Residue":
        gap = Residue.of(self.rest - other.rest, min(self.modulus, other.modulus))
        return Residue.of(self.rest, gap.factor)

    def bitwise(self, other: "Residue", opcode: str) -> "Residue":
        rest = {"and": self.rest & other.rest, "or": self.rest | other.rest, "xor": self.rest ^ other.rest}[opcode]
        known = (self.modulus - 1) & (other.modulus - 1)
        if opcode == "and":
            known |= (self.modulus - 1) & ~self.rest | (other.modulus - 1) & ~other.rest
        return Residue.of(rest, ~known & known + 1)


UNKNOWN = Residue(0, 1)


def widened(blocks: list[Block], shared_offsets: Mapping[str, int]) -> dict[Instruction, Traffic | None]:
    """The traffic of each access that leads a merged group, and None for those merged into it."""
    residues = _residues([i for block in blocks for i in block.instructions], shared_offsets)
    result: dict[Instruction, Traffic | None] = {}
    for block in blocks:
        for (opcode, base), accesses in _neighbours(block):
            known = residues.get(base, UNKNOWN)
            for width in (16, 8, 4):
                if width <= known.modulus:
                    _merge([access for access in accesses if access not in result], opcode, known.rest, width, result)
    return result


def access_bytes(instruction: Instruction) -> int:
    return DTYPES[instruction.types[0]].itemsize * int(instruction.among(("v2", "v4", "v8"), "v1")[1])


def _address(instruction: Instruction) -> Address:
    return next(operand for operand in instruction.operands if isinstance(operand, Address))


def _merge(accesses: list[Instruction], opcode: str, rest: int, width: int, result: dict[Instruction, Traffic | None]) -> None:
    by_start = defaultdict(list)
    for access in accesses:
        if 4 <= access_bytes(access) < width:
            offset = _address(access).offset
            by_start[offset - (offset + rest) % width].append(access)
    for start, group in by_start.items():
        covered = {_address(access).offset + k for access in group for k in range(access_bytes(access))}
        # A load may fetch one word that nobody wants; a store may not write one.
        if len(group) > 1 and len(covered) >= (12 if (opcode, width) == ("ld", 16) else width):
            result |= dict.fromkeys(group)
            result[group[0]] = Traffic("load" if opcode == "ld" else "store", width, start - _address(group[0]).offset)


def _neighbours(block: Block) -> Iterator[tuple[tuple[str, str], list[Instruction]]]:
    """Runs of loads, or of stores, through one base, with nothing between them that they could not move past."""
    runs: dict[tuple[str, str], list[Instruction]] = defaultdict(list)
    for instruction in block.body:
        opcode = instruction.opcode
        is_shared = instruction.has("shared") and opcode in ("ld", "st", "atom", "red")
        base = _address(instruction).base if is_shared else None
        for key in list(runs):
            may_alias = is_shared and key[1] != base and (opcode, key[0]) != ("ld", "ld")
            if may_alias or key[1] in instruction.writes or opcode in ("membar", "fence", "call"):
                yield key, runs.pop(key)
        if base and opcode in ("ld", "st") and not instruction.guard and not instruction.has("volatile"):
            runs[opcode, base].append(instruction)
    yield from runs.items()


def _residues(code: list[Instruction], shared_offsets: Mapping[str, int]) -> dict[str, Residue]:
    known = {name: Residue.of(offset) for name, offset in shared_offsets.items()}
    assigned = {name for instruction in code for name in instruction.writes}

    def value(operand: object) -> Residue | None:
        if not isinstance(operand, str) or operand[:2].lower() in ("0f", "0d") or "." in operand:
            return UNKNOWN
        if is_literal(operand):
            return Residue.of(integer(operand))
        return known.get(operand, None if operand in assigned else UNKNOWN)

    changed = True
    while changed:
        changed = False
        for instruction in code:
            inputs = [value(operand) for operand in instruction.operands[1:]]
            if not instruction.writes or None in inputs:
                continue
            result = _transfer(instruction, [residue for residue in inputs if residue is not None])
            for name in instruction.writes:
                merged = known[name].either(result) if name in known else result
                changed, known[name] = changed or merged != known.get(name), merged
    return known


def _transfer(instruction: Instruction, inputs: list[Residue]) -> Residue:
    opcode = instruction.opcode
    if len(instruction.writes) > 1 or instruction.has("hi", "sat") or any("f" in kind for kind in instruction.types):
        return UNKNOWN
    if opcode in ("mov", "cvt", "cvta"):
        return inputs[0]
    if opcode in ("add", "sub"):
        return inputs[0].plus(inputs[1] if opcode == "add" else inputs[1].times(Residue.of(-1)))
    if opcode in ("mul", "mad"):
        return inputs[0].times(inputs[1]).plus(inputs[2] if opcode == "mad" else Residue.of(0))
    if opcode == "shl":
        count = instruction.operands[2]
        return inputs[0].times(Residue.of(1 << min(integer(count), 4)) if is_literal(count) else UNKNOWN)
    if opcode in ("and", "or", "xor"):
        return inputs[0].bitwise(inputs[1], opcode)
    return inputs[0].either(inputs[1]) if opcode in ("selp", "min", "max") else UNKNOWN
