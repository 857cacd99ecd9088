// The staged kernel, with its copies running ahead. cp.async (here __pipeline_memcpy_async) moves
// 16 bytes from global to shared memory without passing through a register, and without waiting.
// With a ring of STAGES tiles, the tensor cores work on one while the next ones are on their way.
#include <cuda_pipeline.h>
#include <mma.h>
using namespace nvcuda::wmma;

template <int BM, int BN, int WM, int WN, int FM, int FN, int PAD, int STAGES>
__global__ void __launch_bounds__(BM / WM * BN / WN * 32)
matmul_wmma_pipelined(half* c, const half* a, const half* b, int m, int n, int k) {
  constexpr int BK = 32, THREADS = BM / WM * BN / WN * 32;
  struct Stage { half a[BM][BK + PAD], b[BK][BN + PAD]; };
  extern __shared__ __align__(32) unsigned char memory[];
  Stage* ring = (Stage*)memory;
  int top = blockIdx.x * BM, left = blockIdx.y * BN;
  int row = threadIdx.x / 32 / (BN / WN) * WM, col = threadIdx.x / 32 % (BN / WN) * WN;

  // K is a multiple of BK. Past the edge of C this copies the last row or column again, for results that nobody stores.
  auto fetch = [&](int step) {
    Stage& to = ring[step % STAGES];
    if (step * BK < k) {
#pragma unroll
      for (int i = 0; i < BM * BK / 8; i += THREADS) {
        int r = (i + threadIdx.x) / (BK / 8), q = threadIdx.x % (BK / 8) * 8;
        __pipeline_memcpy_async(&to.a[r][q], a + min(top + r, m - 1) * k + step * BK + q, 16);
      }
#pragma unroll
      for (int i = 0; i < BK * BN / 8; i += THREADS) {
        int r = (i + threadIdx.x) / (BN / 8), q = threadIdx.x % (BN / 8) * 8;
        __pipeline_memcpy_async(&to.b[r][q], b + (step * BK + r) * n + min(left + q, n - 8), 16);
      }
    }
    __pipeline_commit();  // even an empty group, so that the count below stays right
  };

  fragment<accumulator, FM, FN, 16, float> sum[WM / FM][WN / FN];
  for (auto& strip : sum)
    for (auto& each : strip) fill_fragment(each, 0);

  for (int step = 0; step < STAGES - 1; ++step) fetch(step);
  for (int step = 0; step * BK < k; ++step) {
    __pipeline_wait_prior(STAGES - 2);  // this thread's copies for this step have arrived
    __syncthreads();                    // so have everyone's, and all have finished with the step before
    const Stage& from = ring[step % STAGES];
#pragma unroll
    for (int s = 0; s < BK; s += 16) {
      fragment<matrix_a, FM, FN, 16, half, row_major> x[WM / FM];
      fragment<matrix_b, FM, FN, 16, half, row_major> y[WN / FN];
      for (int i = 0; i < WM / FM; ++i) load_matrix_sync(x[i], &from.a[row + i * FM][s], BK + PAD);
      for (int j = 0; j < WN / FN; ++j) load_matrix_sync(y[j], &from.b[s][col + j * FN], BN + PAD);
      // Refill the stage of the step before. Half-way through, the tensor cores have work meanwhile.
      if (s == BK / 2) fetch(step + STAGES - 1);
      for (int i = 0; i < WM / FM; ++i)
        for (int j = 0; j < WN / FN; ++j) mma_sync(sum[i][j], x[i], y[j], sum[i][j]);
    }
  }

#pragma unroll
  for (int i = 0; i < WM / FM; ++i)
#pragma unroll
    for (int j = 0; j < WN / FN; ++j) {
      fragment<accumulator, FM, FN, 16, half> rounded;
      for (int e = 0; e < rounded.num_elements; ++e) rounded.x[e] = sum[i][j].x[e];
      int r = top + row + i * FM, q = left + col + j * FN;
      if (r < m && q < n) store_matrix_sync(c + r * n + q, rounded, n, mem_row_major);
    }
}
