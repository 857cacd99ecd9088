// float16 C = A B with WMMA, from tiles staged in shared memory. A block makes BM x BN of C and a
// warp WM x WN of that, as several fragments of FM x FN. Rows of the tiles are PAD halves too long.
// M and N are multiples of the fragment's sides, and K of 8.
#include <mma.h>
using namespace nvcuda::wmma;

template <int BM, int BN, int WM, int WN, int FM, int FN, int PAD>
__global__ void __launch_bounds__(BM / WM * BN / WN * 32)
matmul_wmma_staged(half* c, const half* a, const half* b, int m, int n, int k, size_t a_step = 0, size_t b_step = 0) {
  constexpr int BK = 32, THREADS = BM / WM * BN / WN * 32;
  __shared__ alignas(32) half as[BM][BK + PAD], bs[BK][BN + PAD];
  a += blockIdx.z * a_step, b += blockIdx.z * b_step, c += (size_t)blockIdx.z * m * n;  // one of a batch
  int top = blockIdx.x * BM, left = blockIdx.y * BN;
  int row = threadIdx.x / 32 / (BN / WN) * WM, col = threadIdx.x / 32 % (BN / WN) * WN;

  fragment<accumulator, FM, FN, 16, float> sum[WM / FM][WN / FN];
  for (auto& strip : sum)
    for (auto& each : strip) fill_fragment(each, 0);

  for (int p = 0; p < k; p += BK) {
#pragma unroll
    for (int i = 0; i < BM * BK / 8; i += THREADS) {  // 8 halves at a time; zeros past the edges
      int r = (i + threadIdx.x) / (BK / 8), q = (i + threadIdx.x) % (BK / 8) * 8;
      *(uint4*)&as[r][q] = top + r < m && p + q < k ? *(const uint4*)&a[(size_t)(top + r) * k + p + q] : uint4{};
    }
#pragma unroll
    for (int i = 0; i < BK * BN / 8; i += THREADS) {
      int r = (i + threadIdx.x) / (BN / 8), q = (i + threadIdx.x) % (BN / 8) * 8;
      *(uint4*)&bs[r][q] = p + r < k && left + q < n ? *(const uint4*)&b[(size_t)(p + r) * n + left + q] : uint4{};
    }
    __syncthreads();  // the tiles are complete
#pragma unroll
    for (int s = 0; s < BK; s += 16) {
      fragment<matrix_a, FM, FN, 16, half, row_major> x[WM / FM];
      fragment<matrix_b, FM, FN, 16, half, row_major> y[WN / FN];
      for (int i = 0; i < WM / FM; ++i) load_matrix_sync(x[i], &as[row + i * FM][s], BK + PAD);
      for (int j = 0; j < WN / FN; ++j) load_matrix_sync(y[j], &bs[s][col + j * FN], BN + PAD);
      for (int i = 0; i < WM / FM; ++i)
        for (int j = 0; j < WN / FN; ++j) mma_sync(sum[i][j], x[i], y[j], sum[i][j]);
    }
    __syncthreads();  // nobody reads them any more
  }

#pragma unroll
  for (int i = 0; i < WM / FM; ++i)
#pragma unroll
    for (int j = 0; j < WN / FN; ++j) {
      fragment<accumulator, FM, FN, 16, half> rounded;
      for (int e = 0; e < rounded.num_elements; ++e) rounded.x[e] = sum[i][j].x[e];
      int r = top + row + i * FM, q = left + col + j * FN;
      if (r < m && q < n) store_matrix_sync(c + (size_t)r * n + q, rounded, n, mem_row_major);
    }
}
