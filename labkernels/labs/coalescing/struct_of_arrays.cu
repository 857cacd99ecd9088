// One array per field: field f of all n particles lies in fields[f * n ...].
// Each thread adds up the first USED fields of its own particle.
template <int USED>
__global__ void sum_struct_of_arrays(float* out, const float* fields, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int f = 0; f < USED; ++f) sum += fields[(size_t)f * n + i];
  out[i] = sum;
}
