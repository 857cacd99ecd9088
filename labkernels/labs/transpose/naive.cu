// One thread per element. A warp reads along a row of `in`, which is coalesced,
// and writes down a column of `out`, which is not.
#include <cuda_fp16.h>

template <typename T>
__global__ void transpose_naive(T* out, const T* in, int rows, int cols) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < rows && col < cols) out[col * rows + row] = in[row * cols + col];
}
