// The folded tree, in registers. A shuffle reads a value straight from another lane of the warp,
// with no shared memory and no barrier.

// Lane 0 ends with the sum of the warp's 32 values.
__device__ float warp_sum(float v) {
  for (int half = 16; half > 0; half /= 2) v += __shfl_down_sync(0xffffffff, v, half);
  return v;
}

__global__ void sum_shuffles(float* sums, const float* in, int n) {
  __shared__ float by_warp[32];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  float v = i < n ? in[i] : 0;

  v = warp_sum(v);
  if (t % 32 == 0) by_warp[t / 32] = v;
  __syncthreads();  // the first warp reads every warp's sum
  if (t < 32) {
    v = warp_sum(t < blockDim.x / 32 ? by_warp[t] : 0);
    if (t == 0) sums[blockIdx.x] = v;
  }
}
