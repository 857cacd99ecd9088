// Far fewer threads, each of which first adds up many elements by itself, 16 bytes at a time.
// The tree is as before, but is now a small part of the work.

// Lane 0 ends with the sum of the warp's 32 values.
__device__ float warp_sum(float v) {
  for (int half = 16; half > 0; half /= 2) v += __shfl_down_sync(0xffffffff, v, half);
  return v;
}

__global__ void sum_vector_loads(float* sums, const float* in, int n) {
  __shared__ float by_warp[32];
  int t = threadIdx.x, first = blockIdx.x * blockDim.x + t;
  float v = first < n % 4 ? in[n - 1 - first] : 0;  // the elements that do not fill a float4
  for (int i = first; i < n / 4; i += gridDim.x * blockDim.x) {
    float4 four = reinterpret_cast<const float4*>(in)[i];
    v += (four.x + four.y) + (four.z + four.w);
  }

  v = warp_sum(v);
  if (t % 32 == 0) by_warp[t / 32] = v;
  __syncthreads();  // the first warp reads every warp's sum
  if (t < 32) {
    v = warp_sum(t < blockDim.x / 32 ? by_warp[t] : 0);
    if (t == 0) sums[blockIdx.x] = v;
  }
}
