// Selective Copying (Khan et al. 2014): no padding. The tile is stored and read along its rows,
// and in between is transposed in place by swaps along diagonals, which cross all the banks.
#include <cuda_fp16.h>

template <typename T, int TILE, int ROWS>
__global__ void transpose_selective_copy(T* out, const T* in, int rows, int cols) {
  __shared__ T tile[TILE][TILE];
  int top = blockIdx.y * TILE, left = blockIdx.x * TILE, x = threadIdx.x;

  for (int k = 0; k < TILE; k += ROWS) {
    int y = threadIdx.y + k;
    if (top + y < rows && left + x < cols) tile[y][x] = in[(top + y) * cols + left + x];
  }
  __syncthreads();  // each thread is about to read what other threads stored

  for (int k = 0; k < TILE; k += ROWS) {
    int d = (x + threadIdx.y + k) % TILE;
    if (x > d) {  // one thread for each pair
      T below = tile[x][d];
      tile[x][d] = tile[d][x];
      tile[d][x] = below;
    }
  }
  __syncthreads();  // the swaps must all be done before a row is read

  for (int k = 0; k < TILE; k += ROWS) {
    int y = threadIdx.y + k;
    if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[y][x];
  }
}
