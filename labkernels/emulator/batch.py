"""The blocks that run together, and their threads."""

import math
from functools import cached_property

import numpy as np

from labkernels.arguments import Dim3
from labkernels.emulator.datatypes import ALL, U32, WARP, Array, by_warp


class Geometry:
    """Threads are numbered across the launch, with each block rounded up to whole warps."""

    def __init__(self, grid: Dim3, block: Dim3) -> None:
        self.grid, self.block = grid, block
        self.blocks, self.block_threads = math.prod(grid), math.prod(block)
        self.width = -(-self.block_threads // WARP) * WARP

    def describe(self, thread: int) -> str:
        block, within = divmod(int(thread), self.width)
        return f"thread {_spelt(within, self.block)} of block {_spelt(block, self.grid)}"


def _coordinates(index: Array, sides: Dim3) -> tuple[Array, ...]:
    return index % sides[0], index // sides[0] % sides[1], index // (sides[0] * sides[1])


def _spelt(index: int, sides: Dim3) -> str:
    x, y, z = map(int, _coordinates(np.asarray(index), sides))
    return str((x, y, z) if sides[2] > 1 else (x, y) if sides[1] > 1 else x)


class Batch:
    def __init__(self, geometry: Geometry, first_block: int, blocks: int) -> None:
        self.geometry, self.first_block, self.blocks, self.width = geometry, first_block, blocks, geometry.width
        self.shape = (blocks, self.width)
        self.columns = np.arange(self.width)[None, :]
        self.rows = np.arange(blocks)[:, None]
        self.existing = ALL if geometry.block_threads == self.width else self.columns < geometry.block_threads
        self._lanes = Lanes(self, self.existing)

    @cached_property
    def threads(self) -> Array:
        """Each lane's number in the launch."""
        return np.asarray((self.first_block + self.rows) * self.width + self.columns)

    def lanes(self, mask: Array) -> "Lanes":
        if mask is not self._lanes.mask:
            self._lanes = Lanes(self, mask)
        return self._lanes

    def special(self, name: str) -> Array | None:
        """The value of a register such as %tid.x."""
        geometry, (family, _, axis) = self.geometry, name.partition(".")
        lane = self.columns % WARP
        if axis in ("x", "y", "z"):
            sides = geometry.block if "tid" in family else geometry.grid
            side = "xyz".index(axis)
            index = {"%tid": self.columns, "%ctaid": self.first_block + self.rows}.get(family)
            if family in ("%ntid", "%nctaid"):
                return np.full((1, 1), sides[side], U32)
            if index is not None:
                return _coordinates(index, sides)[side].astype(U32) if sides[side] > 1 else np.zeros((1, 1), U32)
        value = {
            "%laneid": lane,
            "%warpid": self.columns // WARP,
            "WARP_SZ": np.full((1, 1), WARP),
            "%lanemask_eq": 1 << lane,
            "%lanemask_lt": (1 << lane) - 1,
            "%lanemask_le": (2 << lane) - 1,
            "%lanemask_ge": -(1 << lane),
            "%lanemask_gt": -(2 << lane),
        }.get(name)
        return None if value is None else value.astype(U32)


class Lanes:
    """The active lanes of a mask, in thread order."""

    def __init__(self, batch: Batch, mask: Array) -> None:
        self.mask, self._batch = mask, batch

    @cached_property
    def places(self) -> Array:
        return np.flatnonzero(np.broadcast_to(self.mask, self._batch.shape))

    @cached_property
    def _axes(self) -> tuple[Array, Array]:
        rows = self.places // self._batch.width
        return rows, self.places - rows * self._batch.width

    @cached_property
    def threads(self) -> Array:
        return self.pick(self._batch.threads)

    @cached_property
    def census(self) -> tuple[int, int]:
        """How many warps have an active lane, and how many lanes are active."""
        warps = by_warp(self.mask, self._batch.width)
        repeats = self._batch.blocks // len(warps)
        return int(np.count_nonzero(warps.any(axis=2))) * repeats, int(np.count_nonzero(warps)) * repeats

    @cached_property
    def blocks(self) -> Array:
        """The numbers in the launch of the blocks that have an active lane."""
        has_lanes = np.broadcast_to(self.mask.any(axis=1), self._batch.blocks)
        return self._batch.first_block + np.flatnonzero(has_lanes)

    def pick(self, value: Array) -> Array:
        """One element for each active lane."""
        if self.mask is ALL:
            return (value if value.shape == self._batch.shape else np.broadcast_to(value, self._batch.shape)).ravel()
        if value.shape == self._batch.shape:
            return value.ravel().take(self.places)
        return value.ravel().take(self._axes[value.shape[1] > 1], mode="clip")

    def spread(self, picked: Array) -> Array:
        """The inverse of `pick`, with zeros in the other lanes."""
        if self.mask is ALL:
            return picked.reshape(self._batch.shape)
        value = np.zeros(self._batch.shape, picked.dtype)
        value.ravel()[self.places] = picked
        return value


def simplified(mask: Array) -> Array | None:
    """None if no lane is active, and ALL if every one is."""
    active = np.count_nonzero(mask)
    return None if active == 0 else ALL if active == mask.size else mask


def both(mask: Array, condition: Array) -> Array | None:
    if condition.size == 1:
        return mask if condition.item() else None
    return simplified(condition if mask is ALL else mask & condition)
