// The same tree, but each level's additions are done by the first threads of the block,
// so that a warp is either busy or idle.
__global__ void sum_strided(float* sums, const float* in, int n) {
  extern __shared__ float s[];  // a float for each thread: the launch gives the size
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  s[t] = i < n ? in[i] : 0;
  __syncthreads();  // the tree reads what other threads stored

  for (int step = 1; step < blockDim.x; step *= 2) {
    int j = 2 * step * t;
    if (j < blockDim.x) s[j] += s[j + step];
    __syncthreads();  // each level reads the level before
  }
  if (t == 0) sums[blockIdx.x] = s[0];
}
