#include <mma.h>
using namespace nvcuda::wmma;

// C = A B. m and n are multiples of 32, and k of 16.
// A block is one warp, for the 32 x 32 tile of C at row 32 * blockIdx.x and column 32 * blockIdx.y.
__global__ void four_fragments(float* c, const half* a, const half* b, int m, int n, int k) {
  // BEGIN SOLUTION
  int row = blockIdx.x * 32, col = blockIdx.y * 32;
  fragment<matrix_a, 16, 16, 16, half, row_major> x[2];
  fragment<matrix_b, 16, 16, 16, half, row_major> y[2];
  fragment<accumulator, 16, 16, 16, float> sum[4];
  for (auto& each : sum) fill_fragment(each, 0);
  for (int p = 0; p < k; p += 16) {
    for (int i = 0; i < 2; ++i) {
      load_matrix_sync(x[i], a + (row + 16 * i) * k + p, k);
      load_matrix_sync(y[i], b + p * n + col + 16 * i, n);
    }
    for (int i = 0; i < 4; ++i) mma_sync(sum[i], x[i / 2], y[i % 2], sum[i]);
  }
  for (int i = 0; i < 4; ++i) store_matrix_sync(c + (row + i / 2 * 16) * n + col + i % 2 * 16, sum[i], n, mem_row_major);
  // END SOLUTION
}
