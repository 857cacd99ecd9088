"""A compiled kernel, decoded once into steps that can be run many times."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from labkernels.compiler.build import Compiled
from labkernels.emulator import flow, instructions, unrolling, widening
from labkernels.emulator.flow import Block
from labkernels.emulator.instructions.table import Context, Step
from labkernels.emulator.ptx import Function, Module, Variable


@dataclass(frozen=True)
class Routine:
    function: Function
    blocks: list[Block]
    # For each instruction: its line, its step, and the registers that are dead after it.
    steps: dict[Block, list[tuple[int, Step, list[str]]]]
    most_live_registers: int


class Program:
    def __init__(self, compiled: Compiled) -> None:
        module = Module(compiled.ptx)
        functions = {function.name: function for function in _reachable(module, compiled.entry)}
        used = {name for f in functions.values() for i in f.instructions for name in i.reads}
        declared = [*module.variables.values(), *(v for function in functions.values() for v in function.variables)]
        self.function_names = list(module.bodies)
        self.variables = [v for v in declared if v.space in ("global", "const")]
        self.shared = [v for v in declared if v.space == "shared" and v.name in used]
        self.uses_reserved_shared = "%reserved_smem_offset_1" in used
        self.shared_offsets = _lay_out(self.shared)
        self.routines = {name: self._decode(function) for name, function in functions.items()}
        self.entry = self.routines[compiled.entry]

    def _decode(self, function: Function) -> Routine:
        blocks = flow.blocks_of(function)
        unrolling.unroll(blocks, function)
        blocks = flow.scheduled(blocks[0], function)
        read = {name for instruction in function.instructions for name in instruction.reads}
        context = Context(read, widening.widened(blocks, self.shared_offsets))
        steps, most_live = {}, 0
        for block in blocks:
            live, backwards = block.live_after | set(block.end.reads if block.end else ()), []
            for instruction in reversed(block.body):
                registers = {name for name in instruction.reads + instruction.writes if name in function.register_bytes}
                backwards.append((instruction.line, instructions.decode(instruction, context), list(registers - live)))
                live = (live if instruction.guard else live.difference(instruction.writes)).union(instruction.reads)
                most_live = max(most_live, len(live))
            steps[block] = backwards[::-1]
        return Routine(function, blocks, steps, most_live)


program_of = lru_cache(maxsize=64)(Program)


def _reachable(module: Module, entry: str) -> Iterator[Function]:
    pending, seen = [entry], {entry}
    while pending:
        function = module.function(pending.pop())
        yield function
        names = {name for instruction in function.instructions for name in instruction.reads}
        # A table of function pointers, such as a vtable, names its functions in its initial value.
        names.update(
            value for name in list(names) if name in module.variables for value in module.variables[name].initial
        )
        found = sorted(names & module.bodies.keys() - seen)
        seen.update(found)
        pending += found


def _lay_out(shared: list[Variable]) -> dict[str, int]:
    """Each shared array's offset in the block's memory. Dynamic ones all start after the others."""
    offsets, end = {}, 0
    for variable in sorted(shared, key=lambda v: v.nbytes == 0):
        alignment = variable.alignment if variable.nbytes else 16
        offsets[variable.name] = end = -(-end // alignment) * alignment
        end += variable.nbytes
    return offsets
