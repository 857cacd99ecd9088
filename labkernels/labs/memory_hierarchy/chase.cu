// A ring of nodes, 128 bytes apart, each holding the address of the next. One thread follows it.
// No load can start until the one before has come back, so cycles / steps is the latency of one.
using Address = unsigned long long;

__global__ void chase(int* out, long long* cycles, Address* ring, int nodes, int steps) {
  for (int i = threadIdx.x; i < nodes; i += blockDim.x) ring[16 * i] = (Address)&ring[16 * ((i + 1) % nodes)];
  __syncthreads();  // the ring is complete
  Address seen = ~0ull;  // one lap by all threads fills the caches with as much as they can hold
  for (int i = threadIdx.x; i < nodes; i += blockDim.x) seen &= __ldca(&ring[16 * i]);
  if (__syncthreads_or(seen == 1) || threadIdx.x != 0) return;  // `seen` is used only so that the lap is kept

  Address at = (Address)ring;
  long long start = clock64();
#pragma unroll 16
  for (int s = 0; s < steps; ++s) at = __ldca((Address*)at);
  *out = (at - (Address)ring) / 128;
  *cycles = clock64() - start;
}
