// float32 C = A B with warp tiles and double buffering. N and K are multiples of 4.
//  - A block makes BM x BN of C, a warp WM x WN of that, and a thread TM x TN of that. A thread's
//    part is several 4 x 4 patches, spread so that a warp's reads of shared memory are contiguous.
//  - There are two copies of the shared tiles, and two of the operands in registers. While one is
//    multiplied the other is being fetched, so the FMA units never wait and one barrier a step will do.
template <int BM, int BN, int BK, int WM, int WN, int TM, int TN>
__global__ void __launch_bounds__(BM / WM * BN / WN * 32, TM * TN > 64 ? 1 + (BM * BN <= 128 * 128) : 2)
matmul_warp_tiles(float* __restrict__ c, const float* __restrict__ a, const float* __restrict__ b, int m, int n, int k,
                  size_t a_step = 0, size_t b_step = 0) {
  constexpr int THREADS = BM / WM * BN / WN * 32, LANES_DOWN = WM / TM, LANES_ACROSS = WN / TN;
  constexpr int A_LOADS = BM * BK / 4 / THREADS, B_LOADS = BK * BN / 4 / THREADS;
  static_assert(LANES_DOWN * LANES_ACROSS == 32 && A_LOADS * B_LOADS > 0);
  __shared__ alignas(16) float as[2][BK][BM + 4], bs[2][BK][BN];  // A is stored transposed
  a += blockIdx.z * a_step, b += blockIdx.z * b_step, c += (size_t)blockIdx.z * m * n;  // one of a batch

  int t = threadIdx.x, top = blockIdx.x * BM, left = blockIdx.y * BN;
  // What this thread copies. Past the edge of C it copies the last row or column again: nobody stores those results.
  int a_row = t / (BK / 4), a_col = t % (BK / 4) * 4, b_row = t / (BN / 4), b_col = t % (BN / 4) * 4;
  constexpr int A_DOWN = THREADS / (BK / 4), B_DOWN = THREADS / (BN / 4);
  const float* a_from[A_LOADS];
#pragma unroll
  for (int i = 0; i < A_LOADS; ++i) a_from[i] = a + (size_t)min(top + a_row + i * A_DOWN, m - 1) * k + a_col;
  const float* b_from = b + (size_t)b_row * n + min(left + b_col, n - 4);
  float4 a_next[A_LOADS], b_next[B_LOADS];
  auto fetch = [&](int depth) {  // `depth` is how much of K is left
#pragma unroll
    for (int i = 0; i < A_LOADS; a_from[i++] += BK) a_next[i] = a_col < depth ? *(const float4*)a_from[i] : float4{};
#pragma unroll
    for (int i = 0; i < B_LOADS; ++i, b_from += (size_t)B_DOWN * n)
      b_next[i] = b_row + i * B_DOWN < depth ? *(const float4*)b_from : float4{};
  };
  auto stage = [&](int copy) {
#pragma unroll
    for (int i = 0; i < A_LOADS; ++i) {
      float* to = &as[copy][a_col][a_row + i * A_DOWN];
      to[0] = a_next[i].x, to[BM + 4] = a_next[i].y, to[2 * (BM + 4)] = a_next[i].z, to[3 * (BM + 4)] = a_next[i].w;
    }
#pragma unroll
    for (int i = 0; i < B_LOADS; ++i) *(float4*)&bs[copy][b_row + i * B_DOWN][b_col] = b_next[i];
  };

  // What this thread computes. Lanes pair up on one address both ways, which halves the turns at the banks.
  int warp = t / 32, lane = t % 32;
  int row = warp / (BN / WN) * WM + (lane / (2 * LANES_ACROSS) * 2 + lane % 2) * 4;
  int col = warp % (BN / WN) * WN + lane / 2 % LANES_ACROSS * 4;
  alignas(16) float sum[TM][TN] = {}, a_now[2][TM], b_now[2][TN];
  auto read = [&](int slot, int copy, int p) {
#pragma unroll
    for (int i = 0; i < TM; i += 4) *(float4*)&a_now[slot][i] = *(float4*)&as[copy][p][row + i * LANES_DOWN];
#pragma unroll
    for (int j = 0; j < TN; j += 4) *(float4*)&b_now[slot][j] = *(float4*)&bs[copy][p][col + j * LANES_ACROSS];
  };

  fetch(k);
  stage(0);
  __syncthreads();
  read(0, 0, 0);
  for (int depth = k - BK, copy = 0; depth > -BK; depth -= BK) {
    fetch(depth);
#pragma unroll
    for (int p = 0; p < BK; ++p) {
      if (p == BK - 1) {
        stage(copy ^= 1);
        __syncthreads();  // the new copy is complete, and nobody reads the old one any more
      }
      read((p + 1) % 2, copy, (p + 1) % BK);
#pragma unroll
      for (int i = 0; i < TM; ++i)
#pragma unroll
        for (int jj = 0; jj < TN; ++jj) {
          int j = i % 2 ? TN - 1 - jj : jj;  // back and forth, so that each FMA shares an operand with the last
          sum[i][j] += a_now[p % 2][i] * b_now[p % 2][j];
        }
    }
  }

#pragma unroll
  for (int i = 0; i < TM; ++i)
#pragma unroll
    for (int j = 0; j < TN; j += 4) {
      int r = top + row + i / 4 * 4 * LANES_DOWN + i % 4, q = left + col + j * LANES_ACROSS;
      float* p = c + (size_t)r * n + q;
      // One by one: a float4 store would pin the sums to registers that clash with the operands' banks.
      if (r < m && q < n) p[0] = sum[i][j], p[1] = sum[i][j + 1], p[2] = sum[i][j + 2], p[3] = sum[i][j + 3];
    }
}
