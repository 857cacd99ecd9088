// Every thread adds its element to the total. atomicAdd makes the read, the addition and the
// write one step that no other thread can come between.
__global__ void sum_atomic(float* total, const float* in, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(total, in[i]);
}
