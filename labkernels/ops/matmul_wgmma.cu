// float16 C = A B on Hopper (sm_90a), summed in float32. N and K are multiples of 8. The ideas, in
// the order in which they pay:
//  1. wgmma: four warps (a warpgroup) start one 64 x BN x 16 product, straight from shared memory,
//     and carry on while it runs.
//  2. TMA: one thread asks for a whole tile, and a copy engine fetches it, swizzles it, and fills
//     in zeros past the matrix's edge. A TensorMap, made on the host, describes the matrix.
//  3. Roles: one warpgroup only produces tiles and the others only consume them, each for
//     64 rows of C. They meet at a ring of stages, each with a `full` and an `empty` barrier.
//  4. Persistence: there is one block for each multiprocessor, and it loops over tiles of C. The
//     producer is fetching the next tile while the consumers store this one.
//  5. Clusters: two blocks work on tiles one above the other. They need the same tiles of B, so
//     each fetches half and multicasts it to both.
//  6. Results leave through shared memory and TMA too, a box at a time during the first steps of
//     the next tile, so that the tensor cores do not wait for them.
//  7. Tiles are visited in bands, so that the blocks running at one time share their inputs in L2.
#include <cuda_fp16.h>

struct alignas(64) TensorMap { unsigned long long opaque[16]; };
constexpr int BK = 64, BOX = 64 * 64 * 2;  // TMA moves boxes of 64 x 64 halves: 128-byte rows

__device__ void wait(unsigned barrier, unsigned parity) {
  asm volatile("{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra AGAIN; }"
               ::"r"(barrier), "r"(parity) : "memory");
}

__device__ void arrive_in_block(unsigned barrier, unsigned rank) {
  asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [there]; }"
               ::"r"(barrier), "r"(rank) : "memory");
}

template <int BLOCKS> __device__ void load_box(unsigned to, const TensorMap& map, int x, int y, int z, unsigned barrier) {
  if constexpr (BLOCKS == 1)
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];"
                 ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(barrier) : "memory");
  else
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1, {%2, %3, %4}], [%5], %6;"
                 ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(barrier), "h"((unsigned short)3) : "memory");
}

// Tells wgmma where a tile is: its address, the bytes from one box to the next and from 8 rows to the next 8, and the swizzle.
__device__ unsigned long long descriptor(unsigned address) {
  return (address & 0x3FFFF) >> 4 | (BOX >> 4) << 16 | (1024ull >> 4) << 32 | 1ull << 62;
}

// The instruction names every one of a thread's BN / 2 sums.
#define UP_TO_128 \
  "%3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18" \
  ", %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34" \
  ", %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50" \
  ", %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66"
#define UP_TO_192 \
  ", %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82" \
  ", %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98"
#define UP_TO_256 \
  ", %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114" \
  ", %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129, %130"
#define SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS_32(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12), SUMS_4(i + 16), SUMS_4(i + 20), SUMS_4(i + 24), SUMS_4(i + 28)
#define WGMMA(N, NAMES, ...)                                                                                      \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %2, 0; wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {" \
               NAMES "}, %0, %1, adds, 1, 1, 0, 1; }" : "+l"(a), "+l"(b), "+r"(adds), __VA_ARGS__)

template <int BN> __device__ void multiply(float (&d)[BN / 2], unsigned long long a, unsigned long long b, int adds) {
  if constexpr (BN == 128) WGMMA(128, UP_TO_128, SUMS_32(0), SUMS_32(32));
  if constexpr (BN == 192) WGMMA(192, UP_TO_128 UP_TO_192, SUMS_32(0), SUMS_32(32), SUMS_32(64));
  if constexpr (BN == 256) WGMMA(256, UP_TO_128 UP_TO_192 UP_TO_256, SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96));
}

