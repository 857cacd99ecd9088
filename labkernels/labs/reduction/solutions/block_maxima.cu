// out[b] = the largest of block b's 256 elements. The last block may have fewer.
// A block has 256 threads. fmaxf(a, b) is the larger of two floats, and -INFINITY is below them all.
__global__ void block_maxima(float* out, const float* a, int n) {
  // BEGIN SOLUTION
  __shared__ float s[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  s[t] = i < n ? a[i] : -INFINITY;
  __syncthreads();
  for (int half = 128; half > 0; half /= 2) {
    if (t < half) s[t] = fmaxf(s[t], s[t + half]);
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = s[0];
  // END SOLUTION
}
