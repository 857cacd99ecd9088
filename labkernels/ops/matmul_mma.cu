// float16 C = A B with mma.sync, summed in float32. N and K are multiples of 8.
// Where WMMA hides which lane holds what, here we choose it, and so can choose the layout in
// shared memory too: ldmatrix takes the address of each 16-byte row separately, which allows an
// XOR swizzle in place of padding. Tiles arrive by cp.async, STAGES - 1 steps ahead.
#include <cuda_fp16.h>

// The byte offset of 16-byte chunk `chunk` of a row. Any 8 rows in a run then cover all the banks.
template <int CHUNKS> __device__ unsigned swizzled(unsigned row, unsigned chunk) {
  return (row * CHUNKS + (chunk ^ (CHUNKS >= 8 ? row % 8 : row / (8 / CHUNKS) % CHUNKS))) * 16;
}

__device__ void copy_or_zero(unsigned to, const half* from, bool inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(inside ? 16 : 0));
}

template <int BM, int BN, int BK, int WM, int WN, int STAGES>
__global__ void __launch_bounds__(BM / WM * BN / WN * 32)
matmul_mma(half* __restrict__ c, const half* __restrict__ a, const half* __restrict__ b, int m, int n, int k,
           size_t a_step = 0, size_t b_step = 0) {
  constexpr int THREADS = BM / WM * BN / WN * 32, A_CHUNKS = BK / 8, B_CHUNKS = BN / 8, SLICES = BK / 16;
  constexpr int A_DOWN = THREADS / A_CHUNKS, B_DOWN = THREADS / B_CHUNKS, A_BYTES = BM * BK * 2, STAGE_BYTES = A_BYTES + BK * BN * 2;
  static_assert(BM % A_DOWN == 0 && BK % B_DOWN == 0 && SLICES % 2 == 0);
  extern __shared__ uint4 stages[];
  unsigned shared = __cvta_generic_to_shared(stages);
  a += blockIdx.z * a_step, b += blockIdx.z * b_step, c += (size_t)blockIdx.z * m * n;  // one of a batch

  int t = threadIdx.x, lane = t % 32, top = blockIdx.x * BM, left = blockIdx.y * BN;
  int a_row = t / A_CHUNKS, a_chunk = t % A_CHUNKS, b_row = t / B_CHUNKS, b_chunk = t % B_CHUNKS;
  const half* a_from = a + (size_t)(top + a_row) * k + a_chunk * 8;
  const half* b_from = b + (size_t)b_row * n + min(left + b_chunk * 8, n - 8);
  int depth = k;  // how much of K is yet to be fetched
  // A step's copies are issued in SLICES parts, so that they mix with the arithmetic.
  auto fetch = [&](unsigned to, int part) {
#pragma unroll
    for (int i = part; i < BM / A_DOWN; i += SLICES)
      copy_or_zero(to + swizzled<A_CHUNKS>(a_row + i * A_DOWN, a_chunk), a_from + (size_t)i * A_DOWN * k,
                   a_chunk * 8 < depth && top + a_row + i * A_DOWN < m);
#pragma unroll
    for (int i = part; i < BK / B_DOWN; i += SLICES)
      copy_or_zero(to + A_BYTES + swizzled<B_CHUNKS>(b_row + i * B_DOWN, b_chunk), b_from + (size_t)i * B_DOWN * n,
                   b_row + i * B_DOWN < depth);
    if (part == SLICES - 1) {
      asm volatile("cp.async.commit_group;");
      a_from += BK, b_from += (size_t)BK * n, depth -= BK;
    }
  };

  int row = t / 32 / (BN / WN) * WM, col = t / 32 % (BN / WN) * WN;
  float sum[WM / 16][WN / 8][4] = {};
  unsigned a_now[2][WM / 16][4], b_now[2][WN / 16][4];
  auto read = [&](int slot, unsigned from, int slice) {  // each lane names one row of four 8 x 8 matrices
#pragma unroll
    for (int i = 0; i < WM / 16; ++i) {
      unsigned* r = a_now[slot][i];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                   : "r"(from + swizzled<A_CHUNKS>(row + lane % 16, 2 * slice + lane / 16) + i * 16 * BK * 2));
    }
#pragma unroll
    for (int j = 0; j < WN / 16; ++j) {
      unsigned* r = b_now[slot][j];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                   : "r"(from + A_BYTES + swizzled<B_CHUNKS>(lane % 16, col / 8 + 2 * j + lane / 16) + slice * 16 * BN * 2));
    }
  };

#pragma unroll
  for (int i = 0; i < (STAGES - 1) * SLICES; ++i) fetch(shared + i / SLICES * STAGE_BYTES, i % SLICES);
  asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2));
  __syncthreads();
  unsigned reading = shared, filling = shared + (STAGES - 1) * STAGE_BYTES;
  read(0, reading, 0);
  for (int done = 0; done < k; done += BK) {
#pragma unroll
    for (int slice = 0; slice < SLICES; ++slice) {
      fetch(filling, slice);
      if (slice == SLICES - 1) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2));
        __syncthreads();  // the next stage has arrived for all, and all have finished reading this one
        filling = reading;
        reading = reading == shared + (STAGES - 1) * STAGE_BYTES ? shared : reading + STAGE_BYTES;
      }
      read((slice + 1) % 2, reading, (slice + 1) % SLICES);
#pragma unroll
      for (int i = 0; i < WM / 16; ++i)
#pragma unroll
        for (int jj = 0; jj < WN / 8; ++jj) {
          int j = i % 2 ? WN / 8 - 1 - jj : jj;
          float* d = sum[i][j];
          const unsigned *x = a_now[slice % 2][i], *y = b_now[slice % 2][j / 2] + j % 2 * 2;
          asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
              : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
              : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
        }
    }
  }

  // A lane holds two neighbours in row lane / 4 of each 16 x 8 result, and two more 8 rows down.
#pragma unroll
  for (int i = 0; i < WM / 8; ++i)
#pragma unroll
    for (int j = 0; j < WN / 8; ++j) {
      int r = top + row + i * 8 + lane / 4, q = left + col + j * 8 + lane % 4 * 2;
      const float* d = sum[i / 2][j] + i % 2 * 2;
      if (r < m && q < n) *(half2*)(c + (size_t)r * n + q) = __floats2half2_rn(d[0], d[1]);
    }
}
