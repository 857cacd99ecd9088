// out[p * n + i] = a[i] to the power p + 1, for p from 0 to count - 1. There is a thread for each i.
__global__ void powers(float* out, const float* a, int n, int count) {
  // BEGIN SOLUTION
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float x = a[i], power = x;
  for (int p = 0; p < count; ++p, power *= x) out[p * n + i] = power;
  // END SOLUTION
}
