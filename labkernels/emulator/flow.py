"""Basic blocks, in the order that makes a warp's lanes meet again where the hardware has them meet.

The scheduler always runs the lowest block that has lanes waiting. With the blocks in topological
order and each loop contiguous, lanes that branched apart wait for one another at the join.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from labkernels.emulator.ptx import Function, Instruction

_JUMPS = {"bra", "brx", "ret", "exit"}
BARRIERS = {"bar", "barrier"}


@dataclass(eq=False)
class Block:
    body: list[Instruction]
    end: Instruction | None = None  # a jump or a barrier
    targets: list["Block"] = field(default_factory=list)  # where `end` jumps to
    following: "Block | None" = None  # where the other lanes go
    rank: int = 0
    live: frozenset[str] = frozenset()  # registers that lanes waiting here still need
    closes_polling_loop: bool = False  # the way back into a loop that waits for another thread

    @property
    def successors(self) -> list["Block"]:
        return self.targets + ([self.following] if self.following else [])

    @property
    def instructions(self) -> list[Instruction]:
        return self.body + ([self.end] if self.end else [])

    @cached_property
    def instructions_by_line(self) -> Counter[int]:
        return Counter(instruction.line for instruction in self.instructions)

    @property
    def live_after(self) -> set[str]:
        return set().union(*(successor.live for successor in self.successors))


def blocks_of(function: Function) -> list[Block]:
    """The reachable blocks, entry first."""
    return _reverse_postorder(_split(function))


def scheduled(entry: Block, function: Function) -> list[Block]:
    """The blocks in running order, with their ranks and live registers set."""
    blocks = _reverse_postorder(entry)
    position = {block: i for i, block in enumerate(blocks)}
    nesting: dict[Block, list[float]] = defaultdict(list)
    places: dict[Block, list[float]] = {}
    for header, (members, latches) in _loops(blocks, position).items():
        for member in members:
            nesting[member].append(position[header])
        # Lanes that go round again gather at the loop's end, so that they start together.
        gather = Block([], following=header, closes_polling_loop=_polls(members))
        places[gather] = [*nesting[header], math.inf]
        for latch in latches:
            latch.targets = [gather if target is header else target for target in latch.targets]
            latch.following = gather if latch.following is header else latch.following
    places |= {block: [*nesting[block], position[block]] for block in blocks}
    blocks = sorted(places, key=places.__getitem__)
    for rank, block in enumerate(blocks):
        block.rank = rank
    _find_live_registers(blocks, function)
    return blocks


def _split(function: Function) -> Block:
    code = function.instructions
    ends = {i for i, instruction in enumerate(code) if instruction.opcode in _JUMPS | BARRIERS}
    starts = sorted({0, *function.labels.values(), *(i + 1 for i in ends)} - {len(code)})
    at = {start: Block([]) for start in starts}
    for start, stop in zip(starts, [*starts[1:], len(code)], strict=True):
        block = at[start]
        block.end = end = code[stop - 1] if stop - 1 in ends else None
        block.body = code[start : stop - (end is not None)]
        if end is None or end.guard or end.opcode in BARRIERS:
            block.following = at[stop]
        if end and end.opcode in ("bra", "brx"):
            labels = function.jump_tables[end.operands[1]] if end.opcode == "brx" else end.operands
            block.targets = [at[function.labels[label]] for label in labels]
    return at[0]


def _reverse_postorder(entry: Block) -> list[Block]:
    finished, seen, stack = [], {entry}, [(entry, iter(entry.successors))]
    while stack:
        _, successors = stack[-1]
        if unseen := next((successor for successor in successors if successor not in seen), None):
            seen.add(unseen)
            stack.append((unseen, iter(unseen.successors)))
        else:
            finished.append(stack.pop()[0])
    return finished[::-1]


def _loops(blocks: list[Block], position: dict[Block, int]) -> dict[Block, tuple[set[Block], list[Block]]]:
    """By header, outermost first: the loop's blocks, and those that jump back."""
    predecessors = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    loops = {}
    for header in blocks:
        if latches := [block for block in predecessors[header] if position[block] >= position[header]]:
            members, pending = {header}, list(latches)
            while pending:
                block = pending.pop()
                if block not in members and position[block] > position[header]:
                    members.add(block)
                    pending += predecessors[block]
            loops[header] = members, latches
    return loops


def _polls(loop: set[Block]) -> bool:
    """Whether leaving the loop depends on what an atomic or a volatile load returns."""
    code = [instruction for block in loop for instruction in block.body]
    shared_news = ("volatile", "relaxed", "acquire")
    polled = {name for i in code if i.opcode == "atom" or i.has(*shared_news) for name in i.writes}
    while polled:
        derived = {name for i in code if polled.intersection(i.reads) for name in i.writes} - polled
        if not derived:
            break
        polled |= derived
    return any(block.end and polled.intersection(block.end.reads) for block in loop)


def _find_live_registers(blocks: list[Block], function: Function) -> None:
    needs, sets = {}, {}
    for block in blocks:
        needed: set[str] = set()
        for instruction in reversed(block.instructions):
            if not instruction.guard:
                needed.difference_update(instruction.writes)
            needed.update(name for name in instruction.reads if name in function.register_bytes)
        needs[block] = needed
        sets[block] = {name for i in block.instructions if not i.guard for name in i.writes}
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = frozenset(needs[block] | (block.live_after - sets[block]))
            changed, block.live = changed or live != block.live, live
