// C = A times the transpose of B: c[r][q] is the sum of a[r][p] * b[q][p]. A is m x k, and B is n x k.
// A block is 32 x 32 threads, for the tile of C at row 32 * blockIdx.x and column 32 * blockIdx.y.
__global__ void times_transposed(float* c, const float* a, const float* b, int m, int n, int k) {
  // BEGIN SOLUTION
  __shared__ float as[32][32], bs[32][33];
  int x = threadIdx.x, y = threadIdx.y, top = blockIdx.x * 32, left = blockIdx.y * 32;
  float sum = 0;
  for (int start = 0; start < k; start += 32) {
    as[y][x] = top + y < m && start + x < k ? a[(top + y) * k + start + x] : 0;
    bs[y][x] = left + y < n && start + x < k ? b[(left + y) * k + start + x] : 0;
    __syncthreads();
    for (int p = 0; p < 32; ++p) sum += as[y][p] * bs[x][p];
    __syncthreads();
  }
  if (top + y < m && left + x < n) c[(top + y) * n + left + x] = sum;
  // END SOLUTION
}
