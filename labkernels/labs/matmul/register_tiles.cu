// A block makes BM x BN of C, and each thread TM x TN of that, in registers. For each p a thread
// reads TM + TN values from shared memory and gets TM x TN multiply-adds out of them.
template <int BM, int BN, int TM, int TN>
__global__ void __launch_bounds__(BM / TM * BN / TN)
matmul_register_tiles(float* c, const float* a, const float* b, int m, int n, int k) {
  constexpr int BK = 16, DOWN = BM / TM, ACROSS = BN / TN, THREADS = DOWN * ACROSS;
  __shared__ float as[BM][BK + 1], bs[BK][BN];
  // A thread's rows are DOWN apart and its columns ACROSS apart, so that lanes stay side by side.
  int t = threadIdx.x, top = blockIdx.x * BM, left = blockIdx.y * BN, row = t / ACROSS, col = t % ACROSS;
  float sum[TM][TN] = {};

  for (int start = 0; start < k; start += BK) {
    for (int i = 0; i < BM * BK; i += THREADS) {
      int r = (i + t) / BK, p = (i + t) % BK;
      as[r][p] = top + r < m && start + p < k ? a[(top + r) * k + start + p] : 0;
    }
    for (int i = 0; i < BK * BN; i += THREADS) {
      int p = (i + t) / BN, q = (i + t) % BN;
      bs[p][q] = start + p < k && left + q < n ? b[(start + p) * n + left + q] : 0;
    }
    __syncthreads();  // the tiles are complete
    for (int p = 0; p < BK; ++p)
#pragma unroll  // an array can live in registers only if its indices are constants
      for (int i = 0; i < TM; ++i)
#pragma unroll
        for (int j = 0; j < TN; ++j) sum[i][j] += as[row + i * DOWN][p] * bs[p][col + j * ACROSS];
    __syncthreads();  // nobody reads them any more
  }

#pragma unroll
  for (int i = 0; i < TM * TN; ++i) {
    int r = top + row + i / TN * DOWN, q = left + col + i % TN * ACROSS;
    if (r < m && q < n) c[r * n + q] = sum[i / TN][i % TN];
  }
}
