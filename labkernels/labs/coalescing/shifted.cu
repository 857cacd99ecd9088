// A copy whose reads, or whose writes, start a few elements into the array.
// Neighbouring lanes still touch neighbouring elements.
__global__ void copy_shifted(float* out, const float* in, int n, int read_offset, int write_offset) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i + write_offset] = in[i + read_offset];
}
