// Each block adds its elements up as a tree, and makes one atomic. At each level, an element that
// is still in play is added to by the thread of the same number.
template <int BLOCK>
__global__ void sum_divergent(float* total, const float* in, int n) {
  __shared__ float s[BLOCK];
  int t = threadIdx.x, i = blockIdx.x * BLOCK + t;
  s[t] = i < n ? in[i] : 0;
  __syncthreads();  // the tree reads what other threads stored

  for (int step = 1; step < BLOCK; step *= 2) {
    if (t % (2 * step) == 0) s[t] += s[t + step];
    __syncthreads();  // each level reads the level before
  }
  if (t == 0) atomicAdd(total, s[0]);
}
