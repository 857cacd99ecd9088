// Register tiles, with every load 16 bytes wide. For that, A's tile is stored transposed, and a
// thread's rows and columns come in runs of four. N and K are multiples of 4.
template <int BM, int BN, int TM, int TN>
__global__ void __launch_bounds__(BM / TM * BN / TN)
matmul_vector_loads(float* c, const float* a, const float* b, int m, int n, int k) {
  constexpr int BK = 16, DOWN = BM / TM, ACROSS = BN / TN, THREADS = DOWN * ACROSS;
  __shared__ alignas(16) float as[BK][BM + 4], bs[BK][BN];
  int t = threadIdx.x, top = blockIdx.x * BM, left = blockIdx.y * BN, row = t / ACROSS * 4, col = t % ACROSS * 4;
  alignas(16) float sum[TM][TN] = {}, x[TM], y[TN];

  for (int start = 0; start < k; start += BK) {
#pragma unroll
    for (int i = 0; i < BM * BK; i += 4 * THREADS) {
      int r = (i + 4 * t) / BK, p = (i + 4 * t) % BK;
      float4 v = top + r < m && start + p < k && r < BM ? *(const float4*)&a[(top + r) * k + start + p] : float4{};
      if (r < BM) as[p][r] = v.x, as[p + 1][r] = v.y, as[p + 2][r] = v.z, as[p + 3][r] = v.w;
    }
#pragma unroll
    for (int i = 0; i < BK * BN; i += 4 * THREADS) {
      int p = (i + 4 * t) / BN, q = (i + 4 * t) % BN;
      if (p < BK) *(float4*)&bs[p][q] = start + p < k && left + q < n ? *(const float4*)&b[(start + p) * n + left + q] : float4{};
    }
    __syncthreads();  // the tiles are complete
#pragma unroll
    for (int p = 0; p < BK; ++p) {
      for (int i = 0; i < TM; i += 4) *(float4*)&x[i] = *(float4*)&as[p][row + i * DOWN];
      for (int j = 0; j < TN; j += 4) *(float4*)&y[j] = *(float4*)&bs[p][col + j * ACROSS];
#pragma unroll
      for (int i = 0; i < TM * TN; ++i) sum[i / TN][i % TN] += x[i / TN] * y[i % TN];
    }
    __syncthreads();  // nobody reads them any more
  }

#pragma unroll
  for (int i = 0; i < TM * TN; ++i) {
    int r = top + row + i / TN / 4 * 4 * DOWN + i / TN % 4, q = left + col + i % TN / 4 * 4 * ACROSS + i % 4;
    if (r < m && q < n) c[r * n + q] = sum[i / TN][i % TN];
  }
}
