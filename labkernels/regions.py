"""Host arrays as device allocations. Arrays that overlap share one, so aliases stay aliased."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkernels.arguments import is_cupy
from labkernels.compiler.signature import Parameter

_WIDEST_ACCESS = 16


@dataclass(frozen=True)
class Pointer:
    """Stands for an array argument: where its bytes lie."""

    region: int
    offset: int
    nbytes: int
    writable: bool


def gather(parameters: Sequence[Parameter], args: Sequence[Any]) -> tuple[list[np.ndarray], list[Any]]:
    """The regions' bytes, which may be views of the arrays, and `args` with a Pointer for each array."""
    arrays = sorted((_address(arg), i) for i, arg in enumerate(args) if parameters[i].is_pointer and arg is not None)
    groups: list[list[tuple[int, int]]] = []
    end = 0
    for address, i in arrays:
        if address >= end:
            groups.append([])
        groups[-1].append((address, i))
        end = max(end, address + args[i].nbytes)

    regions: list[np.ndarray] = []
    placed = list(args)
    for group in groups:
        strictest, _ = max(group, key=lambda member: parameters[member[1]].alignment)
        origin = group[0][0] - (group[0][0] - strictest) % _WIDEST_ACCESS
        for address, i in group:
            placed[i] = Pointer(len(regions), address - origin, args[i].nbytes, not parameters[i].is_const)
        if len(group) == 1:
            regions.append(_bytes_of(args[group[0][1]]))
            continue
        region = np.zeros(max(placed[i].offset + args[i].nbytes for _, i in group), np.uint8)
        for _, i in group:
            region[placed[i].offset :][: args[i].nbytes] = _bytes_of(args[i])
        regions.append(region)
    return regions, placed


def written(placed: Sequence[Any]) -> set[int]:
    return {arg.region for arg in placed if isinstance(arg, Pointer) and arg.writable}


def scatter(results: dict[int, np.ndarray], placed: Sequence[Any], args: Sequence[Any]) -> None:
    """Copy the regions' new contents into the arrays that the kernel may write."""
    for pointer, array in zip(placed, args, strict=True):
        if isinstance(pointer, Pointer) and pointer.writable:
            content = results[pointer.region][pointer.offset :][: pointer.nbytes]
            if is_cupy(array):
                array.set(content.view(array.dtype).reshape(array.shape))
            else:
                _bytes_of(array)[:] = content


def _address(array: Any) -> int:
    return int(array.data.ptr if is_cupy(array) else array.ctypes.data)


def _bytes_of(array: Any) -> np.ndarray:
    return np.asarray(array.get() if is_cupy(array) else array).reshape(-1).view(np.uint8)
