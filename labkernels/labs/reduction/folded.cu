// A different tree: fold the upper half onto the lower, again and again. The busy threads are
// neighbours, and so are the words that they touch.
__global__ void sum_folded(float* sums, const float* in, int n) {
  extern __shared__ float s[];  // a float for each thread: the launch gives the size
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  s[t] = i < n ? in[i] : 0;
  __syncthreads();  // the tree reads what other threads stored

  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (t < half) s[t] += s[t + half];
    __syncthreads();  // each level reads the level before
  }
  if (t == 0) sums[blockIdx.x] = s[0];
}
