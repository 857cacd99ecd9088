// The same tree, but each level's additions are done by the first threads of the block,
// so that a warp is either busy or idle.
template <int BLOCK>
__global__ void sum_strided(float* total, const float* in, int n) {
  __shared__ float s[BLOCK];
  int t = threadIdx.x, i = blockIdx.x * BLOCK + t;
  s[t] = i < n ? in[i] : 0;
  __syncthreads();  // the tree reads what other threads stored

  for (int step = 1; step < BLOCK; step *= 2) {
    int j = 2 * step * t;
    if (j < BLOCK) s[j] += s[j + step];
    __syncthreads();  // each level reads the level before
  }
  if (t == 0) atomicAdd(total, s[0]);
}
