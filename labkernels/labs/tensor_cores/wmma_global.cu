// A warp makes one FM x FN fragment of C, with operands loaded straight from global memory.
// A fragment is spread over the registers of the whole warp, so all 32 lanes make every call together.
#include <mma.h>
using namespace nvcuda::wmma;

template <int FM, int FN, typename Sum = float>
__global__ void matmul_wmma_global(half* c, const half* a, const half* b, int m, int n, int k) {
  int row = (blockIdx.x * 4 + threadIdx.x / 32) * FM, col = blockIdx.y * FN;  // four warps to a block
  if (row >= m) return;
  fragment<matrix_a, FM, FN, 16, half, row_major> x;
  fragment<matrix_b, FM, FN, 16, half, row_major> y;
  fragment<accumulator, FM, FN, 16, Sum> sum;
  fill_fragment(sum, 0);
  for (int p = 0; p < k; p += 16) {
    load_matrix_sync(x, a + row * k + p, k);  // the corner, and the distance from one row to the next
    load_matrix_sync(y, b + p * n + col, n);
    mma_sync(sum, x, y, sum);  // sum = x y + sum
  }
  fragment<accumulator, FM, FN, 16, half> rounded;
  for (int e = 0; e < rounded.num_elements; ++e) rounded.x[e] = sum.x[e];
  store_matrix_sync(c + row * n + col, rounded, n, mem_row_major);
}
