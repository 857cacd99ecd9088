"""Which accesses are ordered before which: by a thread's own order, a barrier, or a fence with an atomic.

An access is remembered as a stamp: its thread plus one in the high half, and its time in the low.
"""

import numpy as np

from labkernels.emulator.batch import Batch, Geometry, Lanes
from labkernels.emulator.datatypes import WARP, Array

TIME_BITS = 32
_TIME = (1 << TIME_BITS) - 1


def stamps(threads: Array, time: int) -> Array:
    return (threads << TIME_BITS) + ((1 << TIME_BITS) + time)


def thread_of(stamp: Array) -> Array:
    return (stamp >> TIME_BITS) - 1


def time_of(stamp: Array) -> Array:
    return stamp & _TIME


class Ordering:
    def __init__(self, geometry: Geometry) -> None:
        self._width = geometry.width
        self.lines = [0]  # the source line at each time
        # By block, the latest: barrier, fence, fence followed by an atomic, such an atomic, and any atomic.
        self._barrier, self._fence, self._published, self._released, self._acquired = np.zeros(
            (5, geometry.blocks), np.int32
        )
        self._any_fence = False
        self._warp_barrier: Array | None = None  # by thread of the batch
        self._first_thread = 0

    def tick(self, line: int) -> int:
        self.lines.append(line)
        return len(self.lines) - 1

    def start(self, batch: Batch) -> None:
        self._warp_barrier, self._first_thread = None, batch.first_block * batch.width

    def barrier(self, lanes: Lanes) -> None:
        self._barrier[lanes.blocks] = self.tick(0)

    def warp_barrier(self, batch: Batch, lanes: Lanes) -> None:
        if self._warp_barrier is None:
            self._warp_barrier = np.zeros(batch.blocks * batch.width, np.int32)
        self._warp_barrier[lanes.places] = self.tick(0)

    def fence(self, lanes: Lanes) -> None:
        self._fence[lanes.blocks] = self.tick(0)
        self._any_fence = True

    def atomic(self, lanes: Lanes, time: int) -> None:
        blocks = lanes.blocks
        self._acquired[blocks] = time
        if self._any_fence:
            self._published[blocks] = self._fence[blocks]
            self._released[blocks] = np.where(self._fence[blocks], time, 0)

    def unordered(self, earlier: Array, threads: Array, were_atomics: bool = False) -> Array:
        """The indices at which the stamp in `earlier` is not ordered before that thread's present."""
        others = thread_of(earlier)
        suspects = np.flatnonzero((others != threads) & (earlier != 0))
        if not suspects.size:
            return suspects
        others, times, threads = others[suspects], time_of(earlier[suspects]), threads[suspects]
        theirs, mine = others // self._width, threads // self._width
        ordered = (theirs == mine) & (times < self._barrier[mine])
        if self._warp_barrier is not None:
            synced = [self._warp_barrier.take(t - self._first_thread, mode="clip") for t in (others, threads)]
            in_batch = threads >= self._first_thread
            ordered |= in_batch & (others // WARP == threads // WARP) & (times < np.minimum(*synced))
        if self._any_fence:
            # By block, and whatever the atomic's address: this can miss a race, but invents none.
            made_public = (self._released if were_atomics else self._published)[theirs]
            ordered |= (times <= made_public) & (times <= self._acquired[mine])
        return suspects[~ordered]
