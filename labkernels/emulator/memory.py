"""The emulated address space.

Every array sits alone in the middle of a wide window, so a stray address still says which array
it strayed from. Addresses only ever index these arrays: none is a host pointer.
"""

import re
from collections.abc import Iterator

import numpy as np

from labkernels.emulator.batch import Batch
from labkernels.emulator.datatypes import Array

# Shared addresses must fit in 32 bits, so their windows are narrow and lie below all the others.
_WIDE, _NARROW = 40, 24
MAX_SHARED_ARRAYS = (1 << 32 - _NARROW) - 1
_ROW_ALIGNMENT = 16


class Allocation:
    """`data` has one row; or one for each block (shared), or for each thread (local)."""

    def __init__(self, name: str, space: str, nbytes: int, element: int = 0, writable: bool = True) -> None:
        self.name, self.space, self.nbytes, self.element, self.writable = name, space, nbytes, element, writable
        self.base = 0
        self.starts_as_rubbish = space == "shared"
        self.is_library_state = False  # CUDA's own, for synchronising: not checked, and its atomics order
        self.data = np.empty(0, np.uint8)
        self.pitch = -(-nbytes // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
        self._row_starts: Array | None = None

    def holding(self, data: Array) -> "Allocation":
        self.data = data
        return self

    def for_batch(self, batch: Batch) -> "Allocation":
        rows = batch.rows if self.space == "shared" else batch.rows * batch.width + batch.columns
        self._row_starts = rows * self.pitch
        return self.holding(np.zeros(rows.size * self.pitch, np.uint8))

    def cells(self, dtype: np.dtype) -> Array:
        return self.data[: self.data.size - self.data.size % dtype.itemsize].view(dtype)

    def position(self, offset: Array) -> Array:
        """Where in `data` each lane's byte `offset` is."""
        return offset if self._row_starts is None else offset + self._row_starts

    def gather(self, table: Array, offset: Array, cell_bytes: int) -> Array:
        """Each lane's cell from `table`, which is laid out as `data` is."""
        shift = cell_bytes.bit_length() - 1
        if self.space == "shared" and len(offset) == 1:
            return table.reshape(-1, self.pitch >> shift).take(offset[0] >> shift, axis=1)
        return table.take(self.position(offset) >> shift)

    def subscript(self, offset: int, access_bytes: int) -> str:
        return f"{self.name}[{offset // (self.element or access_bytes)}]"


class AddressSpace:
    def __init__(self) -> None:
        self._windows: dict[int, Allocation] = {}

    def place(self, allocation: Allocation) -> Allocation:
        bits = _NARROW if allocation.space == "shared" else _WIDE
        start = (sum((key >> 32 == 0) == (bits == _NARROW) for key in self._windows) + 1) << bits
        self._windows[start] = allocation
        allocation.base = start + (1 << bits - 1)
        return allocation

    def release(self, allocations: list[Allocation]) -> None:
        """Only the most recently placed, as with a stack."""
        for allocation in allocations:
            del self._windows[_window(allocation.base)]

    def at(self, address: int) -> Allocation | None:
        return self._windows.get(_window(address))

    def split(self, address: Array, mask: Array) -> Iterator[tuple[Allocation | None, Array]]:
        """The active lanes, grouped by the window that they point into."""
        bits = np.where(address >> 32 == 0, _NARROW, _WIDE)
        windows, mask = np.broadcast_arrays(address >> bits << bits, mask)
        for window in np.unique(windows[mask]):
            yield self._windows.get(int(window)), mask & (windows == window)

    def is_in(self, address: Array, space: str) -> Array:
        found = np.zeros(address.shape, bool)
        for allocation, lanes in self.split(address, ~found):
            if allocation and allocation.space == space:
                found |= lanes
        return found


def _window(address: int) -> int:
    bits = _NARROW if address >> 32 == 0 else _WIDE
    return address >> bits << bits


class Shadow:
    """A number for each piece of an allocation. Pieces are as large as the accesses so far allow."""

    def __init__(self, nbytes: int, fill: int = 0) -> None:
        self._nbytes, self._fill = nbytes, fill
        self.piece = 0
        self.table = np.empty(0, np.int64)

    def fit(self, access_bytes: int) -> None:
        if not self.piece:
            self.piece, count = access_bytes, -(-self._nbytes // access_bytes)
            self.table = np.full(count, self._fill, np.int64) if self._fill else np.zeros(count, np.int64)
        elif access_bytes < self.piece:
            self.table, self.piece = self.table.repeat(self.piece // access_bytes), access_bytes

    def pieces(self, position: Array, access_bytes: int) -> Iterator[Array]:
        """The indices into `table` that an access covers, one array at a time."""
        self.fit(access_bytes)
        first = position >> self.piece.bit_length() - 1
        return (first + k if k else first for k in range(access_bytes // self.piece))


def readable_name(symbol: str) -> str:
    """`tile` from a mangled name such as _ZZ9transposePfS_E4tile."""
    symbol = re.sub(r"(?:_\d+)?(?:#\d+)?$|\$.*", "", symbol) if symbol.startswith("_Z") else symbol
    if symbol.startswith("__local_depot"):
        return "local_arrays"  # the compiler lays all of a thread's end to end
    if symbol.startswith("_Z"):
        for digits in re.finditer(r"(?<!\d)\d+", symbol):
            rest = symbol[digits.end() :]
            for name in (rest, rest.removesuffix("E")):
                if len(name) == int(digits[0]):
                    return name
    return symbol
