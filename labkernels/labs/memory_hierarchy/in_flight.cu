// A copy in which each thread starts LOADS loads before it waits for the first. The grid is fixed,
// so the launch decides how many warps each multiprocessor has.
template <int LOADS>
__global__ void copy_in_flight(float* out, const float* in, int n) {
  int threads = gridDim.x * blockDim.x;
#pragma unroll 1
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += LOADS * threads) {
    float held[LOADS];
    for (int k = 0; k < LOADS; ++k) held[k] = i + k * threads < n ? in[i + k * threads] : 0;
    for (int k = 0; k < LOADS; ++k)
      if (i + k * threads < n) out[i + k * threads] = held[k];
  }
}
