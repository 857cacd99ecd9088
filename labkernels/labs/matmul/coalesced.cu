// The naive kernel with x and y swapped. The lanes of a warp now work along a row of C:
// they all want the same element of A, and neighbouring elements of B.
__global__ void matmul_coalesced(float* c, const float* a, const float* b, int m, int n, int k) {
  int row = blockIdx.x * 32 + threadIdx.y, col = blockIdx.y * 32 + threadIdx.x;
  if (row >= m || col >= n) return;
  float sum = 0;
  for (int p = 0; p < k; ++p) sum += a[row * k + p] * b[p * n + col];
  c[row * n + col] = sum;
}
