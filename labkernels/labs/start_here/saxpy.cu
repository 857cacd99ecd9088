// SAXPY: y = a * x + y. Every thread runs this same function, and works out which element is its own.
__global__ void saxpy(float* y, const float* x, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];  // the last block may have more threads than there are elements left
}
