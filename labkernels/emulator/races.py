"""Races, from each byte's access history. Running threads in lock step would hide them."""

from collections import deque
from typing import NamedTuple

import numpy as np

from labkernels.emulator.batch import Batch, Lanes
from labkernels.emulator.datatypes import Array
from labkernels.emulator.faults import Reporter
from labkernels.emulator.memory import Allocation, Shadow
from labkernels.emulator.ordering import TIME_BITS, Ordering, stamps, thread_of, time_of
from labkernels.errors import KernelFault

_MOST_LOGGED_BYTES = 8 << 20
_LOG_ENTRY_BYTES = 1024
_MIRROR = ((1 << 30) - 1) << TIME_BITS  # XOR with this reverses the order of threads


class NeedsReadHistory(Exception):
    """An array that looked read-only is written after all. The launch must start again."""


class Access(NamedTuple):
    batch: Batch
    offset: Array
    mask: Array
    nbytes: int
    time: int


class _Crowd:
    """Accesses that do not conflict with one another: an array's reads, or its atomics.

    They are only logged until something could conflict with them, which for most never happens.
    Then each byte keeps its lowest and highest thread: a later access that is ordered after those
    two is taken to be ordered after all.
    """

    def __init__(self, allocation: Allocation, ordering: Ordering, are_atomics: bool) -> None:
        self._allocation, self._ordering, self._are_atomics = allocation, ordering, are_atomics
        self._log: list[Access] = []
        self._logged_bytes = 0
        self._extremes = {flip: Shadow(allocation.data.size) for flip in (0, _MIRROR)}
        self.is_empty = True

    def add(self, access: Access) -> None:
        self._log.append(access)
        self._logged_bytes += access.offset.nbytes + _LOG_ENTRY_BYTES
        self.is_empty = False

    @property
    def log_is_full(self) -> bool:
        return self._logged_bytes > _MOST_LOGGED_BYTES

    def drop_log(self) -> None:
        self._log, self._logged_bytes = [], 0

    def digest(self) -> int:
        """Fold the log into the tables. Returns the number of lanes that this took."""
        work = 0
        for access in self._log:
            lanes = access.batch.lanes(access.mask)
            position, new = lanes.pick(self._allocation.position(access.offset)), stamps(lanes.threads, access.time)
            for flip, shadow in self._extremes.items():
                for pieces in shadow.pieces(position, access.nbytes):
                    earlier = shadow.table.take(pieces)
                    if earlier.any():
                        superseded = np.ones(len(pieces), bool)
                        superseded[self._unordered(earlier, flip, lanes.threads)] = False
                        shadow.table[pieces[superseded]] = 0
                    np.maximum.at(shadow.table, pieces, new ^ flip)
                    work += len(pieces) + 500
        self.drop_log()
        return work

    def conflicts(self, position: Array, nbytes: int, threads: Array) -> list[tuple[Array, Array]]:
        """Lanes whose access is unordered with one of these, and that one's stamps."""
        found = []
        for flip, shadow in self._extremes.items():
            for pieces in shadow.pieces(position, nbytes):
                earlier = shadow.table.take(pieces)
                if (lanes := self._unordered(earlier, flip, threads)).size:
                    found.append((lanes, earlier[lanes] ^ flip))
        return found

    def _unordered(self, earlier: Array, flip: int, threads: Array) -> Array:
        plain = np.where(earlier, earlier ^ flip, 0) if flip else earlier
        return self._ordering.unordered(plain, threads, self._are_atomics)


