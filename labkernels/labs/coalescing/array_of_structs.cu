// One struct per particle: its fields lie side by side in memory.
template <int FIELDS> struct Particle { float field[FIELDS]; };

// Each thread adds up the first USED fields of its own particle.
template <int FIELDS, int USED>
__global__ void sum_array_of_structs(float* out, const Particle<FIELDS>* particles, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0;
  for (int f = 0; f < USED; ++f) sum += particles[i].field[f];
  out[i] = sum;
}
