// out[i] = a[i] * a[i]. The launch is always 4 blocks of 128 threads, however large n is.
__global__ void square_all(float* out, const float* a, int n) {
  // BEGIN SOLUTION
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) out[i] = a[i] * a[i];
  // END SOLUTION
}
