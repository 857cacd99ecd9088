// out[r][c] = a[r][c] + a[c][r], for an n x n matrix, in at most 4,096 bytes of shared memory.
// A block is 32 x 32 threads, and there is one for each 32 x 32 tile.
__global__ void add_transposed(float* out, const float* a, int n) {
  // BEGIN SOLUTION
  __shared__ float tile[32][32];
  int top = blockIdx.y * 32, left = blockIdx.x * 32, x = threadIdx.x, y = threadIdx.y;
  if (left + y < n && top + x < n) tile[y][x ^ y] = a[(left + y) * n + top + x];
  __syncthreads();
  int i = (top + y) * n + left + x;
  if (top + y < n && left + x < n) out[i] = a[i] + tile[x][y ^ x];
  // END SOLUTION
}