class History:
    """One writable allocation's accesses. Each method raises KernelFault on a race."""

    def __init__(self, allocation: Allocation, ordering: Ordering, reporter: Reporter, expects_writes: bool) -> None:
        self._allocation, self._ordering, self._reporter = allocation, ordering, reporter
        self._expects_writes, self._reads_were_dropped = expects_writes, False
        self._writes = Shadow(allocation.data.size)
        self._reads, self._atomics = _Crowd(allocation, ordering, False), _Crowd(allocation, ordering, True)
        # Threads that wrote equal values to one place: each may read that place back.
        self._agreeing: deque[tuple[int, Array]] = deque(maxlen=32)
        self.work = 0

    def read(self, access: Access, polls: bool) -> None:
        """A read that `polls` (volatile, for one) may watch what atomics do."""
        if self._writes.piece:
            self._check_writes(access, "reads")
        if not polls:
            self._check(self._atomics, access, "reads", "updates")
        self._reads.add(access)
        if self._reads.log_is_full and not self._expects_writes:
            self._reads.drop_log()
            self._reads_were_dropped = True
        elif self._reads.log_is_full:
            self.work += self._reads.digest()

    def atomic(self, access: Access, allows_peeking: bool) -> None:
        """Right code reads a place plainly before a compare-and-swap and its kin, which `allows_peeking`."""
        if self._writes.piece:
            self._check_writes(access, "updates")
        if not allows_peeking:
            self._begin_writing()
            self._check(self._reads, access, "updates", "reads")
            self._atomics.add(access)
            if self._atomics.log_is_full:
                self.work += self._atomics.digest()

    def write(self, access: Access, position: Array, bits: Array) -> None:
        """Call it before memory changes. `position` and `bits` have an element for each active lane."""
        self._begin_writing()
        threads, nbytes = access.batch.lanes(access.mask).threads, access.nbytes
        new, is_first = stamps(threads, access.time), not self._writes.piece

        def refuse_if_it_changes(lanes: Array, earlier: Array, their_verb: str) -> None:
            changes = self._allocation.cells(bits.dtype).take(position[lanes] // nbytes) != bits[lanes]
            if changes.any():
                first = changes.argmax()
                raise self._race(access, lanes[first], "writes", earlier[first], their_verb)

        for pieces in self._writes.pieces(position, nbytes):
            table = self._writes.table
            earlier = new[:0] if is_first else table.take(pieces)
            if earlier.any() and (lanes := self._ordering.unordered(earlier, threads)).size:
                refuse_if_it_changes(lanes, earlier[lanes], "writes")
                self._agree(access, position[lanes], threads[lanes], thread_of(earlier[lanes]))
            table[pieces] = new
            winners = table.take(pieces)
            if (lanes := np.flatnonzero(winners != new)).size:
                differ = bits[np.searchsorted(new, winners[lanes])] != bits[lanes]
                if differ.any():
                    loser = lanes[differ.argmax()]
                    raise self._race(access, loser, "writes", winners[loser], "writes")
                self._agree(access, position, threads)
        for crowd, verb in ((self._reads, "reads"), (self._atomics, "updates")):
            if not crowd.is_empty:
                self.work += crowd.digest() + 2 * len(threads)
                for lanes, earlier in crowd.conflicts(position, nbytes, threads):
                    refuse_if_it_changes(lanes, earlier, verb)

    def _begin_writing(self) -> None:
        if self._reads_were_dropped:
            raise NeedsReadHistory(self._allocation.name)
        self._expects_writes = True

    def _agree(self, access: Access, position: Array, *threads: Array) -> None:
        self._agreeing.append((access.time, np.concatenate([position << 31 | each for each in threads])))

    def _flat(self, access: Access) -> tuple[Lanes, Array]:
        lanes = access.batch.lanes(access.mask)
        self.work += len(lanes.threads) // 2 + 300
        return lanes, lanes.pick(self._allocation.position(access.offset))

    def _check_writes(self, access: Access, verb: str) -> None:
        active, position = self._flat(access)
        for pieces in self._writes.pieces(position, access.nbytes):
            earlier = self._writes.table.take(pieces)
            lanes = self._ordering.unordered(earlier, active.threads)
            if lanes.size and self._agreeing and verb == "reads":
                times, writers = zip(*self._agreeing, strict=True)
                took_part = np.isin(position[lanes] << 31 | active.threads[lanes], np.concatenate(writers))
                lanes = lanes[~(took_part & np.isin(time_of(earlier[lanes]), times))]
            if lanes.size:
                raise self._race(access, lanes[0], verb, earlier[lanes[0]], "writes")

    def _check(self, crowd: _Crowd, access: Access, verb: str, their_verb: str) -> None:
        if not crowd.is_empty:
            self.work += crowd.digest()
            active, position = self._flat(access)
            for lanes, earlier in crowd.conflicts(position, access.nbytes, active.threads):
                raise self._race(access, lanes[0], verb, earlier[0], their_verb)

    def _race(self, access: Access, lane: int, verb: str, earlier: Array, their_verb: str) -> KernelFault:
        lanes, who, lines = access.batch.lanes(access.mask), self._reporter.who, self._ordering.lines
        place = self._allocation.subscript(int(lanes.pick(access.offset)[lane]), access.nbytes)
        mine, theirs = lines[access.time], lines[int(time_of(earlier))]
        what = (
            f"{who(lanes.threads[lane])} {verb} {place} on line {mine}, and {who(int(thread_of(earlier)))} "
            f"{their_verb} it on line {theirs}. Nothing decides which comes first."
        )
        return self._reporter.fault("race", what, mine, theirs, remedy=f"{self._allocation.space} race")
