// The fastest transpose here, for any shape. It is the tiled kernel with three more ideas:
//  1. Each thread moves up to 16 bytes per instruction, and issues all its loads before it uses any.
//  2. The tile's shape follows the matrix, so a thin matrix wastes few threads.
//  3. Where output rows do not start on a sector boundary, each row of the output tile is shifted
//     back to one (SKEW), so that no sector is written half by one block and half by another.
// T is an unsigned type of the element's size: a transpose never looks at the values.

template <typename T, int N> struct alignas(N * sizeof(T)) Pack { T at[N]; };

template <typename T, int ROWS, int COLS, int THREADS, int LOAD, int STORE, int SKEW>
__global__ void __launch_bounds__(THREADS)
transpose_fastest(void* __restrict__ target, const void* __restrict__ source, long long rows, long long cols,
                  unsigned tiles_down, unsigned tiles_across, unsigned band) {
  // Lanes read the tile STORE rows apart, so that is how often it is padded.
  constexpr int PAD = LOAD * sizeof(T) < 4 ? 4 / sizeof(T) : LOAD;
  constexpr int HEIGHT = SKEW + ROWS;
  __shared__ alignas(16) T tile[HEIGHT * COLS + HEIGHT / STORE * PAD];
  auto place = [](unsigned r, unsigned c) { return r * COLS + c + r / STORE * PAD; };

  unsigned first = blockIdx.x / (band * tiles_across) * band, within = blockIdx.x % (band * tiles_across);
  unsigned height = min(band, tiles_down - first);
  long long top = (long long)(first + within % height) * ROWS - SKEW;
  long long left = (long long)(within / height) * COLS;
  int r_begin = top < 0 ? SKEW : 0, r_end = min(rows - top, (long long)HEIGHT);
  int c_end = min(cols - left, (long long)COLS);
  const T* in = (const T*)source + top * cols + left;
  T* out = (T*)target + left * rows + top;

  constexpr int ACROSS = COLS / LOAD, LOADS = (HEIGHT * ACROSS + THREADS - 1) / THREADS;
  Pack<T, LOAD> loaded[LOADS] = {};
#pragma unroll
  for (int k = 0; k < LOADS; ++k) {
    unsigned i = k * THREADS + threadIdx.x;
    int r = i / ACROSS, c = i % ACROSS * LOAD;
    if (r >= r_begin && r < r_end && c < c_end) loaded[k] = *(const Pack<T, LOAD>*)(in + r * cols + c);
  }
#pragma unroll
  for (int k = 0; k < LOADS; ++k) {
    unsigned i = k * THREADS + threadIdx.x;
    if (i < HEIGHT * ACROSS) *(Pack<T, LOAD>*)(tile + place(i / ACROSS, i % ACROSS * LOAD)) = loaded[k];
  }
  __syncthreads();  // every thread is about to read what others stored

  constexpr int DOWN = ROWS / STORE;
#pragma unroll
  for (int k = 0; k < DOWN * COLS / THREADS; ++k) {
    unsigned i = k * THREADS + threadIdx.x;
    int c = i / DOWN, r = SKEW + i % DOWN * STORE;
    T* row = out + c * rows;
    if constexpr (SKEW > 0) r -= (size_t)row / sizeof(T) % SKEW;
    if (c >= c_end) continue;
    Pack<T, STORE> pack;
#pragma unroll
    for (int j = 0; j < STORE; ++j) pack.at[j] = tile[place(r + j, c)];
    if (r >= r_begin && r + STORE <= r_end) {
      *(Pack<T, STORE>*)(row + r) = pack;
    } else if constexpr (SKEW > 0) {  // a shifted row's two ends
#pragma unroll
      for (int j = 0; j < STORE; ++j)
        if (r + j >= r_begin && r + j < r_end) row[r + j] = pack.at[j];
    }
  }
}
