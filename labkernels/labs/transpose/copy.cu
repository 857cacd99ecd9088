// Not a transpose: a copy, laid out like the tiled kernels. It moves the same bytes with every
// access coalesced, so it shows what a transpose can hope for.
#include <cuda_fp16.h>

template <typename T, int TILE, int ROWS>
__global__ void copy(T* __restrict__ out, const T* __restrict__ in, int rows, int cols) {
  int col = blockIdx.x * TILE + threadIdx.x;
  for (int k = 0; k < TILE; k += ROWS) {
    int row = blockIdx.y * TILE + threadIdx.y + k;
    if (row < rows && col < cols) out[row * cols + col] = in[row * cols + col];
  }
}
