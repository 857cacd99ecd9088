// Many float16 products of SIDE x SIDE (8, 16 or 32). These are bound by memory, so the aim is a
// plain copy's accesses: a lane loads a contiguous quarter of a row, straight into mma's registers.
// That is not the order of columns that mma expects. But a sum does not care about the order of k,
// so B's rows are loaded in the same shuffled order; and C's columns come out shuffled as B's went in.
#include <cuda_fp16.h>

template <int WORDS> struct alignas(4 * WORDS) Quarter { unsigned word[WORDS]; };

template <int SIDE, int PER_WARP>
__global__ void matmul_small_batch(half* __restrict__ c, const half* __restrict__ a, const half* __restrict__ b, size_t batch) {
  constexpr int TILES = SIDE / 8;  // along each side; also the words in a quarter of a row
  using Piece = Quarter<TILES>;
  int lane = threadIdx.x % 32, group = lane / 4;
  size_t first = ((size_t)blockIdx.x * blockDim.x + threadIdx.x) / 32 * PER_WARP;

  Piece x[PER_WARP][TILES], y[PER_WARP][TILES];
#pragma unroll
  for (int u = 0; u < PER_WARP; ++u)
#pragma unroll
    for (int i = 0; i < TILES; ++i) {
      size_t start = min(first + u, batch - 1) * SIDE * 4;
      x[u][i] = ((const Piece*)a)[start + 32 * i + lane];
      y[u][i] = ((const Piece*)b)[start + (group / 2 * 2 * TILES + 2 * i + group % 2) * 4 + lane % 4];
    }

#pragma unroll
  for (int u = 0; u < PER_WARP; ++u) {
    if (first + u >= batch) return;
    Piece z[TILES];
#pragma unroll
    for (int j = 0; j < TILES; ++j) {
      float d[(TILES + 1) / 2][4] = {};
#pragma unroll
      for (int p = 0; p < TILES; ++p) {
        unsigned column;  // mma wants B's tile by columns
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(column) : "r"(y[u][p].word[j]));
#pragma unroll
        for (int i = 0; i < TILES; i += 2)  // 16 rows at a time; with a side of 8, the same 8 twice
          asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
              : "+f"(d[i / 2][0]), "+f"(d[i / 2][1]), "+f"(d[i / 2][2]), "+f"(d[i / 2][3])
              : "r"(x[u][i].word[p]), "r"(x[u][(i + 1) % TILES].word[p]), "r"(column));
      }
#pragma unroll
      for (int i = 0; i < TILES; ++i) {
        half2 pair = __floats2half2_rn(d[i / 2][i % 2 * 2], d[i / 2][i % 2 * 2 + 1]);
        z[i].word[j] = *(unsigned*)&pair;
      }
    }
#pragma unroll
    for (int i = 0; i < TILES; ++i) ((Piece*)c)[(first + u) * SIDE * 4 + 32 * i + lane] = z[i];
  }
}
