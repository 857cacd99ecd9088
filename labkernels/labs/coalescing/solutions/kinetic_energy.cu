// Each particle is four floats in a row: vx, vy, vz, mass. There is a thread for each particle.
// out[i] = mass * (vx * vx + vy * vy + vz * vz) / 2
__global__ void kinetic_energy(float* out, const float* particles, int n) {
  // BEGIN SOLUTION
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 p = reinterpret_cast<const float4*>(particles)[i];
  out[i] = p.w * (p.x * p.x + p.y * p.y + p.z * p.z) / 2;
  // END SOLUTION
}
