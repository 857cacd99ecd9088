"""Run a function's basic blocks over a batch: branches, barriers and the instruction budget."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from labkernels.emulator.batch import both, simplified
from labkernels.emulator.datatypes import ALL, BOOL, U32, U64, WARP, Array, by_thread, by_warp
from labkernels.emulator.flow import BARRIERS, Block
from labkernels.emulator.frame import Frame, Unsupported, reader
from labkernels.emulator.machine import BUDGET, INSTRUCTION_WORK
from labkernels.emulator.memory import Allocation, readable_name
from labkernels.emulator.ptx import Instruction
from labkernels.errors import LabError

if TYPE_CHECKING:
    from labkernels.emulator.program import Routine

_IDLE_POLLS_OF_A_DEADLOCK = 8
Waiting = dict[Block, Array]  # masks, by where the lanes wait


def call(frame: Frame, routine: "Routine", mask: Array, parameters: Mapping[str, Array]) -> None:
    """Run until every lane of `mask` has returned. `parameters` holds the parameters' addresses."""
    machine = frame.machine
    private = [variable for variable in frame.function.variables if variable.space in ("local", "param")]
    stack = [
        machine.memory.place(Allocation(readable_name(v.name), "local", v.nbytes).for_batch(machine.batch))
        for v in private
    ]
    frame.values |= {v.name: np.full((1, 1), placed.base, U64) for v, placed in zip(private, stack, strict=True)}
    frame.values |= parameters
    try:
        _Scheduler(frame, routine, mask).run()
    except Unsupported as lack:
        raise machine.reporter.limit(str(lack), frame.line) from None
    machine.memory.release(stack)
    machine.doubts.forget(stack)


