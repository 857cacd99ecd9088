// out[row] = the sum of that row, with no shared memory and no atomics.
// A block has 128 threads, and there is a warp for each row.
__global__ void row_sums(float* out, const float* a, int rows, int cols) {
  // BEGIN SOLUTION
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;  // whole warps leave, so the shuffles below still have all their lanes
  float v = 0;
  for (int col = lane; col < cols; col += 32) v += a[row * cols + col];
  for (int half = 16; half > 0; half /= 2) v += __shfl_down_sync(0xffffffff, v, half);
  if (lane == 0) out[row] = v;
  // END SOLUTION
}
