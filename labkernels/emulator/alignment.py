"""What can be proved about registers' values without running the kernel: enough to reason about addresses."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from labkernels.emulator.datatypes import integer, is_literal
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


class Linear(NamedTuple):
    """A constant plus multiples of unknowns. An unknown is a register, and where in the block it was set."""

    terms: frozenset[tuple[tuple[str, int], int]]
    constant: int

    def plus(self, other: "Linear") -> "Linear":
        terms = Counter(dict(self.terms))
        terms.update(dict(other.terms))
        return Linear(frozenset(term for term in terms.items() if term[1]), self.constant + other.constant)

    def times(self, factor: int) -> "Linear":
        return Linear(frozenset((unknown, count * factor) for unknown, count in self.terms), self.constant * factor)

    def residue(self, known: Mapping[str, Residue]) -> Residue:
        total = Residue.of(self.constant)
        for (name, _), count in self.terms:
            total = total.plus(known.get(name, UNKNOWN).times(Residue.of(count)))
        return total


def with_addresses(body: list[Instruction]) -> Iterator[tuple[Instruction, Linear | None]]:
    """A basic block's instructions, each with the address that it accesses, if any."""
    forms: dict[str, Linear] = {}

    def form(name: str, place: int = -1) -> Linear:
        if is_literal(name):
            return Linear(frozenset(), integer(name))
        return forms[name] if name in forms and place < 0 else Linear(frozenset({((name, place), 1)}), 0)

    for place, i in enumerate(body):
        address = next((operand for operand in i.operands if isinstance(operand, Address)), None)
        yield i, address and form(address.base).plus(form(str(address.offset)))
        is_plain = _is_plain_integer(i) and not i.guard and all(_is_integer(source) for source in i.operands[1:])
        result = _linear(i.opcode, [form(source) for source in i.operands[1:]]) if is_plain else None
        forms |= {name: result or form(name, place) for name in i.writes}


def _linear(opcode: str, inputs: list[Linear]) -> Linear | None:
    if opcode in ("mov", "cvt", "cvta"):
        return inputs[0]
    if opcode in ("add", "sub"):
        return inputs[0].plus(inputs[1].times(1 if opcode == "add" else -1))
    if opcode in ("mul", "mad", "shl") and not inputs[1].terms:
        product = inputs[0].times(1 << inputs[1].constant % 64 if opcode == "shl" else inputs[1].constant)
        return product.plus(inputs[2]) if opcode == "mad" else product
    return None


def _is_plain_integer(i: Instruction) -> bool:
    return len(i.writes) == 1 and not i.has("hi", "sat") and not any("f" in kind for kind in i.types)


def _is_integer(operand: object) -> bool:
    """A register, a symbol or a whole number."""
    return isinstance(operand, str) and not (
        is_literal(operand) and (operand[:2].lower() in ("0f", "0d") or "." in operand)
    )


def residues(code: list[Instruction], shared_offsets: Mapping[str, int]) -> dict[str, Residue]:
    known = {name: Residue.of(offset) for name, offset in shared_offsets.items()}
    assigned = Counter(name for instruction in code for name in instruction.writes)

    def value(operand: str) -> Residue | None:
        if not _is_integer(operand):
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
                if assigned[name] > 1:  # round a loop, ptxas keeps only the alignment
                    merged = Residue.of(0, merged.factor)
                changed, known[name] = changed or merged != known.get(name), merged
    return known


def _transfer(instruction: Instruction, inputs: list[Residue]) -> Residue:
    opcode = instruction.opcode
    if not _is_plain_integer(instruction):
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
