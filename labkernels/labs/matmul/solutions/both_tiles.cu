// C = A B again, launched in the same way, now with shared tiles as well as four results to a thread.
__global__ void both_tiles(float* c, const float* a, const float* b, int m, int n, int k) {
  // BEGIN SOLUTION
  __shared__ float as[32][16], bs[16][32];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.x * 32 + y, col = blockIdx.y * 32 + x;
  float sum[2][2] = {};
  for (int start = 0; start < k; start += 16) {
    for (int i = 0; i < 32; i += 16) {
      as[y + i][x] = row + i < m && start + x < k ? a[(row + i) * k + start + x] : 0;
      bs[y][x + i] = start + y < k && col + i < n ? b[(start + y) * n + col + i] : 0;
    }
    __syncthreads();
    for (int p = 0; p < 16; ++p)
      for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 2; ++j) sum[i][j] += as[y + 16 * i][p] * bs[p][x + 16 * j];
    __syncthreads();
  }
  for (int i = 0; i < 2; ++i)
    for (int j = 0; j < 2; ++j)
      if (row + 16 * i < m && col + 16 * j < n) c[(row + 16 * i) * n + col + 16 * j] = sum[i][j];
  // END SOLUTION
}
