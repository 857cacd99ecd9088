"""Values that were never set, followed until they are used.

Loading one is not yet a fault: the compiler hoists and widens loads in right code. So a register
may carry a doubt, an array that is 0 for sound lanes and otherwise says where the value came from.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from labkernels.emulator.batch import Batch
from labkernels.emulator.datatypes import Array
from labkernels.emulator.faults import Reporter
from labkernels.emulator.memory import Allocation, Shadow

Doubt = Array | None
_NEVER_WRITTEN = -1


class Cause(NamedTuple):
    line: int
    remedy: str  # a key of the reporter's remedies
    name: str = ""
    element: int = 1


_STORIES = {
    "uninitialized": "read {place} before any thread had written it",
    "unfinished copy": "started an asynchronous copy to {place}, which was read before it had been waited for",
    "absent lane": "shuffled a value from lane {index}, which was not taking part",
}


def worst(*doubts: Doubt) -> Doubt:
    present = [doubt for doubt in doubts if doubt is not None]
    return reduce(np.maximum, present) if present else None


class Doubts:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._causes: dict[Cause, int] = {}
        self._shadows: dict[Allocation, Shadow] = {}
        self._sound: dict[Allocation, bool] = {}

    def forget(self, allocations: list[Allocation]) -> None:
        for allocation in allocations:
            self._shadows.pop(allocation, None)
            self._sound.pop(allocation, None)

    def arising(self, cause: Cause, offset: Array) -> Array:
        return self._causes.setdefault(cause, len(self._causes) + 1) << 32 | offset.astype(np.int64)

    def loaded(self, allocation: Allocation, offset: Array, nbytes: int, line: int) -> Doubt:
        if not allocation.starts_as_rubbish and allocation not in self._shadows:
            return None
        shadow = self._shadow(allocation)
        shadow.fit(nbytes)
        if allocation not in self._sound:
            self._sound[allocation] = not shadow.table.any()
        if self._sound[allocation]:
            return None
        pieces = [allocation.gather(shadow.table, offset + k, shadow.piece) for k in range(0, nbytes, shadow.piece)]
        if not any(piece.any() for piece in pieces):
            return None
        fresh = self.arising(Cause(line, "uninitialized", allocation.name, allocation.element or nbytes), offset)
        return worst(*(np.where(piece == _NEVER_WRITTEN, fresh, piece) for piece in pieces))

    def stored(self, allocation: Allocation, position: Array, nbytes: int, doubt: Doubt) -> None:
        """Shared and local memory pass a doubt on. `position` and `doubt` are by active lane."""
        if doubt is None and (
            self._sound.get(allocation) or (not allocation.starts_as_rubbish and allocation not in self._shadows)
        ):
            return
        shadow = self._shadow(allocation)
        for pieces in shadow.pieces(position, nbytes):
            shadow.table[pieces] = 0 if doubt is None else doubt
        self._sound.pop(allocation, None)

    def refuse(self, doubt: Doubt, batch: Batch, mask: Array, line: int, use: str) -> None:
        """Raise if an active lane is about to `use` a doubtful value."""
        if doubt is None:
            return
        lanes = batch.lanes(mask)
        doubts = lanes.pick(doubt)
        if not doubts.any():
            return
        lane = np.flatnonzero(doubts)[0]
        number, offset = divmod(int(doubts[lane]), 1 << 32)
        cause = list(self._causes)[number - 1]
        index = offset // cause.element
        story = _STORIES[cause.remedy].format(place=f"{cause.name}[{index}]", index=index)
        what = f"this line {story}, and {self._reporter.who(lanes.threads[lane])} {use} on line {line}."
        raise self._reporter.fault("uninitialized", what, cause.line, line, remedy=cause.remedy)

    def _shadow(self, allocation: Allocation) -> Shadow:
        if allocation not in self._shadows:
            self._shadows[allocation] = Shadow(allocation.data.size, _NEVER_WRITTEN * allocation.starts_as_rubbish)
        return self._shadows[allocation]