template <int BM, int BN, int STAGES, int CLUSTER>
__global__ void __launch_bounds__(128 + 2 * BM, 1) __cluster_dims__(CLUSTER, 1, 1)
matmul_wgmma(const __grid_constant__ TensorMap c, const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
             int m, int n, int k, int batch, int a_step, int b_step, int band) {
  constexpr int CONSUMERS = BM / 64, STAGE_BYTES = (BM + BN) / 64 * BOX;
  constexpr int OUTBOXES = 4 / CONSUMERS;  // each consumer's room for results
  extern __shared__ unsigned char memory[];
  unsigned stages = (__cvta_generic_to_shared(memory) + 1023) & ~1023;  // the swizzle repeats every 1,024 bytes
  unsigned results = stages + STAGES * STAGE_BYTES, full = results + 4 * BOX, empty = full + 8 * STAGES;
  int group = threadIdx.x / 128, t = threadIdx.x % 128, rank = blockIdx.x % CLUSTER;

  if (threadIdx.x == 32)
    asm volatile("prefetch.tensormap [%0]; prefetch.tensormap [%1]; prefetch.tensormap [%2];" ::"l"(&a), "l"(&b), "l"(&c));
  if (threadIdx.x < STAGES) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(full + 8 * t));
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(empty + 8 * t), "n"(CONSUMERS * CLUSTER));
    asm volatile("fence.mbarrier_init.release.cluster;");
  }
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");  // the other block will use our barriers

  int down = (m + BM * CLUSTER - 1) / (BM * CLUSTER), across = (n + BN - 1) / BN, steps = (k + BK - 1) / BK;
  int top, left, matrix, stage = 0, parity = 0;
  auto locate = [&](int tile) {
    matrix = tile / (down * across), tile %= down * across;
    int first = tile / (band * across) * band, height = min(band, down - first), within = tile - first * across;
    int column = first / band % 2 ? across - 1 - within / height : within / height;  // there and back again
    top = ((first + within % height) * CLUSTER + rank) * BM, left = column * BN;
  };
  auto advance = [&] { if (++stage == STAGES) stage = 0, parity ^= 1; };

  if (group == 0) {
    if (CONSUMERS > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(CONSUMERS == 2 ? 40 : 32));  // the consumers need the registers
    for (int tile = blockIdx.x / CLUSTER; t == 0 && tile < batch * down * across; tile += gridDim.x / CLUSTER) {
      locate(tile);
      for (int step = 0; step < steps; ++step, advance()) {
        unsigned to = stages + stage * STAGE_BYTES, arrived = full + 8 * stage;
        wait(empty + 8 * stage, parity ^ 1);
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrived), "n"(STAGE_BYTES) : "memory");
        load_box<1>(to, a, step * BK, top, matrix * a_step, arrived);  // A's box is BM rows high
        for (int box = rank; box < BN / 64; box += CLUSTER)
          load_box<CLUSTER>(to + (CONSUMERS + box) * BOX, b, left + 64 * box, step * BK, matrix * b_step, arrived);
      }
    }
  } else {
    if (CONSUMERS > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMERS == 2 ? 232 : 160));
    float sum[BN / 2];
    unsigned held[BN / 4], previous = 0;  // the last tile's results, as pairs of halves
    int strip = group - 1, stored = 0, held_top = -1, held_left = 0, held_matrix = 0;

    auto take_step = [&](int step) {
      unsigned from = stages + stage * STAGE_BYTES;
      wait(full + 8 * stage, parity);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
      for (int p = 0; p < BK / 16; ++p)
        multiply<BN>(sum, descriptor(from + strip * BOX + p * 32), descriptor(from + CONSUMERS * BOX + p * 2048), step | p);
      // Leave this step's products running, and hand back the stage of the step before.
      asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
      if (step > 0 && t < CLUSTER) arrive_in_block(previous, t);
      previous = empty + 8 * stage;
      advance();
    };
    auto store_box = [&](int box) {
      unsigned to = results + (OUTBOXES * strip + stored++ % OUTBOXES) * BOX;
      if (t == 0) asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(OUTBOXES - 1) : "memory");
      asm volatile("bar.sync %0, 128;" ::"r"(group) : "memory");  // TMA has emptied this box
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        unsigned *pairs = held + 16 * box + 4 * j, row = t / 32 * 16 + t % 16, chunk = 2 * j + t % 32 / 16;
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     ::"r"(to + row * 128 + (chunk ^ row % 8) * 16), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]) : "memory");
      }
      asm volatile("fence.proxy.async.shared::cta; bar.sync %0, 128;" ::"r"(group) : "memory");  // TMA must see those stores
      if (t == 0)
        asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4]; cp.async.bulk.commit_group;"
                     ::"l"(&c), "r"(held_left + 64 * box), "r"(held_top), "r"(held_matrix), "r"(to) : "memory");
    };
    auto store_held = [&] {
#pragma unroll
      for (int box = 0; box < BN / 64; ++box) store_box(box);
      held_top = -1;
    };

    for (int tile = blockIdx.x / CLUSTER; tile < batch * down * across; tile += gridDim.x / CLUSTER) {
      int step = 0;
      if (CONSUMERS <= 2 && held_top >= 0)
#pragma unroll
        for (int box = 0; box < BN / 64; ++box) take_step(step++), store_box(box);
      while (step < steps) take_step(step++);
      locate(tile);
      asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
      if (t < CLUSTER) arrive_in_block(previous, t);
#pragma unroll
      for (int i = 0; i < BN / 4; ++i)
        asm volatile("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(held[i]) : "f"(sum[2 * i]), "f"(sum[2 * i + 1]));
      held_top = top + 64 * strip, held_left = left, held_matrix = matrix;
      // Three consumers have no registers to hold results in, and a short K no steps to hide them behind.
      if (CONSUMERS > 2 || steps < BN / 64) store_held();
    }
    if (CONSUMERS <= 2 && held_top >= 0) store_held();
    if (t == 0) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  }
  // A block's shared memory must outlive the other block's last signal to it.
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}
