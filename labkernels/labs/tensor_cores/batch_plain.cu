// Many small products, with one thread for each element of each result, and no tensor cores.
#include <cuda_fp16.h>

template <int SIDE>
__global__ void batch_plain(half* c, const half* a, const half* b, int batch) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, matrix = i / (SIDE * SIDE);
  if (matrix >= batch) return;
  float sum = 0;
  for (int p = 0; p < SIDE; ++p) sum += (float)a[i / SIDE * SIDE + p] * (float)b[(matrix * SIDE + p) * SIDE + i % SIDE];
  c[i] = sum;
}
