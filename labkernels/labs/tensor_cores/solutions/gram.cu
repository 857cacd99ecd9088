#include <mma.h>
using namespace nvcuda::wmma;

// For each 32 x 64 matrix X of a batch, the 32 x 32 matrix X times its own transpose.
// A block is four warps, and has matrix number blockIdx.x.
__global__ void gram(float* c, const half* a) {
  // BEGIN SOLUTION
  __shared__ alignas(32) half staged[32][64 + 8];
  a += blockIdx.x * 32 * 64, c += blockIdx.x * 32 * 32;
  for (int i = threadIdx.x * 8; i < 32 * 64; i += 128 * 8) *(uint4*)&staged[i / 64][i % 64] = *(const uint4*)&a[i];
  __syncthreads();
  int row = threadIdx.x / 64 * 16, col = threadIdx.x / 32 % 2 * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> x;
  fragment<matrix_b, 16, 16, 16, half, col_major> y;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int p = 0; p < 64; p += 16) {
    load_matrix_sync(x, &staged[row][p], 64 + 8);
    load_matrix_sync(y, &staged[col][p], 64 + 8);
    mma_sync(sum, x, y, sum);
  }
  store_matrix_sync(c + row * 32 + col, sum, 32, mem_row_major);
  // END SOLUTION
}
