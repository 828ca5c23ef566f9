// C = A * B^T, as accurate as float32, on the half-precision matrix units of NVIDIA's Hopper GPUs.
// split.h has the method and the first kernel.
//
//   BM, BN  the work-group's tile of C; each group of four warps takes 64 rows, in pieces 64 wide
//   STAGES  lines of each row that local memory holds
//   AHEAD   1 to start a piece before the last one is added up, at the cost of 32 registers
//   SLICES  work-groups that share a tile, each with a part of k, for when tiles are few

// The shape of the float32 fallback, which also sets THREADS.
#define BK 8
#define TM 8
#define TN (BN / 16)
#define LANES 4
#define UNROLLED 0
#include "split.h"
#define POOLED (BN / 8)
#include "pool.h"
#include "ptx.h"

#define STAGE ((BM + BN) * 8)
#define PIECES (BN / 64)

INLINE void copy_lines(__local uint4* to, __global const uint4* from, int rows, __local ulong* arrival) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :: "r"(shared_address(to)), "l"(from), "r"(rows * 128), "r"(shared_address(arrival)) : "memory");
}

// Has the copy engine fill a stage, and signal `arrival` when it has.
INLINE void request(__local uint4* stage, __local ulong* arrival, __global const uint4* a, __global const uint4* b,
                    size_t line) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :: "r"(shared_address(arrival)), "n"(STAGE * 16) : "memory");
    copy_lines(stage, a + line * BM * 8, BM, arrival);
    copy_lines(stage + BM * 8, b + line * BN * 8, BN, arrival);
}

INLINE void await(__local ulong* arrival, uint parity) {
    uint arrived;
    do asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                    : "=r"(arrived) : "r"(shared_address(arrival)), "r"(parity) : "memory");
    while (!arrived);
}

#define FRAGMENT(f) "r"(f.x), "r"(f.y), "r"(f.z), "r"(f.w)
#define WGMMA(a, b, add) SM_90A("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 " \
    THIRTY_TWO_OPERANDS ", {" a "}, " b ", " add ", 1, 1, 0;")

// Starts one line's products for a piece: A's hi, lo, hi, lo are in registers, and B's in the stage.
// Matrix units truncate as they add. So the small terms go first, and long sums are kept outside.
INLINE void start_piece(float part[32], const uint4 a[4], __local const uint4* stage, int piece) {
    const uint b = shared_address(stage) / 16 + (BM + piece * 64) * 8;
    asm volatile(SM_90A("wgmma.fence.sync.aligned;")
                 WGMMA("%32,%33,%34,%35", "%49", "0") WGMMA("%36,%37,%38,%39", "%48", "1")
                 WGMMA("%40,%41,%42,%43", "%51", "1") WGMMA("%44,%45,%46,%47", "%50", "1")
                 WGMMA("%32,%33,%34,%35", "%48", "1") WGMMA("%40,%41,%42,%43", "%50", "1")
                 SM_90A("wgmma.commit_group.sync.aligned;")
                 : THIRTY_TWO("=f", part)
                 : FRAGMENT(a[0]), FRAGMENT(a[1]), FRAGMENT(a[2]), FRAGMENT(a[3]),
                   "l"(descriptor(b)), "l"(descriptor(b + 2)), "l"(descriptor(b + 4)), "l"(descriptor(b + 6))
                 : "memory");
}

INLINE void finish_piece(float sums[32], float part[32], bool next_is_started) {
    if (next_is_started) asm volatile(SM_90A("wgmma.wait_group.sync.aligned 1;") : THIRTY_TWO("+f", part) :: "memory");
    else asm volatile(SM_90A("wgmma.wait_group.sync.aligned 0;") : THIRTY_TWO("+f", part) :: "memory");
    add_now(sums, part, 32);
}

// Counts a warp out of a stage. True in one lane of the last warp.
INLINE bool last_to_leave(__local uint* departures) {
    uint before = 0;
    if (get_local_id(0) % 32 == 0)
        asm volatile("atom.shared.inc.u32 %0, [%1], %2;"
                     : "=r"(before) : "r"(shared_address(departures)), "n"(WARPS - 1) : "memory");
    return before == WARPS - 1;
}

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void gemm(int m, int n, int k, __global const float* restrict a, __global const float* restrict b,
          __global float* restrict c, __global const uint4* restrict halves, __global const float2* restrict facts,
          __global float4* partials, __global uint* counters) {
    DECLARE_LOCAL(uint4, stages, 16 * LOCAL_CHUNKS(STAGES * STAGE));
    SHARED ulong arrivals[STAGES];
    SHARED uint departures[STAGES], is_last;
    const uint id = get_local_id(0), lane = id % 32, top = id / 32 * 16;
    const int2 origin = tile_origin(m, n);
    const int share = (lines_per_row(k) + SLICES - 1) / SLICES, first = get_group_id(1) * share;
    const int lines = min(share, lines_per_row(k) - first);
    __global const uint4* tile_a = halves + tile_start(origin.x, k) + (size_t)first * BM * 8;
    __global const uint4* tile_b = halves + tile_start(first_row_of_b(m) + origin.y, k) + (size_t)first * BN * 8;
    float sums[PIECES][32] = {0}, parts[2][32];

    if (id == 0) {
        UNROLL for (int s = 0; s < STAGES; s++) {
            departures[s] = 0;
            asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(shared_address(arrivals + s)) : "memory");
        }
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        for (int s = 0; s < min(STAGES, lines); s++) request(stages + s * STAGE, arrivals + s, tile_a, tile_b, s);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint s = 0, parity = 0;
    _Pragma("unroll 1") for (int line = 0; line < lines; line++) {
        __local uint4* stage = stages + s * STAGE;
        await(arrivals + s, parity);
        uint4 fragments[4];
        UNROLL for (int f = 0; f < 4; f++)
            fragments[f] = load_fragment(stage + top * 8 + CHUNK(lane % 16, 2 * f + lane / 16));

        if (AHEAD) start_piece(parts[0], fragments, stage, 0);
        UNROLL for (int p = 0; p < PIECES; p++) {
            if (p + AHEAD < PIECES) start_piece(parts[(p + AHEAD) % 2], fragments, stage, p + AHEAD);
            finish_piece(sums[p], parts[p % 2], AHEAD && p + 1 < PIECES);
        }

        // The last warp to leave a stage has it filled again, so no warp waits for another.
        if (last_to_leave(departures + s) && line + STAGES < lines)
            request(stage, arrivals + s, tile_a, tile_b, line + STAGES);
        if (++s == STAGES) s = 0, parity ^= 1;
    }

    if (!pool((float*)sums, THREADS, SLICES, partials, counters, &is_last)) return;
    __local Ending* ending = begin_ending(stages);
    UNROLL for (int p = 0; p < PIECES; p++) store_piece(m, n, c, facts, origin + make_int2(top, p * 64), sums[p], ending);
    settle(m, n, k, a, b, c, origin, ending);
}
