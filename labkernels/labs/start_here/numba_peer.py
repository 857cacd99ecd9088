"""emulator_speed.cu for Numba's CUDA simulator. Import it only in a process of its own."""

import os
from typing import Any

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

from numba import cuda, float32


def transpose(out: Any, a: Any, n: int) -> None:
    tile = cuda.shared.array((32, 33), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    x, y = cuda.blockIdx.x * 32 + tx, cuda.blockIdx.y * 32 + ty
    for k in range(0, 32, 8):
        if x < n and y + k < n:
            tile[ty + k, tx] = a[y + k, x]
    cuda.syncthreads()
    x, y = cuda.blockIdx.y * 32 + tx, cuda.blockIdx.x * 32 + ty
    for k in range(0, 32, 8):
        if x < n and y + k < n:
            out[y + k, x] = tile[tx, ty + k]


def matmul(out: Any, a: Any, b: Any, n: int) -> None:
    a_tile = cuda.shared.array((16, 16), float32)
    b_tile = cuda.shared.array((16, 16), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    row, col, total = cuda.blockIdx.y * 16 + ty, cuda.blockIdx.x * 16 + tx, 0.0
    for t in range(0, n, 16):
        a_tile[ty, tx] = a[row, t + tx]
        b_tile[ty, tx] = b[t + ty, col]
        cuda.syncthreads()
        for k in range(16):
            total += a_tile[ty, k] * b_tile[k, tx]
        cuda.syncthreads()
    out[row, col] = total


def launch(name: str, grid: Any, block: Any, args: tuple[Any, ...]) -> None:
    cuda.jit(globals()[name])[grid, block](*args)
