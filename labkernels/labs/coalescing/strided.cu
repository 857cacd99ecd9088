// Thread i reads element i * stride. Every thread does the same work whatever the stride:
// one load and one store. Only the addresses change.
template <typename T>
__global__ void copy_strided(T* out, const T* in, int n, int stride) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[(size_t)i * stride];
}
