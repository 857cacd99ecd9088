"""Unroll loops as ptxas does after the PTX is written. Results stay the same; counters change.

ptxas runs a small counted loop four trips at a time, then two, then one. That decides which lanes
make a request together when their trip counts differ, and which shared accesses can be merged.
"""

from collections import Counter
from dataclasses import replace

from labkernels.emulator.datatypes import integer, is_literal
from labkernels.emulator.flow import Block
from labkernels.emulator.ptx import Function, Instruction

# The longest bodies that ptxas 13.0 was seen to unroll, in PTX instructions.
_LONGEST_BODY, _LONGEST_BODY_WITH_FIXED_TRIPS = 55, 75
_TRIPS, _BOUND, _FEW = "%trips", "%bound", "%few"


def unroll(blocks: list[Block], function: Function) -> None:
    function.register_bytes |= {_TRIPS: 8, _BOUND: 8, _FEW: 1}
    ways_in = {
        loop: [b for b in blocks if b is not loop and loop in b.successors] for loop in blocks if loop.targets == [loop]
    }
    for loop, entries in ways_in.items():
        if loop.end and loop.following and loop.end not in function.rolled:
            steps = _induction_steps(loop)
            starts = {name: i for i in entries[0].body for name in i.writes} if len(entries) == 1 else {}
            if counting := _count_trips(loop, steps, starts):
                _rebuild(loop, counting, _twins(entries[0], steps, starts, function) if starts else {})


def _make(text: str, line: int, guard: str = "") -> Instruction:
    name, *operands = text.split()
    opcode, *modifiers = name.split(".")
    return Instruction(opcode, tuple(modifiers), list(operands), guard, line)


def _induction_steps(loop: Block) -> dict[str, int]:
    """Registers that each trip changes only by adding a constant."""
    writes = Counter(name for instruction in loop.body for name in instruction.writes)
    return {
        i.operands[0]: integer(i.operands[2])
        for i in loop.body
        if str(i) in ("add.s32", "add.s64") and not i.guard and i.operands[0] == i.operands[1]
        if is_literal(i.operands[2]) and writes[i.operands[0]] == 1
    }


def _count_trips(loop: Block, steps: dict[str, int], starts: dict[str, Instruction]) -> list[Instruction] | None:
    """Code that sets _TRIPS to no more than the trips that the loop will make."""
    assert loop.end
    accesses = [i for i in loop.body if i.opcode in ("ld", "st")]
    tests = [i for i in loop.body if loop.end.guard in i.writes]
    if (
        not accesses
        or len(tests) != 1
        or any(i.opcode in ("atom", "red", "call") or i.has("volatile") for i in loop.body)
    ):
        return None
    (test,) = tests
    if test.opcode != "setp" or test.guard or len(test.operands) != 3 or test.types[0][1:] not in ("32", "64"):
        return None
    (_, counter, bound), relation, kind = test.operands, test.modifiers[0], test.types[0]
    step = steps.get(counter, 0)
    later = loop.body[loop.body.index(test) :]
    if not step or any(bound in i.writes for i in loop.body) or any(counter in i.writes for i in later):
        return None
    slack = ({"lt": step - 1, "le": step} if step > 0 else {"gt": step + 1, "ge": step}) | {"ne": 0}
    is_fixed = is_literal(bound) and counter in starts and starts[counter].opcode == "mov" and not starts[counter].reads
    if relation not in slack or len(loop.body) > (_LONGEST_BODY_WITH_FIXED_TRIPS if is_fixed else _LONGEST_BODY):
        return None
    code = (
        f"cvt.s64.{kind} {_BOUND} {bound}; cvt.s64.{kind} {_TRIPS} {counter}; sub.s64 {_TRIPS} {_BOUND} {_TRIPS};"
        f"add.s64 {_TRIPS} {_TRIPS} {slack[relation]}; div.s64 {_TRIPS} {_TRIPS} {step}"
    )
    return [_make(text, loop.end.line) for text in code.split(";")]


def _twins(entry: Block, steps: dict[str, int], starts: dict[str, Instruction], function: Function) -> dict[str, int]:
    """Give each counter a twin, `name*`, that moves four steps at once, and so can be seen to stay aligned."""
    twinned = {}
    for name, step in steps.items():
        if (
            (start := starts.get(name))
            and start.writes == [name]
            and not start.guard
            and start.opcode in ("mov", "add")
        ):
            entry.body.insert(entry.body.index(start), replace(start, operands=[name + "*", *start.operands[1:]]))
            function.register_bytes[name + "*"] = function.register_bytes[name]
            twinned[name] = step
    return twinned


def _repeated(body: list[Instruction], times: int, twinned: dict[str, int]) -> list[Instruction]:
    adds = [(i, i.writes[0]) for i in body if twinned.keys() & i.writes]
    before = [_make(f"mov.{i.types[0]} {name} {name}*", i.line) for i, name in adds]
    after = [_make(f"{i} {name}* {name}* {4 * twinned[name]}", i.line) for i, name in adds if times == 4]
    return [*before, *map(replace, body * times), *after]


def _rebuild(loop: Block, counting: list[Instruction], twinned: dict[str, int]) -> None:
    """The loop's own test still ends it, and the loop itself takes whatever trips are left."""
    assert loop.end and loop.following
    line, body, leave = loop.end.line, loop.body, loop.following

    def unless_fewer_than(trips: int, otherwise: Block) -> tuple[Block, Block]:
        assert loop.end
        code = [*_repeated(body, trips, twinned), _make(f"sub.s64 {_TRIPS} {_TRIPS} {trips}", line)]
        run = Block(code, _make("bra", line, "!" + loop.end.guard), [leave], otherwise)
        return Block(
            [_make(f"setp.lt.s64 {_FEW} {_TRIPS} {trips}", line)], _make("bra", line, _FEW), [otherwise], run
        ), run

    ones = Block(body, loop.end, [], leave)
    ones.targets = [ones]
    twos, _ = unless_fewer_than(2, ones)
    fours, run_of_four = unless_fewer_than(4, twos)
    run_of_four.following = fours
    loop.body, loop.end, loop.targets, loop.following = counting, None, [], fours
