// A block of TILE x ROWS threads turns one tile in shared memory. Global reads and writes both go
// along rows; it is the tile that is read down a column.
#include <cuda_fp16.h>

template <typename T, int TILE, int ROWS>
__global__ void transpose_tiled(T* out, const T* in, int rows, int cols) {
  __shared__ T tile[TILE][TILE];
  int top = blockIdx.y * TILE, left = blockIdx.x * TILE, x = threadIdx.x;

  for (int k = 0; k < TILE; k += ROWS) {
    int y = threadIdx.y + k;
    if (top + y < rows && left + x < cols) tile[y][x] = in[(top + y) * cols + left + x];
  }
  __syncthreads();  // each thread is about to read what other threads stored

  for (int k = 0; k < TILE; k += ROWS) {
    int y = threadIdx.y + k;
    if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
  }
}
