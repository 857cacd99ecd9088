// The fastest sum here. Each block leaves one partial sum in out[blockIdx.x]; a second launch of
// one block adds those up. There are no atomics, so the result is the same on every run.
// Each thread has LOADS 16-byte loads in flight, and four running totals that do not wait for each other.
#include <cuda_fp16.h>

template <typename T> struct alignas(16) Pack { T at[16 / sizeof(T)]; };

template <typename Total> __device__ Total warp_sum(Total v) {
  for (int lanes = 16; lanes > 0; lanes /= 2) v += __shfl_down_sync(0xffffffff, v, lanes);
  return v;
}

template <typename Out, typename T, typename Total, int THREADS, int LOADS>
__global__ void __launch_bounds__(THREADS) sum_fastest(Out* __restrict__ out, const T* __restrict__ in, size_t n) {
  constexpr int N = 16 / sizeof(T);
  // A view may start anywhere: the elements before the first 16-byte boundary, and after the last, go singly.
  size_t head = min(-(size_t)in % 16 / sizeof(T), n), packs = (n - head) / N, tail = head + packs * N;
  const Pack<T>* body = (const Pack<T>*)(in + head);
  Total totals[4] = {};
  if (blockIdx.x == 0 && threadIdx.x < head) totals[0] += (Total)in[threadIdx.x];
  if (blockIdx.x == 0 && tail + threadIdx.x < n) totals[0] += (Total)in[tail + threadIdx.x];

  for (size_t i = (size_t)blockIdx.x * THREADS * LOADS + threadIdx.x; i < packs; i += (size_t)gridDim.x * THREADS * LOADS) {
    Pack<T> loaded[LOADS] = {};
#pragma unroll
    for (int k = 0; k < LOADS; ++k)
      if (i + k * THREADS < packs) loaded[k] = body[i + k * THREADS];
#pragma unroll
    for (int k = 0; k < LOADS; ++k)
#pragma unroll
      for (int j = 0; j < N; ++j) totals[j % 4] += (Total)loaded[k].at[j];
  }
  Total total = (totals[0] + totals[1]) + (totals[2] + totals[3]);

  __shared__ Total by_warp[THREADS / 32];
  total = warp_sum(total);
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = total;
  __syncthreads();  // the first warp is about to read every warp's total
  if (threadIdx.x < 32) {
    total = warp_sum(threadIdx.x < THREADS / 32 ? by_warp[threadIdx.x] : Total(0));
    if (threadIdx.x == 0) out[blockIdx.x] = (Out)total;
  }
}
