// The four kernels of the STREAM benchmark, two doubles to a thread. `pairs` is half the length.
enum Operation { COPY, SCALE, ADD, TRIAD };

template <Operation OP> __device__ double apply(double b, double c) {
  return OP == COPY ? b : OP == SCALE ? 2 * b : OP == ADD ? b + c : b + 2 * c;
}

template <Operation OP>
__global__ void stream(double2* a, const double2* b, const double2* c, int pairs) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= pairs) return;
  double2 x = b[i], y = OP >= ADD ? c[i] : x;
  a[i] = make_double2(apply<OP>(x.x, y.x), apply<OP>(x.y, y.y));
}
