// One block for each multiprocessor repeats a triad on arrays of its own. If they fit in a cache,
// every lap after the first reads from there.
__global__ void cache_triad(float4* a, const float4* b, const float4* c, int each, int laps) {
  int first = blockIdx.x * each;
  for (int lap = 0; lap < laps; ++lap) {
    for (int i = first + threadIdx.x; i < first + each; i += blockDim.x) {
      float4 x = b[i], y = c[i];
      a[i] = make_float4(x.x + 2 * y.x, x.y + 2 * y.y, x.z + 2 * y.z, x.w + 2 * y.w);
    }
    __syncthreads();  // keeps the warps on one lap, and the compiler from folding the laps into one
  }
}
