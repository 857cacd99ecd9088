#include <mma.h>
using namespace nvcuda::wmma;

// C = max(A B, 0), element by element. A is m x k and B is k x n; all sides are multiples of 16.
// A block is one warp, for the 16 x 16 tile of C at row 16 * blockIdx.x and column 16 * blockIdx.y.
__global__ void relu_product(float* c, const half* a, const half* b, int m, int n, int k) {
  // BEGIN SOLUTION
  int row = blockIdx.x * 16, col = blockIdx.y * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> x;
  fragment<matrix_b, 16, 16, 16, half, row_major> y;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int p = 0; p < k; p += 16) {
    load_matrix_sync(x, a + row * k + p, k);
    load_matrix_sync(y, b + p * n + col, n);
    mma_sync(sum, x, y, sum);
  }
  for (int e = 0; e < sum.num_elements; ++e) sum.x[e] = fmaxf(sum.x[e], 0);
  store_matrix_sync(c + row * n + col, sum, n, mem_row_major);
  // END SOLUTION
}
