// case relu_in_place: 5, 200, 0, (f(999), 999)
__global__ void k(float* x, size_t n) {
  size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
  if (i < n && x[i] < 0) x[i] = 0;
}
// case matrix_add_columns: (3, 2), (16, 16), 0, (z(1200, "f8"), f(1200, "f8"), f(1200, "f8"), 40, 30)
__global__ void k(double* c, const double* a, const double* b, int rows, int cols) {
  int r = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (r < rows && j < cols) c[r * cols + j] = a[r * cols + j] + b[r * cols + j];
}
// case reverse_in_shared: 1, 100, 400, (i(100), 100)
__global__ void k(int* d, int n) {
  extern __shared__ int s[];
  s[threadIdx.x] = d[threadIdx.x];
  __syncthreads();
  d[threadIdx.x] = s[n - 1 - threadIdx.x];
}
// case transpose_16_doubles: (3, 2), (16, 16), 0, (z(40 * 30, "f8"), f(40 * 30, "f8"), 40, 30)
__global__ void k(double* out, const double* in, int w, int h) {
  __shared__ double t[16][16];
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  if (x < w && y < h) t[threadIdx.y][threadIdx.x] = in[y * w + x];
  __syncthreads();
  x = blockIdx.y * 16 + threadIdx.x, y = blockIdx.x * 16 + threadIdx.y;
  if (x < h && y < w) out[y * h + x] = t[threadIdx.x][threadIdx.y];
}
// case matmul_coarsened: (1, 3), (16, 16), 0, (z(48 * 48), f(48 * 48), f(48 * 48), 48)
__global__ void k(float* p, const float* m, const float* n, int w) {
  __shared__ float ms[16][16], ns[16][16];
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty;
  float v[3] = {};
  for (int ph = 0; ph < w / 16; ph++) {
    ms[ty][tx] = m[row * w + ph * 16 + tx];
    for (int c = 0; c < 3; c++) {
      ns[ty][tx] = n[(ph * 16 + ty) * w + c * 16 + tx];
      __syncthreads();
      for (int j = 0; j < 16; j++) v[c] += ms[ty][j] * ns[j][tx];
      __syncthreads();
    }
  }
  for (int c = 0; c < 3; c++) p[row * w + c * 16 + tx] = v[c];
}
// case matmul_dynamic_tiles: (3, 3), (12, 12), 1152, (z(1296), f(1296), f(1296), 36, 12)
__global__ void k(float* c, const float* a, const float* b, int n, int t) {
  extern __shared__ float s[];
  float *as = s, *bs = s + t * t, sum = 0;
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * t + y, col = blockIdx.x * t + x;
  for (int p = 0; p < n; p += t) {
    as[y * t + x] = a[row * n + p + x], bs[y * t + x] = b[(p + y) * n + col];
    __syncthreads();
    for (int j = 0; j < t; j++) sum += as[y * t + j] * bs[j * t + x];
    __syncthreads();
  }
  c[row * n + col] = sum;
}
// case matmul_by_transposed: (2, 2), (16, 16), 0, (z(1024, "i4"), i(1024), i(1024), 32)
__global__ void k(int* c, const int* a, const int* bt, int n) {
  __shared__ int as[16][16], bs[16][16];
  int x = threadIdx.x, y = threadIdx.y, sum = 0;
  for (int p = 0; p < n; p += 16) {
    as[y][x] = a[(blockIdx.y * 16 + y) * n + p + x], bs[y][x] = bt[(blockIdx.x * 16 + y) * n + p + x];
    __syncthreads();
    for (int j = 0; j < 16; j++) sum += as[y][j] * bs[x][j];
    __syncthreads();
  }
  c[(blockIdx.y * 16 + y) * n + blockIdx.x * 16 + x] = sum;
}
// case matmul_column_strips: (1, 1), 512, 0, (z(4096), f(4096), f(4096), 64)
__global__ void k(float* c, const float* a, const float* b, int n) {
  __shared__ float as[64 * 8], bs[8 * 64];
  int col = threadIdx.x % 64, row = threadIdx.x / 64;
  float r[8] = {};
  for (int p = 0; p < n; p += 8) {
    as[threadIdx.x] = a[threadIdx.x / 8 * n + p + threadIdx.x % 8], bs[threadIdx.x] = b[(p + row) * n + col];
    __syncthreads();
    for (int d = 0; d < 8; d++) {
      float held = bs[d * 64 + col];
      for (int j = 0; j < 8; j++) r[j] += as[(row * 8 + j) * 8 + d] * held;
    }
    __syncthreads();
  }
  for (int j = 0; j < 8; j++) c[(row * 8 + j) * n + col] = r[j];
}
// case fir_filter: 3, 128, 0, (z(384), f(400), f(11), 11)
__global__ void k(float* out, const float* in, const float* taps, int count) {
  __shared__ float s[128 + 16], w[16];
  int t = threadIdx.x, i = blockIdx.x * 128 + t;
  s[t] = in[i];
  if (t < count) s[128 + t] = in[i + 128], w[t] = taps[t];
  __syncthreads();
  float sum = 0;
  for (int j = 0; j < count; j++) sum += w[j] * s[t + j];
  out[i] = sum;
}
// case sobel: (3, 4), (16, 8), 0, (z(40 * 30, "u1"), i(40 * 30, 256, "u1"), 40, 30)
__global__ void k(unsigned char* out, const unsigned char* p, int w, int h) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * w + x;
  if (x == 0 || y == 0 || x >= w - 1 || y >= h - 1) return;
  int gx = p[i - w + 1] + 2 * p[i + 1] + p[i + w + 1] - p[i - w - 1] - 2 * p[i - 1] - p[i + w - 1];
  int gy = p[i + w - 1] + 2 * p[i + w] + p[i + w + 1] - p[i - w - 1] - 2 * p[i - w] - p[i - w + 1];
  out[i] = min(255, (int)sqrtf(gx * gx + gy * gy));
}
// case jacobi_with_halo: (2, 4), (16, 8), 0, (z(34 * 34), f(34 * 34), 34)
__global__ void k(float* out, const float* in, int n) {
  __shared__ float s[10][18];
  int x = threadIdx.x + 1, y = threadIdx.y + 1, i = (blockIdx.y * 8 + y) * n + blockIdx.x * 16 + x;
  s[y][x] = in[i];
  if (x == 1) s[y][0] = in[i - 1];
  if (x == 16) s[y][17] = in[i + 1];
  if (y == 1) s[0][x] = in[i - n];
  if (y == 8) s[9][x] = in[i + n];
  __syncthreads();
  out[i] = 0.25f * (s[y][x - 1] + s[y][x + 1] + s[y - 1][x] + s[y + 1][x]);
}
// case max_pool: (2, 2, 3), (8, 8), 0, (z(3 * 196), f(3 * 784), 28)
#include <float.h>
__global__ void k(float* out, const float* in, int n) {
  int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, c = blockIdx.z;
  if (x >= n / 2 || y >= n / 2) return;
  float m = -FLT_MAX;
  for (int a = 0; a < 2; a++) for (int b = 0; b < 2; b++) m = max(m, in[(c * n + 2 * y + a) * n + 2 * x + b]);
  out[(c * n / 2 + y) * (n / 2) + x] = m;
}
// case bilinear_resize: (2, 4), (32, 8), 0, (z(50 * 30), f(20 * 20), 20, 50, 30)
__global__ void k(float* out, const float* in, int n, int w, int h) {
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
  if (x >= w || y >= h) return;
  float u = x * (n - 1.f) / w, v = y * (n - 1.f) / h;
  int a = u, b = v;
  u -= a, v -= b;
  out[y * w + x] = (1 - v) * ((1 - u) * in[b * n + a] + u * in[b * n + a + 1]) + v * ((1 - u) * in[b * n + n + a] + u * in[b * n + n + a + 1]);
}
// case layer_norm: 4, 32, 0, (z(400), f(400), f(100), 100)
__global__ void k(float* out, const float* in, const float* gain, int n) {
  const float* row = in + blockIdx.x * n;
  float sum = 0, squares = 0;
  for (int j = threadIdx.x; j < n; j += 32) sum += row[j], squares += row[j] * row[j];
  for (int d = 16; d > 0; d >>= 1) sum += __shfl_xor_sync(~0u, sum, d), squares += __shfl_xor_sync(~0u, squares, d);
  float mean = sum / n, scale = rsqrtf(squares / n - mean * mean + 1e-5f);
  for (int j = threadIdx.x; j < n; j += 32) out[blockIdx.x * n + j] = (row[j] - mean) * scale * gain[j];
}
// case gelu_half2: 2, 128, 0, (z(500), f(500, "f2"), 250)
#include <cuda_fp16.h>
__device__ float gelu(float x) { return 0.5f * x * (1 + tanhf(0.7978845f * (x + 0.044715f * x * x * x))); }
__global__ void k(float2* out, const half2* in, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    float2 v = __half22float2(in[i]);
    out[i] = make_float2(gelu(v.x), gelu(v.y));
  }
}
// case black_scholes: 2, 100, 0, (z(200), z(200), f(200, low=5, high=30), f(200, low=5, high=30), 0.02, 0.3)
__global__ void k(float* call, float* put, const float* s, const float* x, float r, float v) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float d1 = (logf(s[i] / x[i]) + r + v * v / 2) / v, d2 = d1 - v;
  auto cdf = [](float d) { return 0.5f * erfcf(-d / sqrtf(2.f)); };
  call[i] = s[i] * cdf(d1) - x[i] * expf(-r) * cdf(d2);
  put[i] = x[i] * expf(-r) * cdf(-d2) - s[i] * cdf(-d1);
}
// case reduce_syncwarp_tail: 2, 128, 0, (z(2, "f8"), f(256, "f8"))
__global__ void k(double* out, const double* in) {
  __shared__ double s[128];
  int t = threadIdx.x;
  s[t] = in[blockIdx.x * 128 + t];
  __syncthreads();
  if (t < 64) s[t] += s[t + 64];
  __syncthreads();
  if (t < 32) {
    double v = s[t];
    for (int d = 32; d > 0; d /= 2) { v += s[t + d]; __syncwarp(); s[t] = v; __syncwarp(); }
  }
  if (t == 0) out[blockIdx.x] = s[0];
}
// case serial_finish: 3, 64, 0, (z(1), f(192), f(192))
__global__ void k(float* out, const float* a, const float* b) {
  __shared__ float products[64];
  int i = blockIdx.x * 64 + threadIdx.x;
  products[threadIdx.x] = a[i] * b[i];
  __syncthreads();
  if (threadIdx.x == 0) {
    float sum = 0;
    for (int j = 0; j < blockDim.x; j++) sum += products[j];
    atomicAdd(out, sum);
  }
}
// case min_and_max: 2, 64, 0, (z(4), f(128))
__global__ void k(float2* out, const float* in) {
  __shared__ float2 s[64];
  int t = threadIdx.x;
  s[t].x = s[t].y = in[blockIdx.x * 64 + t];
  for (int d = 32; d > 0; d /= 2) {
    __syncthreads();
    if (t < d) s[t] = make_float2(fminf(s[t].x, s[t + d].x), fmaxf(s[t].y, s[t + d].y));
  }
  if (t == 0) out[blockIdx.x] = s[0];
}
// case scan_by_warps: 2, 256, 0, (z(512, "i4"), i(512))
__global__ void k(int* out, const int* in) {
  __shared__ int totals[8];
  int i = blockIdx.x * 256 + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32, v = in[i];
  for (int d = 1; d < 32; d *= 2) { int up = __shfl_up_sync(~0u, v, d); if (lane >= d) v += up; }
  if (lane == 31) totals[warp] = v;
  __syncthreads();
  if (threadIdx.x == 0) for (int w = 1; w < 8; w++) totals[w] += totals[w - 1];
  __syncthreads();
  out[i] = v + (warp ? totals[warp - 1] : 0);
}
// case scan_brent_kung: 1, 64, 0, (z(120), f(120), 120)
__global__ void k(float* out, const float* in, int n) {
  __shared__ float s[128];
  int t = threadIdx.x;
  s[t] = in[t], s[t + 64] = t + 64 < n ? in[t + 64] : 0;
  for (int d = 1; d <= blockDim.x; d *= 2) {
    __syncthreads();
    int j = (t + 1) * 2 * d - 1;
    if (j < 128) s[j] += s[j - d];
  }
  for (int d = 32; d > 0; d /= 2) {
    __syncthreads();
    int j = (t + 1) * 2 * d - 1;
    if (j + d < 128) s[j + d] += s[j];
  }
  __syncthreads();
  out[t] = s[t];
  if (t + 64 < n) out[t + 64] = s[t + 64];
}
// case rank_sort: 1, 90, 0, (z(90), f(90), 90)
__global__ void k(float* out, const float* in, int n) {
  __shared__ float s[128];
  int t = threadIdx.x, rank = 0;
  s[t] = in[t];
  __syncthreads();
  for (int j = 0; j < n; j++) rank += s[j] < s[t] || (s[j] == s[t] && j < t);
  out[rank] = s[t];
}
// case merge_runs: 1, 32, 0, (z(512, "i4"), np.sort(i(512).reshape(64, 8)), 8)
__global__ void k(int* out, const int* in, int run) {
  int a = threadIdx.x * 2 * run, b = a + run, a_end = b, b_end = b + run;
  for (int o = a; o < b_end; o++) out[o] = a < a_end && (b >= b_end || in[a] <= in[b]) ? in[a++] : in[b++];
}
// case pairwise_distances: (2, 2), (16, 16), 0, (z(900), f(30 * 7), 30, 7)
__global__ void k(float* d, const float* x, int n, int dims) {
  int a = blockIdx.y * 16 + threadIdx.y, b = blockIdx.x * 16 + threadIdx.x;
  if (a >= n || b >= n) return;
  float sum = 0;
  for (int j = 0; j < dims; j++) sum += powf(x[a * dims + j] - x[b * dims + j], 2);
  d[a * n + b] = sqrtf(sum);
}
// case triangular_product: 2, 40, 0, (z(80), f(6400), f(80), 80)
__global__ void k(float* y, const float* l, const float* x, int n) {
  int r = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int j = 0; j <= r; j++) sum += l[j * n + r] * x[j];
  y[r] = sum;
}
// case move_particles: 2, 64, 0, (f(128 * 7), 0.1, 120)
struct Particle { float3 position, velocity; float mass; };
__global__ void k(Particle* p, float dt, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  p[i].velocity.y -= 9.8f * dt;
  p[i].position.x += p[i].velocity.x * dt, p[i].position.y += p[i].velocity.y * dt, p[i].position.z += p[i].velocity.z * dt;
  if (p[i].position.y < 0) p[i].velocity.y *= -0.9f;
}
// case coulomb_float3: 1, 96, 0, (z(96), f(288))
__global__ void k(float* energy, const float3* atoms) {
  __shared__ float3 s[96];
  float3 me = s[threadIdx.x] = atoms[threadIdx.x];
  __syncthreads();
  float e = 0;
  for (int j = 0; j < 96; j++) e += rsqrtf((s[j].x - me.x) * (s[j].x - me.x) + (s[j].y - me.y) * (s[j].y - me.y) + (s[j].z - me.z) * (s[j].z - me.z) + 1);
  energy[threadIdx.x] = e;
}
// case collatz: 2, 64, 0, (z(128, "i4"),)
__global__ void k(int* steps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned long long n = i + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) steps[i]++;
}
// case count_primes: 4, 64, 0, (z(1, "i4"), z(256, "?"))
__device__ bool is_prime(int n) {
  for (int d = 2; d * d <= n; d++) if (n % d == 0) return false;
  return n > 1;
}
__global__ void k(int* count, bool* flags) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (is_prime(i)) flags[i] = true, atomicAdd(count, 1);
}
// case find_pattern: 3, 64, 0, (z(192, "i4"), i(200, 2, "i1"), i(5, 2, "i1"), 5)
__global__ void k(int* found, const char* text, const char* pattern, int m) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, j = 0;
  while (j < m && text[i + j] == pattern[j]) j++;
  if (j == m) found[i] = 1;
}
// case caesar_cipher: 2, 128, 0, (i(250, 128, "u1"), 3, 250)
__global__ void k(unsigned char* s, int shift, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  if (s[i] >= 'a' && s[i] <= 'z') s[i] = 'a' + (s[i] - 'a' + shift) % 26;
  else if (s[i] >= 'A' && s[i] <= 'Z') s[i] = 'A' + (s[i] - 'A' + shift) % 26;
}
// case bfs_step: 1, 100, 0, (z(100, "i4"), i(100, 3), np.cumsum(i(101, 6), dtype="i4"), i(600))
__global__ void k(int* next, const int* frontier, const int* start, const int* edges) {
  int v = threadIdx.x;
  if (frontier[v] == 1) for (int e = start[v]; e < start[v + 1]; e++) next[edges[e]] = 1;
}
// case floyd_warshall_tile: 1, (16, 16), 0, (i(256) + 1,)
__global__ void k(int* d) {
  __shared__ int s[16][16];
  int x = threadIdx.x, y = threadIdx.y;
  s[y][x] = d[y * 16 + x];
  for (int via = 0; via < 16; via++) {
    __syncthreads();
    int through = s[y][via] + s[via][x];
    __syncthreads();
    if (through < s[y][x]) s[y][x] = through;
  }
  d[y * 16 + x] = s[y][x];
}
// case fft_radix_2: 1, 32, 0, (f(128),)
__global__ void k(float2* data) {
  __shared__ float2 s[64];
  int t = threadIdx.x;
  s[__brev(t) >> 26] = data[t], s[__brev(t + 32) >> 26] = data[t + 32];
  for (int h = 1; h < 64; h *= 2) {
    __syncthreads();
    int j = t % h, a = t / h * 2 * h + j;
    float sn, cs;
    sincospif(-(float)j / h, &sn, &cs);
    float2 u = s[a], v = s[a + h], w = {v.x * cs - v.y * sn, v.x * sn + v.y * cs};
    s[a] = {u.x + w.x, u.y + w.y}, s[a + h] = {u.x - w.x, u.y - w.y};
  }
  __syncthreads();
  data[t] = s[t], data[t + 32] = s[t + 32];
}
// case embedding_lookup: 6, 24, 0, (z(6 * 96), f(50 * 96), i(6, 50, "i8"), 24)
__global__ void k(float4* out, const float4* table, const long long* ids, int width) {
  out[blockIdx.x * width + threadIdx.x] = __ldg(&table[ids[blockIdx.x] * width + threadIdx.x]);
}
// case quantise: 2, 64, 0, (z(512, "i1"), f(512), 150.0)
#include <stdint.h>
__device__ int8_t to_byte(float x) { return (int8_t)fminf(fmaxf(rintf(x), -128), 127); }
__global__ void k(char4* out, const float4* in, float scale) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 v = in[i];
  out[i] = make_char4(to_byte(v.x * scale), to_byte(v.y * scale), to_byte(v.z * scale), to_byte(v.w * scale));
}
// case lookup_table_bytes: 2, 256, 0, (z(1000, "u1"), i(1000, 256, "u1"), i(256, 256, "u1"), 1000)
__global__ void k(unsigned char* out, const unsigned char* in, const unsigned char* table, int n) {
  __shared__ unsigned char s[256];
  s[threadIdx.x] = table[threadIdx.x];
  __syncthreads();
  for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) out[i] = s[in[i]];
}
// case private_histograms: 2, 32, 0, (z(8, "i4"), i(700, 8), 700)
__global__ void k(int* bins, const int* in, int n) {
  __shared__ int mine[32][8];
  for (int b = 0; b < 8; b++) mine[threadIdx.x][b] = 0;
  for (int i = blockIdx.x * 32 + threadIdx.x; i < n; i += 64) mine[threadIdx.x][in[i]]++;
  __syncthreads();
  if (threadIdx.x < 8) {
    int sum = 0;
    for (int t = 0; t < 32; t++) sum += mine[t][threadIdx.x];
    atomicAdd(&bins[threadIdx.x], sum);
  }
}
// case attention_row: 3, 32, 0, (z(48), f(48), f(512), f(512))
__global__ void k(float* out, const float* q, const float* keys, const float* values) {
  __shared__ float query[16], score[32];
  int t = threadIdx.x;
  if (t < 16) query[t] = q[blockIdx.x * 16 + t];
  __syncthreads();
  float dot = 0, total = 0, mixed = 0;
  for (int d = 0; d < 16; d++) dot += query[d] * keys[t * 16 + d];
  score[t] = __expf(dot / 4);
  __syncthreads();
  if (t >= 16) return;
  for (int j = 0; j < 32; j++) total += score[j], mixed += score[j] * values[j * 16 + t];
  out[blockIdx.x * 16 + t] = mixed / total;
}
// case wmma_staged: 1, 128, 0, (z(1024), i(2048, 4, "f2"), i(2048, 4, "f2"), 64)
#include <mma.h>
using namespace nvcuda;
__global__ void k(float* c, const half* a, const half* b, int depth) {
  __shared__ __align__(32) half as[32][24], bs[16][40];
  int warp = threadIdx.x / 32;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> fa;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> fb;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0);
  for (int p = 0; p < depth; p += 16) {
    for (int i = threadIdx.x; i < 512; i += blockDim.x) as[i / 16][i % 16] = a[i / 16 * depth + p + i % 16], bs[i / 32][i % 32] = b[(p + i / 32) * 32 + i % 32];
    __syncthreads();
    wmma::load_matrix_sync(fa, &as[warp / 2 * 16][0], 24);
    wmma::load_matrix_sync(fb, &bs[0][warp % 2 * 16], 40);
    wmma::mma_sync(sum, fa, fb, sum);
    __syncthreads();
  }
  wmma::store_matrix_sync(c + warp / 2 * 512 + warp % 2 * 16, sum, 32, wmma::mem_row_major);
}
// case group_copy_async: 2, 64, 0, (z(256, "i4"), i(256))
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
namespace cg = cooperative_groups;
__global__ void k(int* out, const int* in) {
  __shared__ int s[128];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, s, in + blockIdx.x * 128, sizeof(s));
  cg::wait(block);
  for (int j = block.thread_rank(); j < 128; j += block.size()) out[blockIdx.x * 128 + j] = s[127 - j];
}
// case coalesced_group_count: 2, 64, 0, (z(1, "i4"), z(128, "i4"), f(128))
#include <cooperative_groups.h>
__global__ void k(int* count, int* rank, const float* in) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (in[i] > 0.3f) {
    auto active = cooperative_groups::coalesced_threads();
    if (active.thread_rank() == 0) atomicAdd(count, active.size());
    rank[i] = active.thread_rank() + active.shfl(i, active.size() - 1);
  }
}
