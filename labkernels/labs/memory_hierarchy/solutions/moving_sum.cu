// out[i] = a[i] + a[i + 1] + ... + a[i + 15]. `a` has n + 15 elements.
// A block has 128 threads, and there is a thread for each output.
__global__ void moving_sum(float* out, const float* a, int n) {
  // BEGIN SOLUTION
  __shared__ float window[128 + 15];
  int t = threadIdx.x, first = blockIdx.x * 128;
  for (int k = t; k < 128 + 15; k += 128)
    if (first + k < n + 15) window[k] = a[first + k];
  __syncthreads();
  if (first + t >= n) return;
  float sum = 0;
  for (int k = 0; k < 16; ++k) sum += window[t + k];
  out[first + t] = sum;
  // END SOLUTION
}
