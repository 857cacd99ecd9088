// The block walks along K, 32 at a time, with a tile of A and a tile of B in shared memory.
// Each value that it fetches is used by 32 threads.
__global__ void matmul_shared_tiles(float* c, const float* a, const float* b, int m, int n, int k) {
  __shared__ float as[32][32], bs[32][32];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.x * 32 + y, col = blockIdx.y * 32 + x;
  float sum = 0;
  for (int start = 0; start < k; start += 32) {
    as[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;  // zeros past the edges add nothing
    bs[y][x] = start + y < k && col < n ? b[(start + y) * n + col] : 0;
    __syncthreads();  // the tiles are complete
    for (int p = 0; p < 32; ++p) sum += as[y][p] * bs[p][x];
    __syncthreads();  // nobody reads them any more, so they may be overwritten
  }
  if (row < m && col < n) c[row * n + col] = sum;
}
