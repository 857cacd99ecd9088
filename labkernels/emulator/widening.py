"""A model of how ptxas merges neighbouring shared accesses into wider ones. It affects only the counters.

PTX does not show this, so it is a heuristic: accesses merge when they are a constant apart within
a basic block and the wider address is provably aligned.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from labkernels.emulator import alignment
from labkernels.emulator.alignment import Linear
from labkernels.emulator.counters import Traffic
from labkernels.emulator.datatypes import DTYPES
from labkernels.emulator.flow import Block
from labkernels.emulator.ptx import Instruction

_LONGEST_PREDICATED = 6
Run = dict[Instruction, int]  # accesses, with their distances from a common base
Widened = dict[Instruction, Traffic | None]


def widened(blocks: list[Block], shared_offsets: Mapping[str, int]) -> Widened:
    """The traffic of each access that leads a merged group, and None for those merged into it."""
    result: Widened = {}
    sharing = [code for code in _straight_code(blocks) if sum(i.has("shared") for i in code) > 1]
    known = alignment.residues([i for block in blocks for i in block.body], shared_offsets) if sharing else {}
    for code in sharing:
        for (opcode, base), run in _neighbours(code):
            residue = base.residue(known)
            for width in (16, 8):
                if width <= residue.modulus:
                    result |= _merge({i: at for i, at in run.items() if i not in result}, opcode, residue.rest, width)
    return result


def _straight_code(blocks: list[Block]) -> Iterator[list[Instruction]]:
    """Basic blocks as ptxas has them: a short `if` that touches no memory is predicated, and splits nothing."""
    ways_in = Counter(successor for block in blocks for successor in block.successors)
    absorbed: set[Block] = set()
    for block in blocks:
        if block in absorbed:
            continue
        code = list(block.body)
        while block.end and block.end.opcode == "bra" and block.end.guard:
            sides = [side for side in block.successors if ways_in[side] == 1 and _is_predicable(side)]
            (join, *others) = {side.successors[0] if side in sides else side for side in block.successors}
            if others or ways_in[join] != 2 or join.rank <= block.rank or not sides:
                break
            code += [replace(i, guard=block.end.guard) for side in sides for i in side.body] + join.body
            absorbed.add(block := join)
        yield code


def _is_predicable(block: Block) -> bool:
    is_plain = not any(_ends_a_run(i) or i.opcode in ("ld", "st", "atom", "red") for i in block.body)
    is_barrier = block.end is not None and block.end.opcode != "bra"
    return is_plain and not is_barrier and len(block.successors) == 1 and len(block.body) <= _LONGEST_PREDICATED


def _access_bytes(instruction: Instruction) -> int:
    return DTYPES[instruction.types[0]].itemsize * int(instruction.among(("v2", "v4", "v8"), "v1")[1])


def _merge(run: Run, opcode: str, rest: int, width: int) -> Widened:
    by_start = defaultdict(list)
    for access, offset in run.items():
        if 4 <= _access_bytes(access) < width:
            by_start[offset - (offset + rest) % width].append(access)
    merged: Widened = {}
    for start, group in by_start.items():
        covered = {run[access] + k for access in group for k in range(_access_bytes(access))}
        # A load may fetch one word that nobody wants; a store may not write one.
        if len(group) > 1 and len(covered) >= (12 if (opcode, width) == ("ld", 16) else width):
            merged |= dict.fromkeys(group)
            merged[group[0]] = Traffic("load" if opcode == "ld" else "store", width, start - run[group[0]])
    return merged


def _neighbours(code: list[Instruction]) -> Iterator[tuple[tuple[str, Linear], Run]]:
    """Runs of loads, or of stores, from one base, with nothing between them that they could not move past."""
    runs: dict[tuple[str, Linear], Run] = defaultdict(dict)
    for instruction, address in alignment.with_addresses(code):
        opcode = instruction.opcode
        base = address._replace(constant=0) if address and instruction.has("shared") else None
        for key in list(runs):
            may_alias = base and key != (opcode, base) and (opcode, key[0]) != ("ld", "ld")
            if may_alias or _ends_a_run(instruction):
                yield key, runs.pop(key)
        if address and base and opcode in ("ld", "st") and not instruction.guard and not instruction.has("volatile"):
            runs[opcode, base][instruction] = address.constant
    yield from runs.items()


def _ends_a_run(instruction: Instruction) -> bool:
    # Exact division and square root branch to a slow path, which splits the basic block.
    branches = instruction.opcode in ("div", "sqrt", "rcp") and instruction.has("rn")
    return branches or instruction.opcode in ("membar", "fence", "call")
