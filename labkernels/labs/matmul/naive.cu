// One thread for each element of C = A B. A is M x K and B is K x N, both stored row by row.
// Here threadIdx.x picks the row, so the lanes of a warp work down a column of C.
__global__ void matmul_naive(float* c, const float* a, const float* b, int m, int n, int k) {
  int row = blockIdx.x * 32 + threadIdx.x, col = blockIdx.y * 32 + threadIdx.y;
  if (row >= m || col >= n) return;
  float sum = 0;
  for (int p = 0; p < k; ++p) sum += a[row * k + p] * b[p * n + col];
  c[row * n + col] = sum;
}
