// out[i] = -a[i]. There is a thread for every four elements, and n need not be a multiple of four.
__global__ void negate(float* out, const float* a, int n) {
  // BEGIN SOLUTION
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (4 * i + 3 < n) {
    float4 v = reinterpret_cast<const float4*>(a)[i];
    reinterpret_cast<float4*>(out)[i] = make_float4(-v.x, -v.y, -v.z, -v.w);
  } else {
    for (int j = 4 * i; j < n; ++j) out[j] = -a[j];
  }
  // END SOLUTION
}
