"""What a profiler would count, from the addresses alone."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from labkernels.emulator.batch import Batch
from labkernels.emulator.datatypes import ALL, WARP, Array, by_warp
from labkernels.emulator.memory import Allocation

SECTOR, BANKS, BANK_BYTES = 32, 32, 4
IDLE = -1  # the address of a lane that takes no part
PROFILER_COUNTERS = tuple(
    f"{space}_{direction}_{quantity}"
    for space, quantities in (("global", ("requests", "sectors")), ("shared", ("requests", "wavefronts", "conflicts")))
    for direction in ("load", "store")
    for quantity in quantities
)
_MOST_SAMPLES_A_LINE = 48


class Traffic(NamedTuple):
    """How an instruction shows in the counters."""

    direction: str  # load, store or atomic
    nbytes: int  # a lane
    shift: int = 0  # from the instruction's own address to that of the widened access
    is_request: bool = True


@dataclass(frozen=True, eq=False)
class Sample:
    """One execution of an access by the watched block."""

    line: int
    space: str
    direction: str
    nbytes: int
    array: str
    element: int
    offsets: Array  # by warp and lane, in bytes from the array's start; IDLE where inactive


class Counters:
    def __init__(self, watched_block: int) -> None:
        self.by_line: dict[int, Counter[str]] = defaultdict(Counter)
        self.samples: dict[int, list[Sample]] = defaultdict(list)
        self._watched = watched_block

    def count(
        self, batch: Batch, line: int, traffic: Traffic, allocation: Allocation, address: Array, mask: Array
    ) -> None:
        """`allocation` is any one of those that `address` points into."""
        space, (direction, nbytes, shift, is_request) = allocation.space, traffic
        counts, prefix = self.by_line[line], f"{space}_{direction}_"
        if direction == "atomic":
            counts[f"{space}_atomics"] += batch.lanes(mask).census[1]
            return
        address = address + shift if shift else address
        warps = by_warp(address if mask is ALL else np.where(mask, address, IDLE), batch.width)
        repeats = batch.blocks // len(warps)
        counts[prefix + "requests"] += batch.lanes(mask).census[0] * is_request
        if space == "global":
            places, sectors = distinct(warps.reshape(-1, WARP))
            counts[prefix + "sectors"] += sectors * repeats
            counts[prefix + "bytes"] += places * nbytes * repeats
        else:
            if len(warps) == 1:
                # The same pattern comes round with every loop trip and every batch.
                pattern = warps - (int(address[0, 0]) & -16) + (1 << 32) if mask is ALL else warps
                turns, phases = _bank_cost_of(pattern.tobytes(), nbytes, direction)
            else:
                turns, phases = bank_cost(warps.reshape(-1, WARP), nbytes, direction)
            counts[prefix + "wavefronts"] += turns * repeats
            counts[prefix + "conflicts"] += (turns - phases) * repeats

        row, samples = self._watched - batch.first_block, self.samples[line]
        if 0 <= row < batch.blocks and len(samples) < _MOST_SAMPLES_A_LINE:
            watched = warps[row % len(warps)]
            offsets = (
                watched - allocation.base if mask is ALL else np.where(watched == IDLE, IDLE, watched - allocation.base)
            )
            samples.append(Sample(line, space, direction, nbytes, allocation.name, allocation.element, offsets))


def distinct(warps: Array) -> tuple[int, int]:
    """How many distinct addresses, and how many sectors, the warps touch in all."""
    if (warps[:, 1:] < warps[:, :-1]).any():
        warps = np.sort(warps, axis=1)
    differences, firsts = warps[:, 1:] ^ warps[:, :-1], np.count_nonzero(warps[:, 0] != IDLE)
    return int(firsts + np.count_nonzero(differences)), int(
        firsts + np.count_nonzero(differences.view(np.uint64) >= SECTOR)
    )


def phase_lanes(warps: Array, nbytes: int, direction: str) -> Array:
    """For each warp, how many of its lanes the banks serve at once."""
    lanes = np.full(len(warps), min(WARP, BANKS * BANK_BYTES // nbytes))
    if nbytes > BANK_BYTES and direction == "load":
        # Phases go in twos where neighbours pair up on one address.
        partners = (warps[:, np.arange(WARP) ^ distance] for distance in (1, 2))
        paired = [((warps == other) | (warps == IDLE) | (other == IDLE)).all(axis=1) for other in partners]
        lanes[paired[0] | paired[1]] *= 2
    return lanes


def bank_cost(warps: Array, nbytes: int, direction: str) -> tuple[int, int]:
    """Wavefronts, and the phases that have an active lane: a phase takes a turn for each word in its fullest bank."""
    turns = phases = 0
    served, unit = phase_lanes(warps, nbytes, direction), max(nbytes, BANK_BYTES)
    groups = BANKS * BANK_BYTES // unit  # a wide access takes neighbouring banks together
    for lanes in set(served.tolist()):
        words = np.sort(warps[served == lanes].reshape(-1, lanes) // unit, axis=1)
        counted = words != IDLE
        counted[:, 1:] &= words[:, 1:] != words[:, :-1]
        slots = (np.arange(len(words))[:, None] * groups + (words & groups - 1))[counted]
        fullest = np.bincount(slots, minlength=len(words) * groups).reshape(-1, groups).max(axis=1)
        turns, phases = turns + int(fullest.sum()), phases + int(np.count_nonzero(fullest))
    return turns, phases


@lru_cache(maxsize=512)
def _bank_cost_of(pattern: bytes, nbytes: int, direction: str) -> tuple[int, int]:
    return bank_cost(np.frombuffer(pattern, np.int64).reshape(-1, WARP), nbytes, direction)
