// A different tree: fold the upper half onto the lower, again and again. The busy threads are
// neighbours, and so are the words that they touch.
template <int BLOCK>
__global__ void sum_folded(float* total, const float* in, int n) {
  __shared__ float s[BLOCK];
  int t = threadIdx.x, i = blockIdx.x * BLOCK + t;
  s[t] = i < n ? in[i] : 0;
  __syncthreads();  // the tree reads what other threads stored

  for (int half = BLOCK / 2; half > 0; half /= 2) {
    if (t < half) s[t] += s[t + half];
    __syncthreads();  // each level reads the level before
  }
  if (t == 0) atomicAdd(total, s[0]);
}
