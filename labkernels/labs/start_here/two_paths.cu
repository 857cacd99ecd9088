// Half of the threads take one path and half the other, whatever `group` is.
// It decides only which threads: runs of `group` neighbours go the same way.
__global__ void two_paths(unsigned* out, const unsigned* in, int n, int group, int steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned v = in[i];
  if (i / group % 2 == 0) {
    for (int s = 0; s < steps; ++s) v = v * (2 * v + 1) + 1;
  } else {
    for (int s = 0; s < steps; ++s) v = v * (4 * v + 3) + 7;
  }
  out[i] = v;
}
