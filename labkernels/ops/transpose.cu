// The fastest transpose here, for any shape. It is the padded kernel with four more ideas:
//  1. Each thread moves up to 16 bytes per instruction, and issues all its loads before it uses any.
//  2. The tile's shape follows the matrix, so a thin matrix wastes few threads.
//  3. Consecutive blocks go down the input, so that together they write along the output's rows.
//  4. Where output rows do not start on a sector boundary, each row of the output tile is shifted
//     back to one (SKEW), so that no sector is written half by one block and half by another.

template <int BYTES> struct Bits;  // a transpose never looks at the values
template <> struct Bits<1> { using type = unsigned char; };
template <> struct Bits<2> { using type = unsigned short; };
template <> struct Bits<4> { using type = unsigned; };
template <> struct Bits<8> { using type = uint2; };
template <> struct Bits<16> { using type = uint4; };

// Moves rows [r_begin, r_end) and columns [0, c_end) of one tile. Only an EDGE tile checks them.
template <bool EDGE, typename T, int ROWS, int COLS, int THREADS, int LOAD, int STORE, int SKEW, int PAD>
__device__ void move_tile(T* out, const T* in, T* tile, long long rows, long long cols,
                          int r_begin, int r_end, int c_end) {
  using Loaded = typename Bits<LOAD * sizeof(T)>::type;
  using Stored = typename Bits<STORE * sizeof(T)>::type;
  auto place = [](unsigned r, unsigned c) { return r * COLS + c + r / STORE * PAD; };
  auto inside = [&](int r, int count) { return !EDGE || (r >= r_begin && r + count <= r_end); };

  // Threads stand in rows of ACROSS, and each steps down the tile.
  constexpr int ACROSS = COLS / LOAD, STEP = THREADS / ACROSS, LOADS = (SKEW + ROWS + STEP - 1) / STEP;
  int r = threadIdx.x / ACROSS, c = threadIdx.x % ACROSS * LOAD;
  auto wanted = [&](int k) { return k * STEP + STEP <= SKEW + ROWS || k * STEP + r < SKEW + ROWS; };
  if (!EDGE || c < c_end) {
    Loaded loaded[LOADS] = {};
    in += r * cols + c;
#pragma unroll
    for (int k = 0; k < LOADS; ++k, in += STEP * cols)
      if (wanted(k) && inside(k * STEP + r, 1)) loaded[k] = __ldg((const Loaded*)in);
#pragma unroll
    for (int k = 0; k < LOADS; ++k)
      if (wanted(k)) *(Loaded*)(tile + place(k * STEP + r, c)) = loaded[k];
  }
  __syncthreads();  // every thread is about to read what others stored

  constexpr int DOWN = ROWS / STORE;
#pragma unroll
  for (int k = 0; k < DOWN * COLS / THREADS; ++k) {
    unsigned i = k * THREADS + threadIdx.x;
    c = THREADS % DOWN ? i / DOWN : k * (THREADS / DOWN) + threadIdx.x / DOWN;  // both are i / DOWN
    r = SKEW + i % DOWN * STORE;
    if (EDGE && c >= c_end) break;
    T* row = out + c * rows;
    if constexpr (SKEW > 0) r -= (size_t)row / sizeof(T) % SKEW;
    union { T at[STORE]; Stored whole; } column;
#pragma unroll
    for (int j = 0; j < STORE; ++j) column.at[j] = tile[place(r + j, c)];
    if (inside(r, STORE)) {
      __stwb((Stored*)(row + r), column.whole);  // a plain assignment would be split up again
    } else if constexpr (SKEW > 0) {  // the two ends of a shifted row
#pragma unroll
      for (int j = 0; j < STORE; ++j)
        if (inside(r + j, 1)) row[r + j] = column.at[j];
    }
  }
}

template <int BYTES, int ROWS, int COLS, int THREADS, int LOAD, int STORE, int SKEW>
__global__ void __launch_bounds__(THREADS)
transpose_fastest(void* target, const void* source, long long rows, long long cols) {
  using T = typename Bits<BYTES>::type;
  static_assert(THREADS % (COLS / LOAD) == 0 && ROWS / STORE * COLS % THREADS == 0);
  // Neighbouring lanes read the tile STORE rows apart, so that is how often it is padded.
  constexpr int PAD = LOAD * BYTES < 4 ? 4 / BYTES : LOAD, HEIGHT = SKEW + ROWS;
  __shared__ alignas(16) T tile[HEIGHT * COLS + HEIGHT / STORE * PAD];

  long long top = (long long)blockIdx.x * ROWS - SKEW;
  long long left = (long long)(blockIdx.z * gridDim.y + blockIdx.y) * COLS;  // gridDim.y stops at 65,535
  const T* in = (const T*)source + top * cols + left;
  T* out = (T*)target + left * rows + top;
  if (top >= 0 && top + HEIGHT <= rows && left + COLS <= cols) {
    move_tile<false, T, ROWS, COLS, THREADS, LOAD, STORE, SKEW, PAD>(out, in, tile, rows, cols, 0, 0, 0);
  } else {
    move_tile<true, T, ROWS, COLS, THREADS, LOAD, STORE, SKEW, PAD>(
        out, in, tile, rows, cols, top < 0 ? SKEW : 0, min(rows - top, (long long)HEIGHT),
        min(cols - left, (long long)COLS));
  }
}
