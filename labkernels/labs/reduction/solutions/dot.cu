// Add the sum of a[i] * b[i] to *total, which starts at zero, with at most one global atomic a block.
// A block has 256 threads, and there are fewer threads than elements.
__global__ void dot(float* total, const float* a, const float* b, int n) {
  // BEGIN SOLUTION
  __shared__ float by_warp[8];
  int t = threadIdx.x;
  float v = 0;
  for (int i = blockIdx.x * blockDim.x + t; i < n; i += gridDim.x * blockDim.x) v += a[i] * b[i];
  for (int half = 16; half > 0; half /= 2) v += __shfl_down_sync(0xffffffff, v, half);
  if (t % 32 == 0) by_warp[t / 32] = v;
  __syncthreads();
  if (t == 0) {
    for (int warp = 1; warp < 8; ++warp) v += by_warp[warp];
    atomicAdd(total, v);
  }
  // END SOLUTION
}
