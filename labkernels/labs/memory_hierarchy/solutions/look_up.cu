// out[i] = table[index[i]], for a table of 256 floats and indices in no order.
// A block has 256 threads, and there are fewer threads than elements.
__global__ void look_up(float* out, const int* index, const float* table, int n) {
  // BEGIN SOLUTION
  __shared__ float near[256];
  near[threadIdx.x] = table[threadIdx.x];
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) out[i] = near[index[i]];
  // END SOLUTION
}
