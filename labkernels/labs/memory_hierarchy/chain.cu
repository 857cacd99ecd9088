// One thread repeats one operation, each time on the last result. Nothing can overlap,
// so cycles / steps is the operation's latency.
enum Operation { ADD, MULTIPLY, FMA, DIVIDE, SQRT, SHARED_LOAD };

template <typename T, Operation OP>
__global__ void chain(T* out, long long* cycles, T x, T y, int steps) {
  __shared__ int next[64];  // byte offsets, so that following one takes no arithmetic
  for (int i = 0; i < 64; ++i) next[i] = (i + 1) % 64 * 4;
  int at = 0;

  long long start = clock64();
#pragma unroll 64
  for (int s = 0; s < steps; ++s) {
    if (OP == ADD) x = x + y;
    if (OP == MULTIPLY) x = x * y;
    if (OP == FMA) x = fma(x, y, y);
    if (OP == DIVIDE) x = x / y;
    if (OP == SQRT) x = sqrt(x);
    if (OP == SHARED_LOAD) at = *(int*)((char*)next + at);
  }
  *out = x + at;
  *cycles = clock64() - start;
}
