// An XOR swizzle: no padding. Column c of row r is kept at column c ^ r, which shuffles every row
// differently and spreads a column over the banks. TILE must be a power of two.
#include <cuda_fp16.h>

template <typename T, int TILE, int ROWS>
__global__ void transpose_xor(T* out, const T* in, int rows, int cols) {
  __shared__ T tile[TILE][TILE];
  int top = blockIdx.y * TILE, left = blockIdx.x * TILE, x = threadIdx.x;

  for (int k = 0; k < TILE; k += ROWS) {
    int y = threadIdx.y + k;
    if (top + y < rows && left + x < cols) tile[y][x ^ y] = in[(top + y) * cols + left + x];
  }
  __syncthreads();  // each thread is about to read what other threads stored

  for (int k = 0; k < TILE; k += ROWS) {
    int y = threadIdx.y + k;
    if (left + y < cols && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y ^ x];
  }
}
