// Parallel Write (Khan et al. 2014): no padding. Element (y, x) goes straight to row x of the tile,
// rotated by x places, so that a warp's stores run along a diagonal and not down a column.
#include <cuda_fp16.h>

template <typename T, int TILE, int ROWS>
__global__ void transpose_parallel_write(T* out, const T* in, int rows, int cols) {
  __shared__ T tile[TILE][TILE];
  int top = blockIdx.y * TILE, left = blockIdx.x * TILE, x = threadIdx.x;

  for (int k = 0; k < TILE; k += ROWS) {
    int y = threadIdx.y + k;
    if (top + y < rows && left + x < cols) tile[x][(x + y) % TILE] = in[(top + y) * cols + left + x];
  }
  __syncthreads();  // each thread is about to read what other threads stored

  for (int k = 0; k < TILE; k += ROWS) {
    int y = threadIdx.y + k;
    if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[y][(x + y) % TILE];
  }
}
