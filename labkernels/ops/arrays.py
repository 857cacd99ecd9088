"""What every op does with its arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labkernels.arguments import is_cupy
from labkernels.errors import ArgumentTypeError, EmulatorLimit
from labkernels.gpu import worker

# Within the emulator's own limits, and well within half a minute on two cores.
_MOST_ELEMENTS, _MOST_BYTES = 1 << 26, 1 << 27


def require_array(op: str, a: Any) -> None:
    if not (isinstance(a, np.ndarray) or is_cupy(a)):
        raise ArgumentTypeError(f"{op} takes a NumPy or CuPy array, not {type(a).__name__}.")
    if isinstance(a, np.ma.MaskedArray):
        raise ArgumentTypeError(f"{op} would ignore the mask of a masked array. Pass a.filled(...).")


def require_emulable(op: str, a: np.ndarray) -> None:
    most = min(_MOST_ELEMENTS, _MOST_BYTES // a.itemsize)
    if a.size > most:
        side = int(most**0.5)
        raise EmulatorLimit(
            f"{op}: with no GPU this runs on the emulator, and {a.size:,} elements are too many for it. "
            f"Up to {most:,} fit, such as {side} x {side}."
        )


def in_worker(op: Callable[[Any], Any], a: np.ndarray) -> np.ndarray:
    return worker.run(_on_a_copy, op, a)


def _on_a_copy(op: Callable[[Any], Any], a: np.ndarray) -> np.ndarray:
    import cupy

    try:
        return np.asarray(op(cupy.asarray(a)).get())
    finally:
        cupy.get_default_memory_pool().free_all_blocks()
