// out[i] = a[i] + b[i], for i from 0 to n - 1. There is at least one thread for each element.
__global__ void add_vectors(float* out, const float* a, const float* b, int n) {
  // BEGIN SOLUTION
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a[i] + b[i];
  // END SOLUTION
}
