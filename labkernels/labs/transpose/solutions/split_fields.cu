// From an array of structs to a struct of arrays: out[f * n + i] = particles[i * 5 + f], for 5 fields.
// A block has 128 threads, and there is one for every 128 particles.
__global__ void split_fields(float* out, const float* particles, int n) {
  // BEGIN SOLUTION
  __shared__ float staged[128 * 5];
  int first = blockIdx.x * 128, t = threadIdx.x;
  for (int k = t; k < 128 * 5; k += 128)
    if (first * 5 + k < n * 5) staged[k] = particles[first * 5 + k];
  __syncthreads();
  // An odd stride visits all 32 banks before it comes back to one, so this needs no padding.
  if (first + t < n)
    for (int f = 0; f < 5; ++f) out[f * n + first + t] = staged[t * 5 + f];
  // END SOLUTION
}
