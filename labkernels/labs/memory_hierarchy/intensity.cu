// A copy with `fmas` multiply-adds on each element on the way. The bytes never change.
__global__ void intensity(float4* out, const float4* in, int quads, int fmas, float keep) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= quads) return;
  float4 v = in[i];
  float gain = 1 - keep;
#pragma unroll 32
  for (int s = 0; s < fmas; ++s)  // four chains that do not wait for each other
    v = make_float4(v.x * keep + gain, v.y * keep + gain, v.z * keep + gain, v.w * keep + gain);
  out[i] = v;
}
