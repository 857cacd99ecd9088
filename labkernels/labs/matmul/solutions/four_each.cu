// C = A B, with four results to a thread and no shared memory. A is m x k, and B is k x n.
// A block is 16 x 16 threads, for the 32 x 32 tile of C at row 32 * blockIdx.x and column 32 * blockIdx.y.
__global__ void four_each(float* c, const float* a, const float* b, int m, int n, int k) {
  // BEGIN SOLUTION
  int row = blockIdx.x * 32 + threadIdx.y, col = blockIdx.y * 32 + threadIdx.x;
  float sum[2][2] = {};
  for (int p = 0; p < k; ++p) {
    float x[2], y[2];
    for (int i = 0; i < 2; ++i) x[i] = a[min(row + 16 * i, m - 1) * k + p], y[i] = b[p * n + min(col + 16 * i, n - 1)];
    for (int i = 0; i < 2; ++i)
      for (int j = 0; j < 2; ++j) sum[i][j] += x[i] * y[j];
  }
  for (int i = 0; i < 2; ++i)
    for (int j = 0; j < 2; ++j)
      if (row + 16 * i < m && col + 16 * j < n) c[(row + 16 * i) * n + col + 16 * j] = sum[i][j];
  // END SOLUTION
}
