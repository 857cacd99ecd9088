// Each block adds its elements up as a tree, and stores one sum. At each level, an element that
// is still in play is added to by the thread of the same number.
__global__ void sum_divergent(float* sums, const float* in, int n) {
  extern __shared__ float s[];  // a float for each thread: the launch gives the size
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  s[t] = i < n ? in[i] : 0;
  __syncthreads();  // the tree reads what other threads stored

  for (int step = 1; step < blockDim.x; step *= 2) {
    if ((t & (2 * step - 1)) == 0) s[t] += s[t + step];  // t is a multiple of 2 * step
    __syncthreads();  // each level reads the level before
  }
  if (t == 0) sums[blockIdx.x] = s[0];
}