class _Scheduler:
    def __init__(self, frame: Frame, routine: "Routine", mask: Array) -> None:
        self._frame, self._routine, self._machine, self._entered = frame, routine, frame.machine, mask
        self._ready: Waiting = {routine.blocks[0]: mask}
        self._at_barrier: Waiting = {}  # by the block that the barrier ends
        self._polling: Waiting = {}  # stepped aside for the threads that they wait for
        self._last_poll: dict[Block, int] = {}
        self._idle_polls = 0
        self._last_loop: Block | None = None

    def run(self) -> None:
        frame, machine = self._frame, self._machine
        while self._ready or self._wake():
            block = min(self._ready, key=lambda waiting: waiting.rank)
            mask = self._ready.pop(block)
            if block.following and block.following.rank < block.rank:
                self._last_loop = block
                self._go_round(block, mask)
            else:
                frame.mask, frame.needed_elsewhere = mask, self._needed_elsewhere()
                self._execute(block)
                self._leave(block, mask)
            if machine.work > BUDGET and machine.has_budget:
                raise self._out_of_budget(mask)

    def _needed_elsewhere(self) -> set[str]:
        needed = set().union(*(block.live for block in (*self._ready, *self._polling)))
        for block in self._at_barrier:
            needed.update(block.live_after, block.end.reads if block.end else ())
        return needed

    def _execute(self, block: Block) -> None:
        frame, machine, steps = self._frame, self._machine, self._routine.steps[block]
        warps, lanes = machine.batch.lanes(frame.mask).census
        totals = machine.executed[block]
        totals[0], totals[1] = totals[0] + warps, totals[1] + lanes
        machine.work += (len(steps) + 4) * INSTRUCTION_WORK + (0 if frame.mask is ALL else 30_000 + frame.mask.size * 6)
        values, needed = frame.values, frame.needed_elsewhere
        for line, step, finished in steps:
            frame.line = line or frame.line
            step(frame)
            for name in finished:  # a kernel has thousands of registers, and few of them alive
                if name not in needed:
                    values.pop(name, None)
                    frame.doubts.pop(name, None)

    def _leave(self, block: Block, mask: Array) -> None:
        frame, end = self._frame, block.end
        acting: Array | None = mask if end else None
        passing: Array | None = None if end else mask
        if end:
            frame.line = end.line or frame.line
            frame.require_sound("branches on it", *end.reads)
        if end and end.guard:
            condition = reader(end.guard, BOOL)(frame)
            acting = both(mask, condition)
            passing = mask if acting is None else both(mask, ~condition)
            acting = mask if passing is None else acting
        _add(self._ready, block.following, passing)
        if end is None or acting is None:
            return
        if end.opcode == "bra":
            _add(self._ready, block.targets[0], acting)
        elif end.opcode == "brx":
            index = reader(end.operands[0], U32)(frame)
            for case, target in enumerate(block.targets):
                _add(self._ready, target, both(acting, index == case))
        elif end.opcode in BARRIERS:
            self._arrive(block, end, acting)
        elif end.opcode == "exit" or frame.depth == 0:
            self._machine.alive = self._machine.alive & ~acting

    def _go_round(self, block: Block, mask: Array) -> None:
        """A loop that polls and has lost no lane since last time lets the other threads run."""
        stuck = False
        if block.closes_polling_loop:
            lanes = self._machine.batch.lanes(mask).census[1]
            stuck, self._last_poll[block] = self._last_poll.get(block) == lanes, lanes
            self._idle_polls = self._idle_polls + 1 if stuck else 0
        self._machine.work += INSTRUCTION_WORK
        _add(self._polling if stuck else self._ready, block.following, mask)

    def _arrive(self, block: Block, barrier: Instruction, mask: Array) -> None:
        if barrier.has("arrive", "cluster") or len(barrier.operands) > (3 if barrier.has("red") else 1):
            raise Unsupported(f"run `{barrier}` for only some of a block's threads")
        if mask is ALL:
            self._pass(block, mask)
        else:
            _add(self._at_barrier, block, mask)
            self._release(block, self._machine.alive)

    def _release(self, block: Block, expected: Array) -> None:
        """Let through the blocks, or for __syncwarp the warps, in which all of `expected` have arrived."""
        assert block.end
        arrived, width = self._at_barrier.pop(block), self._machine.batch.width
        missing = expected & ~arrived
        if block.end.has("warp"):
            members = by_warp(reader(block.end.operands[0], U32)(self._frame), width)
            absent = (by_warp(missing, width).astype(U32) << np.arange(WARP, dtype=U32)).sum(2, U32, keepdims=True)
            held = by_thread(members & absent != 0)
        else:
            held = missing.any(axis=1, keepdims=True)
        _add(self._at_barrier, block, both(arrived, held))
        if (complete := both(arrived, ~held)) is not None:
            self._pass(block, complete)

    def _pass(self, block: Block, mask: Array) -> None:
        frame, machine, barrier = self._frame, self._machine, block.end
        assert barrier
        machine.work += 6 * INSTRUCTION_WORK
        if barrier.has("warp"):
            machine.ordering.warp_barrier(machine.batch, machine.batch.lanes(mask))
        else:
            machine.barrier(mask)
        if barrier.has("red"):
            votes, voters = (
                np.broadcast_to(v, machine.batch.shape)
                for v in (reader(barrier.operands[-1], BOOL)(frame) & mask, mask)
            )
            count = votes.sum(axis=1, keepdims=True, dtype=U32)
            results = {"popc": count, "or": count > 0, "and": count == voters.sum(axis=1, keepdims=True)}
            frame.mask, frame.needed_elsewhere = mask, barrier.writes
            frame.write(barrier.writes[0], results[barrier.among(results)])
        _add(self._ready, block.following, mask)

    def _wake(self) -> bool:
        """With no lane ready: those at barriers may have been waiting for lanes that have since exited."""
        for block in list(self._at_barrier):
            # Lanes outside this call cannot arrive until it returns, so they are excused too.
            self._release(block, self._machine.alive & self._entered)
        if not self._ready:
            self._ready, self._polling = self._polling, {}
        if not self._ready:
            # A warp's lanes may meet at different __syncwarp() calls.
            for block in [block for block in self._at_barrier if block.end and block.end.has("warp")]:
                self._pass(block, self._at_barrier.pop(block))
        if self._at_barrier and not self._ready:
            raise self._divergence()
        return bool(self._ready)

    def _divergence(self) -> LabError:
        batch, reporter = self._machine.batch, self._machine.reporter
        first = {block.end.line: batch.lanes(mask).threads for block, mask in self._at_barrier.items() if block.end}
        stuck = min(int(threads[0]) for threads in first.values()) // batch.width
        here = {
            line: int(mine[0])
            for line, threads in first.items()
            if (mine := threads[threads // batch.width == stuck]).size
        }
        waits = [f"{reporter.who(thread)} waits at the barrier on line {line}" for line, thread in sorted(here.items())]
        if len(waits) == 1:
            waits.append("others of its block never reach it")
        return reporter.fault("barrier_divergence", ", and ".join(waits) + ".", *sorted(here))

    def _out_of_budget(self, mask: Array) -> LabError:
        machine, batch, loop = self._machine, self._machine.batch, self._last_loop
        line = self._frame.line
        if loop and loop.closes_polling_loop:
            if batch.first_block + batch.blocks < batch.geometry.blocks:
                return machine.reporter.limit("let a block wait for a later block", line)
            if self._idle_polls < _IDLE_POLLS_OF_A_DEADLOCK:
                return machine.reporter.limit("let so many threads take turns at one atomic", line)
        who = machine.reporter.who(batch.lanes(mask).threads[0])
        what = f"{who} is still running at the end of the instruction budget."
        return machine.reporter.fault("timeout", what, line)


def _add(waiting: Waiting, block: Block | None, mask: Array | None) -> None:
    if block is not None and mask is not None:
        joined = simplified(waiting[block] | mask) if block in waiting else mask
        assert joined is not None
        waiting[block] = joined
