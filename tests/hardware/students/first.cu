// case saxpy_grid_stride: 3, 96, 0, (f(1000), f(1000), 2.5, 1000)
__global__ void k(float* y, float* x, float a, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = a * x[i] + y[i];
}
// case rgb_to_grey: (3, 4), (16, 10), 0, (z(45 * 37, "u1"), i(45 * 37 * 3, 256, "u1"), 45, 37)
__global__ void k(unsigned char* grey, const uchar3* rgb, int w, int h) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= w || y >= h) return;
  uchar3 p = rgb[y * w + x];
  grey[y * w + x] = (77 * p.x + 150 * p.y + 29 * p.z) >> 8;
}
// case box_blur: (3, 3), (16, 16), 0, (z(1600, "u1"), i(1600, 256, "u1"), 40, 40)
__global__ void k(unsigned char* out, const unsigned char* in, int w, int h) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y, sum = 0, count = 0;
  if (x < w && y < h) {
    for (int dy = -1; dy <= 1; dy++)
      for (int dx = -1; dx <= 1; dx++)
        if (x + dx >= 0 && x + dx < w && y + dy >= 0 && y + dy < h) sum += in[(y + dy) * w + x + dx], count++;
    out[y * w + x] = sum / count;
  }
}
// case matmul_naive: (3, 3), (16, 16), 0, (z(35 * 41), f(35 * 27), f(27 * 41), 35, 41, 27)
__global__ void k(float* c, float* a, float* b, int m, int n, int p) {
  int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < m && col < n) {
    float sum = 0;
    for (int i = 0; i < p; i++) sum += a[row * p + i] * b[i * n + col];
    c[row * n + col] = sum;
  }
}
// case matmul_tiled_guarded: (2, 2), (32, 32), 0, (z(2500), f(2500), f(2500), 50)
__global__ void k(float* c, const float* a, const float* b, int n) {
  __shared__ float as[32][32], bs[32][32];
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 32 + ty, col = blockIdx.x * 32 + tx;
  float sum = 0;
  for (int t = 0; t < (n + 31) / 32; t++) {
    as[ty][tx] = row < n && t * 32 + tx < n ? a[row * n + t * 32 + tx] : 0;
    bs[ty][tx] = col < n && t * 32 + ty < n ? b[(t * 32 + ty) * n + col] : 0;
    __syncthreads();
    for (int i = 0; i < 32; i++) sum += as[ty][i] * bs[i][tx];
    __syncthreads();
  }
  if (row < n && col < n) c[row * n + col] = sum;
}
// case matmul_register_tiles: (1, 1), 256, 0, (z(4096), f(4096), f(4096), 64)
__global__ void k(float* c, const float* a, const float* b, int n) {
  __shared__ float as[64][8], bs[8][64];
  int tr = threadIdx.x / 16 * 4, tc = threadIdx.x % 16 * 4;
  float acc[4][4] = {};
  for (int t = 0; t < n; t += 8) {
    for (int i = threadIdx.x; i < 512; i += 256) as[i / 8][i % 8] = a[i / 8 * n + t + i % 8], bs[i / 64][i % 64] = b[(t + i / 64) * n + i % 64];
    __syncthreads();
    for (int p = 0; p < 8; p++)
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) acc[i][j] += as[tr + i][p] * bs[p][tc + j];
    __syncthreads();
  }
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) c[(tr + i) * n + tc + j] = acc[i][j];
}
// case matmul_double_padded: (2, 2), (16, 16), 0, (z(1024, "f8"), f(1024, "f8"), f(1024, "f8"), 32)
__global__ void k(double* c, const double* a, const double* b, int n) {
  __shared__ double as[16][17], bs[16][17];
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
  double sum = 0;
  for (int t = 0; t < n; t += 16) {
    as[ty][tx] = a[row * n + t + tx], bs[ty][tx] = b[(t + ty) * n + col];
    __syncthreads();
    for (int i = 0; i < 16; i++) sum += as[ty][i] * bs[i][tx];
    __syncthreads();
  }
  c[row * n + col] = sum;
}
// case stencil_1d: 4, 128, 0, (z(512, "i4"), i(518), 512)
__global__ void k(int* out, const int* in, int n) {
  __shared__ int s[128 + 6];
  int g = blockIdx.x * blockDim.x + threadIdx.x + 3, l = threadIdx.x + 3;
  s[l] = in[g];
  if (threadIdx.x < 3) s[l - 3] = in[g - 3], s[l + 128] = in[g + 128];
  __syncthreads();
  int sum = 0;
  for (int d = -3; d <= 3; d++) sum += s[l + d];
  out[g - 3] = sum;
}
// case convolve_2d: (3, 3), (16, 16), 0, (z(1600), f(1600), 40)
__constant__ float MASK[3][3] = {{1, 2, 1}, {0, 0.5f, 0}, {-1, -2, -1}};
__global__ void k(float* out, const float* in, int n) {
  __shared__ float s[16][16];
  int x = blockIdx.x * 14 + threadIdx.x - 1, y = blockIdx.y * 14 + threadIdx.y - 1;
  s[threadIdx.y][threadIdx.x] = x >= 0 && x < n && y >= 0 && y < n ? in[y * n + x] : 0;
  __syncthreads();
  if (threadIdx.x >= 1 && threadIdx.x < 15 && threadIdx.y >= 1 && threadIdx.y < 15 && x < n && y < n) {
    float sum = 0;
    for (int i = 0; i < 3; i++)
      for (int j = 0; j < 3; j++) sum += MASK[i][j] * s[threadIdx.y + i - 1][threadIdx.x + j - 1];
    out[y * n + x] = sum;
  }
}
// case heat_3d: (2, 3, 3), (8, 4, 4), 0, (z(12 ** 3), f(12 ** 3), 12)
__global__ void k(float* out, const float* u, int n) {
  int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 4 + threadIdx.y, z = blockIdx.z * 4 + threadIdx.z;
  if (x < 1 || y < 1 || z < 1 || x >= n - 1 || y >= n - 1 || z >= n - 1) return;
  int i = (z * n + y) * n + x;
  out[i] = u[i] + 0.1f * (u[i - 1] + u[i + 1] + u[i - n] + u[i + n] + u[i - n * n] + u[i + n * n] - 6 * u[i]);
}
// case reduce_modulo: 4, 256, 0, (z(4), f(1000), 1000)
__global__ void k(float* out, const float* in, int n) {
  __shared__ float s[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t;
  s[t] = i < n ? in[i] : 0;
  __syncthreads();
  for (int d = 1; d < blockDim.x; d *= 2) {
    if (t % (2 * d) == 0) s[t] += s[t + d];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = s[0];
}
// case reduce_unrolled: 2, 256, 0, (z(2), f(1024))
__global__ void k(float* out, const float* in) {
  __shared__ float s[256];
  int t = threadIdx.x, i = blockIdx.x * 512 + t;
  s[t] = in[i] + in[i + 256];
  __syncthreads();
  for (int d = 128; d > 0; d >>= 1) {
    if (t < d) s[t] += s[t + d];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = s[0];
}
// case dot_two_level: 3, 128, 0, (z(1), f(2000), f(2000), 2000)
__device__ float warp_sum(float v) {
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  return v;
}
__global__ void k(float* out, const float* a, const float* b, int n) {
  __shared__ float partial[32];
  float v = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) v += a[i] * b[i];
  v = warp_sum(v);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;
  __syncthreads();
  v = threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0;
  if (threadIdx.x < 32) v = warp_sum(v);
  if (threadIdx.x == 0) atomicAdd(out, v);
}
// case argmax: 2, 128, 1024, (z(2, "i4"), f(256))
__global__ void k(int* out, const float* in) {
  extern __shared__ float best[];
  int* where = (int*)&best[blockDim.x];
  int t = threadIdx.x;
  best[t] = in[blockIdx.x * blockDim.x + t], where[t] = t;
  __syncthreads();
  for (int d = blockDim.x / 2; d > 0; d /= 2) {
    if (t < d && best[t + d] > best[t]) best[t] = best[t + d], where[t] = where[t + d];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = where[0];
}
// case last_block_sum: 6, 64, 0, (z(1, "i4"), z(6, "i4"), i(384))
__device__ unsigned finished = 0;
__global__ void k(int* out, volatile int* partial, const int* in) {
  __shared__ int total;
  __shared__ bool last;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, in[blockIdx.x * 64 + threadIdx.x]);
  __syncthreads();
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = total;
    __threadfence();
    last = atomicInc(&finished, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (last && threadIdx.x < gridDim.x) atomicAdd(out, partial[threadIdx.x]);
  if (last && threadIdx.x == 0) finished = 0;
}
// case scan_hillis_steele: 2, 128, 0, (z(256, "i4"), i(256))
__global__ void k(int* out, const int* in) {
  __shared__ int s[2][128];
  int t = threadIdx.x, now = 0;
  s[0][t] = in[blockIdx.x * 128 + t];
  __syncthreads();
  for (int d = 1; d < 128; d *= 2) {
    s[1 - now][t] = t >= d ? s[now][t] + s[now][t - d] : s[now][t];
    now = 1 - now;
    __syncthreads();
  }
  out[blockIdx.x * 128 + t] = s[now][t];
}
// case scan_blelloch: 1, 128, 1024, (z(256), f(256), 256)
__global__ void k(float* out, const float* in, int n) {
  extern __shared__ float s[];
  int t = threadIdx.x, offset = 1;
  s[2 * t] = in[2 * t], s[2 * t + 1] = in[2 * t + 1];
  for (int d = n >> 1; d > 0; d >>= 1, offset *= 2) {
    __syncthreads();
    if (t < d) s[offset * (2 * t + 2) - 1] += s[offset * (2 * t + 1) - 1];
  }
  if (t == 0) s[n - 1] = 0;
  for (int d = 1; d < n; d *= 2) {
    offset >>= 1;
    __syncthreads();
    if (t < d) {
      int a = offset * (2 * t + 1) - 1, b = offset * (2 * t + 2) - 1;
      float left = s[a];
      s[a] = s[b], s[b] += left;
    }
  }
  __syncthreads();
  out[2 * t] = s[2 * t], out[2 * t + 1] = s[2 * t + 1];
}
// case bitonic_sort: 2, 128, 0, (i(256, 1000),)
__global__ void k(int* data) {
  __shared__ int s[128];
  int t = threadIdx.x;
  s[t] = data[blockIdx.x * 128 + t];
  __syncthreads();
  for (int size = 2; size <= blockDim.x; size *= 2)
    for (int j = size / 2; j > 0; j /= 2) {
      int p = t ^ j;
      if (p > t && (s[t] > s[p]) == ((t & size) == 0)) {
        int held = s[t];
        s[t] = s[p], s[p] = held;
      }
      __syncthreads();
    }
  data[blockIdx.x * 128 + t] = s[t];
}
// case odd_even_sort: 1, 32, 0, (f(64), 64)
__global__ void k(float* data, int n) {
  __shared__ float s[64];
  int t = threadIdx.x;
  s[t] = data[t], s[t + 32] = data[t + 32];
  __syncthreads();
  for (int phase = 0; phase < n; phase++) {
    int i = 2 * t + phase % 2;
    if (i + 1 < n && s[i] > s[i + 1]) {
      float held = s[i];
      s[i] = s[i + 1], s[i + 1] = held;
    }
    __syncthreads();
  }
  data[t] = s[t], data[t + 32] = s[t + 32];
}
// case nbody: 2, 64, 0, (z(384), f(512), 128)
__global__ void k(float3* force, const float4* bodies, int n) {
  __shared__ float4 tile[64];
  int i = blockIdx.x * 64 + threadIdx.x;
  float4 me = bodies[i];
  float3 a = {0, 0, 0};
  for (int t = 0; t < n; t += 64) {
    tile[threadIdx.x] = bodies[t + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < 64; j++) {
      float dx = tile[j].x - me.x, dy = tile[j].y - me.y, dz = tile[j].z - me.z;
      float r = rsqrtf(dx * dx + dy * dy + dz * dz + 0.5f), s = tile[j].w * r * r * r;
      a.x += dx * s, a.y += dy * s, a.z += dz * s;
    }
    __syncthreads();
  }
  force[i] = a;
}
// case matvec_shared: 2, 64, 0, (z(100), f(100 * 70), f(70), 100, 70)
__global__ void k(float* y, const float* a, const float* x, int rows, int cols) {
  __shared__ float xs[128];
  for (int j = threadIdx.x; j < cols; j += blockDim.x) xs[j] = x[j];
  __syncthreads();
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int j = 0; j < cols; j++) sum += a[row * cols + j] * xs[j];
  y[row] = sum;
}
// case nearest_centre: 3, 100, 0, (z(300, "i4"), f(600), f(20), 10)
struct Point { float x, y; };
__global__ void k(int* label, const Point* points, const Point* centres, int count) {
  __shared__ Point c[16];
  if (threadIdx.x < count) c[threadIdx.x] = centres[threadIdx.x];
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x, best = 0;
  float nearest = 1e30f;
  for (int j = 0; j < count; j++) {
    float d = hypotf(points[i].x - c[j].x, points[i].y - c[j].y);
    if (d < nearest) nearest = d, best = j;
  }
  label[i] = best;
}
// case softmax_rows: 5, 64, 0, (z(750), f(750, low=-5, high=5), 150)
__global__ void k(float* out, const float* in, int n) {
  __shared__ float s[64];
  in += blockIdx.x * n, out += blockIdx.x * n;
  int t = threadIdx.x;
  float top = -1e30f, sum = 0;
  for (int i = t; i < n; i += 64) top = fmaxf(top, in[i]);
  s[t] = top;
  __syncthreads();
  for (int d = 32; d; d /= 2) { if (t < d) s[t] = fmaxf(s[t], s[t + d]); __syncthreads(); }
  top = s[0];
  __syncthreads();
  for (int i = t; i < n; i += 64) sum += expf(in[i] - top);
  s[t] = sum;
  __syncthreads();
  for (int d = 32; d; d /= 2) { if (t < d) s[t] += s[t + d]; __syncthreads(); }
  for (int i = t; i < n; i += 64) out[i] = expf(in[i] - top) / s[0];
}
// case spmv_csr: 2, 64, 0, (z(100), np.cumsum(i(101, 9), dtype="i4"), i(900), f(900), f(100), 100)
__global__ void k(float* y, const int* start, const int* column, const float* value, const float* x, int n) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < n) {
    float sum = 0;
    for (int j = start[row]; j < start[row + 1]; j++) sum += value[j] * x[column[j]];
    y[row] = sum;
  }
}
// case binary_search: 2, 128, 0, (z(256, "i4"), np.sort(f(777)), f(256), 777)
__global__ void k(int* out, const float* sorted, const float* keys, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < keys[i]) low = middle + 1; else high = middle;
  }
  out[i] = low;
}
// case mandelbrot: (3, 3), (16, 16), 0, (z(1600, "i2"), 40)
__global__ void k(short* out, int n) {
  int px = blockIdx.x * 16 + threadIdx.x, py = blockIdx.y * 16 + threadIdx.y, it = 0;
  if (px >= n || py >= n) return;
  double cx = px * 3.0 / n - 2, cy = py * 2.0 / n - 1, x = 0, y = 0;
  while (x * x + y * y < 4 && it < 30) { double t = x * x - y * y + cx; y = 2 * x * y + cy; x = t; it++; }
  out[py * n + px] = it;
}
// case game_of_life: (2, 2), (16, 16), 0, (z(1024, "?"), i(1024, 2, "?"), 32)
__global__ void k(bool* next, const bool* now, int n) {
  __shared__ bool s[18][18];
  for (int i = threadIdx.y * 16 + threadIdx.x; i < 18 * 18; i += 256)
    s[i / 18][i % 18] = now[(blockIdx.y * 16 + i / 18 + n - 1) % n * n + (blockIdx.x * 16 + i % 18 + n - 1) % n];
  __syncthreads();
  int x = threadIdx.x + 1, y = threadIdx.y + 1, alive = -s[y][x];
  for (int dy = -1; dy <= 1; dy++) for (int dx = -1; dx <= 1; dx++) alive += s[y + dy][x + dx];
  next[(blockIdx.y * 16 + y - 1) * n + blockIdx.x * 16 + x - 1] = alive == 3 || (alive == 2 && s[y][x]);
}
// case histogram_letters: 3, 64, 0, (z(26, "u4"), i(999, 128, "i1"), 999)
__global__ void k(unsigned* bins, const char* text, int n) {
  __shared__ unsigned local[26];
  if (threadIdx.x < 26) local[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
    if (text[i] >= 'a' && text[i] <= 'z') atomicAdd(&local[text[i] - 'a'], 1);
  __syncthreads();
  if (threadIdx.x < 26) atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}
// case compact_by_ballot: 1, 128, 0, (z(128), z(1, "i4"), f(128))
__global__ void k(float* out, int* count, const float* in) {
  __shared__ int totals[4];
  float v = in[threadIdx.x];
  unsigned votes = __ballot_sync(~0u, v > 0), lane = threadIdx.x & 31;
  if (lane == 0) totals[threadIdx.x / 32] = __popc(votes);
  int all = __syncthreads_count(v > 0), before = 0;
  for (int w = 0; w < threadIdx.x / 32; w++) before += totals[w];
  if (v > 0) out[before + __popc(votes & ((1u << lane) - 1))] = v;
  if (threadIdx.x == 0) *count = all;
}
// case monte_carlo_pi: 4, 64, 0, (z(1, "u8"), 12345, 20)
__global__ void k(unsigned long long* hits, unsigned long long seed, int darts) {
  unsigned long long state = seed + blockIdx.x * blockDim.x + threadIdx.x;
  auto next = [&] { state = state * 6364136223846793005ull + 1442695040888963407ull; return (state >> 40) / 16777216.0f; };
  int mine = 0;
  for (int i = 0; i < darts; i++) { float x = next(), y = next(); mine += x * x + y * y < 1; }
  atomicAdd(hits, (unsigned long long)mine);
}
// case median_in_local_array: 2, 64, 0, (z(128), f(136), 9)
__global__ void k(float* out, const float* in, int width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float window[15];
  for (int j = 0; j < width; j++) {
    float v = in[i + j];
    int p = j;
    while (p > 0 && window[p - 1] > v) window[p] = window[p - 1], p--;
    window[p] = v;
  }
  out[i] = window[width / 2];
}
// case recursion_and_switch: 1, 50, 0, (z(50, "i8"), i(50, 10))
__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
__device__ __noinline__ long long gcd(long long a, long long b) { while (b) { long long t = a % b; a = b, b = t; } return a; }
__global__ void k(long long* out, const int* in) {
  int v = in[threadIdx.x];
  switch (threadIdx.x % 6) {
    case 0: out[threadIdx.x] = fib(v); break;
    case 1: out[threadIdx.x] = gcd(v * 1234567890ll, 360); break;
    case 2: v *= 3;
    case 3: out[threadIdx.x] = -v / 2; break;
    case 4: return;
    default: out[threadIdx.x] = (v - 5) % 3;
  }
}
// case struct_by_value: 2, 48, 0, (z(192), f(192), (0.5, -2, 3, 0.25, 7), 1)
struct Poly { float c[5]; };
struct Complex {
  float re, im;
  __device__ Complex operator*(Complex o) const { return {re * o.re - im * o.im, re * o.im + im * o.re}; }
};
__device__ __noinline__ Complex step(Complex acc, Complex z, float c) { acc = acc * z; acc.re += c; return acc; }
__global__ void k(Complex* out, const Complex* in, Poly p, int first) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  Complex acc{0, 0};
  for (int j = first + i % 2; j < 5; j++) acc = step(acc, in[i], p.c[j]);
  out[i] = acc;
}
// case generic_pointer: 1, 64, 0, (z(64), f(64))
__device__ __noinline__ float twice(const float* p) { return 2 * *p; }
__global__ void k(float* out, const float* in) {
  __shared__ float s[64];
  s[threadIdx.x] = in[threadIdx.x] + 1;
  __syncthreads();
  out[threadIdx.x] = twice(threadIdx.x % 3 ? in + threadIdx.x : s + 63 - threadIdx.x);
}
// case float_max_by_cas: 2, 64, 0, (z(1), f(128))
__global__ void k(float* top, const float* in) {
  float v = in[blockIdx.x * blockDim.x + threadIdx.x];
  int old = *(int*)top, assumed;
  do {
    assumed = old;
    old = atomicCAS((int*)top, assumed, __float_as_int(fmaxf(v, __int_as_float(assumed))));
  } while (old != assumed);
}
// case cooperative_tiles: 2, 64, 0, (z(128, "i4"), z(8, "i4"), i(128))
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;
__global__ void k(int* scan, int* sums, const int* in) {
  auto block = cg::this_thread_block();
  auto tile = cg::tiled_partition<16>(block);
  int i = blockIdx.x * block.size() + block.thread_rank(), v = in[i];
  scan[i] = cg::inclusive_scan(tile, v) + tile.shfl(v, 3) + tile.any(v > 95);
  int sum = cg::reduce(tile, v, cg::plus<int>());
  tile.sync();
  block.sync();
  if (tile.thread_rank() == 0) sums[i / 16] = sum;
}
// case async_pipeline: 1, 64, 0, (z(64), f(1024), 4)
#include <cuda_pipeline.h>
__global__ void k(float* out, const float4* in, int stages) {
  __shared__ float4 s[2][64];
  float sum = 0;
  __pipeline_memcpy_async(&s[0][threadIdx.x], &in[threadIdx.x], 16);
  __pipeline_commit();
  for (int t = 0; t < stages; t++) {
    if (t + 1 < stages) __pipeline_memcpy_async(&s[(t + 1) % 2][threadIdx.x], &in[(t + 1) * 64 + threadIdx.x], 16);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    float4 v = s[t % 2][63 - threadIdx.x];
    sum += v.x + v.y * v.z - v.w;
    __syncthreads();
  }
  out[threadIdx.x] = sum;
}
// case float_library: 1, 96, 0, (z(96 * 32), f(96, low=-30, high=30), f(96, low=0.01, high=0.99))
__global__ void k(float* out, const float* a, const float* b) {
  float x = a[threadIdx.x], y = b[threadIdx.x];
  float r[] = {sinf(x), cosf(x * 1e5f), tanf(x), expf(x), logf(y), powf(y, x), sqrtf(y), erff(x / 9), tanhf(x / 9),
               atan2f(x, y), asinf(y), acosf(y), cbrtf(x), fmodf(x, y), floorf(x), roundf(x), log1pf(y), expm1f(y),
               sinhf(y), lgammaf(y * 9), exp2f(x), log10f(y), __expf(y), __logf(y), __sinf(y), __fdividef(x, y),
               copysignf(y, x), ldexpf(x, 3), remainderf(x, y), normcdff(y), __saturatef(x), sinpif(x)};
  for (int j = 0; j < 32; j++) out[j * 96 + threadIdx.x] = r[j];
}
// case double_library: 1, 64, 0, (z(64 * 20, "f8"), f(64, "f8", -30, 30), f(64, "f8", 0.01, 0.99))
__global__ void k(double* out, const double* a, const double* b) {
  double x = a[threadIdx.x], y = b[threadIdx.x];
  double r[] = {sin(x), cos(x * 1e12), tan(x), exp(x), log(y), pow(y, x), sqrt(y), erf(x / 9), tanh(x / 9), atan2(x, y),
                asin(y), cbrt(x), fmod(x, y), rint(x), rsqrt(y), tgamma(y * 9), hypot(x, y), log2(y), erfc(y), x / y};
  for (int j = 0; j < 20; j++) out[j * 64 + threadIdx.x] = r[j];
}
// case integer_intrinsics: 1, 64, 0, (z(64 * 26, "u8"), bits(64, "u8"), bits(64, "u8"))
__global__ void k(unsigned long long* out, const unsigned long long* a, const unsigned long long* b) {
  unsigned long long p = a[threadIdx.x], q = b[threadIdx.x] >> threadIdx.x;
  unsigned x = p, y = q;
  long long r[] = {__popcll(p), __clz(y), __clzll(q), __ffs(x), __brev(x), (long long)__brevll(p), __mulhi(x, y), __umulhi(x, y),
                   (long long)__umul64hi(p, q), __mul64hi(p, -q), __mul24(x, y), __byte_perm(x, y, x), __funnelshift_l(x, y, x),
                   __funnelshift_rc(x, y, x % 40), __sad(x, y, 7), __dp4a((int)x, (int)y, 1), (int)x / 7, (int)x % -9, (long long)(p / (q | 1)),
                   (long long)p % 1000003, (short)x * (signed char)y, (int)x >> (y & 31), abs((int)x), min((int)x, (int)y), __hadd((int)x, (int)y),
                   (long long)(p << (q & 63))};
  for (int j = 0; j < 26; j++) out[j * 64 + threadIdx.x] = r[j];
}
// case conversions: 1, 96, 0, (z(96 * 20, "i8"), np.r_[f(88, low=-3e3, high=3e3), np.float32([np.nan, np.inf, -np.inf, 2.5, -3.5, 1e20, -1e20, 1e-40])], bits(96, "i8"))
__global__ void k(long long* out, const float* a, const long long* b) {
  float x = a[threadIdx.x], y = a[threadIdx.x % 80];
  long long n = b[threadIdx.x];
  long long r[] = {__float2int_rn(x), __float2int_rd(x), __float2uint_ru(x), __float2ll_rz(x), (long long)__float2ull_rn(x), __double2int_rz(x), __double2ll_rn(x),
                   __double2uint_rz(x), __float_as_int(__ll2float_rz(n)), __float_as_int((float)n), __double_as_longlong(__ll2double_ru(n)), __float_as_int(__int2float_rd(n)),
                   __float_as_int(__fadd_ru(y, 1e-9f)), __float_as_int(__fmul_rz(y, 0.1f)), __float_as_int(__fdiv_rd(y, 3)), __float_as_int(__fmaf_rd(y, y, 0.1f)),
                   __double_as_longlong(__dmul_ru(y, 0.1)), __double_as_longlong(fma((double)y, 0.1, 0.3)), __double_as_longlong(__dsqrt_rd(fabs(y))), isnan(x) + 2 * isinf(x)};
  for (int j = 0; j < 20; j++) out[j * 96 + threadIdx.x] = r[j];
}
// case half_arithmetic: 1, 64, 0, (z(64 * 24, "f2"), z(2, "f2"), f(128, "f2", -4, 4), f(128, "f2", 0.1, 4))
#include <cuda_fp16.h>
__global__ void k(half2* out, half* total, const half2* a, const half2* b) {
  half2 x = a[threadIdx.x], y = b[threadIdx.x];
  half2 r[] = {x + y, x - y, x * y, __hfma2(x, y, x), __hmax2(x, y), __habs2(x), __hgt2(x, y), __hfma2_relu(x, y, x), __lowhigh2highlow(x),
               __floats2half2_rn(__low2float(x) / 3, __high2float(y)), {x.x / y.y, hsqrt(y.x)}, {__int2half_rn(__half2int_rd(x.x)), x.x < y.x ? -x.y : hfloor(y.y)}};
  for (int j = 0; j < 12; j++) out[j * 64 + threadIdx.x] = r[j];
  atomicAdd(total + threadIdx.x % 2, hceil(y.x));
}
// case bfloat_arithmetic: 1, 64, 0, (z(64 * 8), f(64, low=-9, high=9), f(64, low=0.1, high=9))
#include <cuda_bf16.h>
__global__ void k(float* out, const float* a, const float* b) {
  nv_bfloat16 x = __float2bfloat16(a[threadIdx.x]), y = __float2bfloat16_rz(b[threadIdx.x]);
  nv_bfloat162 pair = __hfma2({x, y}, {y, y}, __floats2bfloat162_rn(0.3f, a[threadIdx.x]));
  nv_bfloat16 r[] = {x + y, x * y, __hmin(x, y), -x, x > y ? x : y, pair.x, pair.y, __float2bfloat16_ru(a[threadIdx.x])};
  for (int j = 0; j < 8; j++) out[j * 64 + threadIdx.x] = __bfloat162float(r[j]);
}
// case warp_primitives: 1, 64, 0, (z(64 * 10, "u4"), i(64, 6, "u4"))
__global__ void k(unsigned* out, const unsigned* in) {
  unsigned v = in[threadIdx.x], lane = threadIdx.x % 32;
  int same;
  unsigned r[] = {__shfl_up_sync(~0u, v, 3), __shfl_down_sync(~0u, v, 2, 8), __shfl_sync(~0u, v, v + lane, 16), __match_any_sync(~0u, v),
                  __match_all_sync(~0u, v / 9, &same), __reduce_max_sync(~0u, v * lane), (unsigned)__all_sync(~0u, v < 5), (unsigned)__shfl_xor_sync(~0u, 1.5 * v, 5),
                  (unsigned)__syncthreads_or(v == 5), __reduce_add_sync(0xffffu << (lane & 16), v)};
  for (int j = 0; j < 10; j++) out[j * 64 + threadIdx.x] = r[j] + same;
}
// case every_atomic: 2, 40, 0, (np.int32([0, 0, 50, 0, -1, 0, 0, 0, 9]), z(1, "f8"), i(80))
__global__ void k(int* out, double* sum, const int* in) {
  int v = in[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(out, v), atomicSub(out + 1, v), atomicMin(out + 2, v - 7), atomicMax(out + 3, v), atomicAnd(out + 4, v | 64);
  atomicOr(out + 5, v), atomicXor(out + 6, v), atomicInc((unsigned*)out + 7, 6), atomicDec((unsigned*)out + 8, 12), atomicAdd(sum, v * 0.5);
}
// case fragment_layouts: 1, 32, 0, (z(32 * 16 * 30), np.arange(1024, dtype="f2"), np.arange(1024, dtype="f4"))
#include <mma.h>
using namespace nvcuda::wmma;
template <class F> __device__ void dump(float*& out, F& f) {
  for (int i = 0; i < f.num_elements; i++) out[i * 32 + threadIdx.x] = f.x[i];
  out += 512;
}
template <class Use, int M, int N, class Layout> __device__ void operand(float*& out, const half* in) {
  fragment<Use, M, N, 16, half, Layout> f;
  load_matrix_sync(f, in, 32);
  dump(out, f);
}
template <int M, int N, class T> __device__ void total(float*& out, const T* in, layout_t layout) {
  fragment<accumulator, M, N, 16, T> f;
  load_matrix_sync(f, in, 32, layout);
  dump(out, f);
}
template <int M, int N> __device__ void shape(float*& out, const half* h, const float* f) {
  operand<matrix_a, M, N, row_major>(out, h), operand<matrix_a, M, N, col_major>(out, h);
  operand<matrix_b, M, N, row_major>(out, h), operand<matrix_b, M, N, col_major>(out, h);
  total<M, N>(out, f, mem_row_major), total<M, N>(out, f, mem_col_major), total<M, N>(out, h, mem_row_major), total<M, N>(out, h, mem_col_major);
}
__global__ void k(float* out, const half* h, const float* f) { shape<16, 16>(out, h, f), shape<32, 8>(out, h, f), shape<8, 32>(out, h, f); }
// case wmma_tall: 1, 32, 0, (i(1024, 4, "f4"), i(1024, 4, "f2"), i(1024, 4, "f2"))
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(float* c, const half* a, const half* b) {
  fragment<matrix_a, 32, 8, 16, half, row_major> fa;
  fragment<matrix_b, 32, 8, 16, half, col_major> fb;
  fragment<accumulator, 32, 8, 16, float> sum;
  load_matrix_sync(fa, a, 32), load_matrix_sync(fb, b, 32), load_matrix_sync(sum, c, 32, mem_row_major);
  mma_sync(sum, fa, fb, sum);
  store_matrix_sync(c, sum, 32, mem_row_major);
}
// case wmma_wide: 1, 32, 0, (i(1024, 4, "f4"), i(1024, 4, "f2"), i(1024, 4, "f2"))
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(float* c, const half* a, const half* b) {
  fragment<matrix_a, 8, 32, 16, half, col_major> fa;
  fragment<matrix_b, 8, 32, 16, half, row_major> fb;
  fragment<accumulator, 8, 32, 16, float> sum;
  load_matrix_sync(fa, a, 32), load_matrix_sync(fb, b, 32), load_matrix_sync(sum, c, 32, mem_col_major);
  mma_sync(sum, fa, fb, sum);
  store_matrix_sync(c, sum, 32, mem_col_major);
}
// case wmma_half_sums: 1, 32, 0, (i(1024, 4, "f2"), i(1024, 4, "f2"), i(1024, 4, "f2"))
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(half* c, const half* a, const half* b) {
  fragment<matrix_a, 16, 16, 16, half, col_major> fa;
  fragment<matrix_b, 16, 16, 16, half, col_major> fb;
  fragment<accumulator, 16, 16, 16, half> sum;
  load_matrix_sync(fa, a, 32), load_matrix_sync(fb, b, 32), load_matrix_sync(sum, c, 32, mem_col_major);
  mma_sync(sum, fa, fb, sum);
  store_matrix_sync(c, sum, 32, mem_col_major);
}
// case wmma_tall_shared: 1, 32, 0, (i(1024, 4, "f2"), i(1024, 4, "f2"), i(1024, 4, "f2"))
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(half* c, const half* a, const half* b) {
  __shared__ __align__(32) half as[32 * 40], bs[32 * 32];
  __shared__ __align__(32) half cs[32 * 32];
  for (int i = threadIdx.x; i < 1024; i += 32) as[i / 32 * 40 + i % 32] = a[i], bs[i] = b[i], cs[i] = c[i];
  __syncthreads();
  fragment<matrix_a, 32, 8, 16, half, col_major> fa;
  fragment<matrix_b, 32, 8, 16, half, row_major> fb;
  fragment<accumulator, 32, 8, 16, half> sum;
  load_matrix_sync(fa, as, 40), load_matrix_sync(fb, bs, 32), load_matrix_sync(sum, cs, 32, mem_row_major);
  mma_sync(sum, fa, fb, sum);
  store_matrix_sync(cs, sum, 32, mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < 1024; i += 32) c[i] = cs[i];
}
// case wmma_wide_shared: 1, 32, 0, (i(1024, 4, "f4"), i(1024, 4, "f2"), i(1024, 4, "f2"))
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(float* c, const half* a, const half* b) {
  __shared__ __align__(32) half as[32 * 40], bs[32 * 32];
  __shared__ __align__(32) float cs[32 * 32];
  for (int i = threadIdx.x; i < 1024; i += 32) as[i / 32 * 40 + i % 32] = a[i], bs[i] = b[i], cs[i] = c[i];
  __syncthreads();
  fragment<matrix_a, 8, 32, 16, half, row_major> fa;
  fragment<matrix_b, 8, 32, 16, half, col_major> fb;
  fragment<accumulator, 8, 32, 16, float> sum;
  load_matrix_sync(fa, as, 40), load_matrix_sync(fb, bs, 32), load_matrix_sync(sum, cs, 32, mem_row_major);
  mma_sync(sum, fa, fb, sum);
  store_matrix_sync(cs, sum, 32, mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < 1024; i += 32) c[i] = cs[i];
}
// case wmma_square_shared: 1, 32, 0, (i(1024, 4, "f4"), i(1024, 4, "f2"), i(1024, 4, "f2"))
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(float* c, const half* a, const half* b) {
  __shared__ __align__(32) half as[32 * 40], bs[32 * 32];
  __shared__ __align__(32) float cs[32 * 32];
  for (int i = threadIdx.x; i < 1024; i += 32) as[i / 32 * 40 + i % 32] = a[i], bs[i] = b[i], cs[i] = c[i];
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, half, row_major> fa;
  fragment<matrix_b, 16, 16, 16, half, row_major> fb;
  fragment<accumulator, 16, 16, 16, float> sum;
  load_matrix_sync(fa, as, 40), load_matrix_sync(fb, bs, 32), load_matrix_sync(sum, cs, 32, mem_col_major);
  mma_sync(sum, fa, fb, sum);
  store_matrix_sync(cs, sum, 32, mem_col_major);
  __syncthreads();
  for (int i = threadIdx.x; i < 1024; i += 32) c[i] = cs[i];
}
