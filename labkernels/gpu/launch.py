"""Load cubins and launch them through CuPy, in whichever process calls."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver

from labkernels import regions
from labkernels.arguments import Dim3
from labkernels.compiler.build import Unit, build
from labkernels.errors import ArgumentValueError

_SHARED_WITHOUT_OPT_IN = 48 * 1024


class Loaded:
    """One kernel on one GPU. `function(grid, block, args, shared_mem)` launches it, unchecked."""

    def __init__(self, unit: Unit, device: int) -> None:
        self.compiled = build(unit, architecture(device))
        cupy.cuda.runtime.free(0)  # makes the device's context current in this thread
        module = cupy.cuda.Module()
        module.load(self.compiled.cubin)
        self.function = module.get_function(self.compiled.entry)
        self._handle = driver.CUfunction(self.function.ptr)
        attribute = driver.CUfunction_attribute
        self._max_threads = driver.cuFuncGetAttribute(attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, self._handle)[
            1
        ]
        self._limits = cupy.cuda.Device(device).attributes
        self._dynamic_allowed = _SHARED_WITHOUT_OPT_IN - self.compiled.resources.shared_bytes

    def admit(self, block: Dim3, shared_mem: int) -> None:
        """Refuse a launch that this GPU cannot make, and opt in to large shared memory."""
        name, resources = self.compiled.unit.name, self.compiled.resources
        threads = block[0] * block[1] * block[2]
        if threads > self._max_threads:
            raise ArgumentValueError(
                f"{name}: block has {threads} threads, and this kernel allows {self._max_threads}, because "
                f"of its {resources.registers} registers a thread or its __launch_bounds__."
            )
        if shared_mem > self._dynamic_allowed:
            most = self._limits["MaxSharedMemoryPerBlockOptin"]
            if resources.shared_bytes + shared_mem > most:
                raise ArgumentValueError(
                    f"{name}: shared_mem of {shared_mem:,} bytes, with {resources.shared_bytes:,} static, "
                    f"is over this GPU's {most:,} bytes a block."
                )
            attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.cuFuncSetAttribute(self._handle, attribute, shared_mem)
            self._dynamic_allowed = shared_mem

    def occupancy(self, block: Dim3, shared_mem: int) -> float:
        """The share of a multiprocessor's warp slots that this launch can fill."""
        threads = block[0] * block[1] * block[2]
        _, blocks = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(self._handle, threads, shared_mem)
        return float(blocks * -(-threads // 32) * 32 / self._limits["MaxThreadsPerMultiProcessor"])


@cache
def architecture(device: int) -> int:
    return int(cupy.cuda.Device(device).compute_capability)


# Never evicted: unloading a module under a kernel that is still queued is undefined.
_load = lru_cache(maxsize=None)(Loaded)
current_device = cupy.cuda.runtime.getDevice


def load(unit: Unit) -> Loaded:
    return _load(unit, current_device())


def for_cupy(args: Sequence[Any]) -> tuple[Any, ...]:
    """Checked arguments in the forms that CuPy passes on unchanged."""
    return tuple(np.uint64(0) if arg is None else _struct(arg) if type(arg) is np.void else arg for arg in args)


def _struct(value: np.void) -> np.ndarray:
    return np.frombuffer(value.tobytes(), [("bytes", np.uint8, value.nbytes)])


def run_on_copies(
    unit: Unit, grid: Dim3, block: Dim3, shared_mem: int, contents: list[np.ndarray], placed: list[Any]
) -> dict[int, np.ndarray]:
    """In the worker: upload the regions, launch, and fetch those that the kernel may have written."""
    loaded = load(unit)
    loaded.admit(block, shared_mem)
    on_gpu = [cupy.asarray(region) for region in contents]
    args = [
        np.uint64(on_gpu[arg.region].data.ptr + arg.offset) if isinstance(arg, regions.Pointer) else arg
        for arg in placed
    ]
    loaded.function(grid, block, for_cupy(args), shared_mem)
    cupy.cuda.Device().synchronize()
    return {index: on_gpu[index].get() for index in regions.written(placed)}


@cache
def multiprocessors(device: int) -> int:
    return int(cupy.cuda.Device(device).attributes["MultiProcessorCount"])
