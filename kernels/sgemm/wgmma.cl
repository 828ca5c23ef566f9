// C = A * B^T, as accurate as float32, on the half-precision matrix units of NVIDIA's Hopper GPUs.
// split.h has the method and the first kernel.
//
//   BM, BN  the work-group's tile of C; each group of four warps takes 64 rows, in pieces 64 wide
//   STAGES  lines of each row that local memory holds
//   AHEAD   1 to start a piece before the last one is added up, at the cost of 32 registers
//   SLICES  work-groups that share a tile, each with a part of k, for when tiles are few
//
// NVIDIA's OpenCL compiles for sm_90, which has neither wgmma nor more than 48 KB of local memory.
// Lines that need them are PTX comments here; hopper.py uncovers them and sets the target to sm_90a.

// The shape of the float32 fallback, which also sets THREADS.
#define BK 8
#define TM 8
#define TN (BN / 16)
#define LANES 4
#define UNROLLED 0
#include "split.h"

#ifdef __CUDACC__
#define SM_90A(line) line "\n"
#else
#define SM_90A(line) "\n//sm_90a " line "\n"
#endif
#define STAGE ((BM + BN) * 8)
#define PIECES (BN / 64)

INLINE __local uint4* declare_stages(void) {
    uint address;
    asm volatile(SM_90A(".shared .align 1024 .b8 stages[%1];") SM_90A("mov.u32 %0, stages;")
                 : "=r"(address) : "n"((int)LOCAL_CHUNKS(STAGES * STAGE) * 16));
    return (__local uint4*)shared_pointer(address);
}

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

#define FOUR(use, x, i) use(x[i]), use(x[i + 1]), use(x[i + 2]), use(x[i + 3])
#define PIECE(use, x) FOUR(use, x, 0), FOUR(use, x, 4), FOUR(use, x, 8), FOUR(use, x, 12), \
                      FOUR(use, x, 16), FOUR(use, x, 20), FOUR(use, x, 24), FOUR(use, x, 28)
#define FRAGMENT(f) "r"(f.x), "r"(f.y), "r"(f.z), "r"(f.w)
#define WGMMA(a, b, add) SM_90A("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 " \
    "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27," \
    "%28,%29,%30,%31}, {" a "}, " b ", " add ", 1, 1, 0;")

// Starts one line's products for a piece: A's hi, lo, hi, lo are in registers, and B's in the stage.
// Matrix units truncate as they add. So the small terms go first, and long sums are kept outside.
INLINE void start_piece(float part[32], const uint4 a[4], __local const uint4* stage, int piece) {
    // A descriptor: the address in chunks, 64 chunks from one 8 rows to the next, the 128-byte swizzle.
    const uint b = shared_address(stage) / 16 + (BM + piece * 64) * 8, layout = 64 | 1 << 30;
    asm volatile(SM_90A("wgmma.fence.sync.aligned;")
                 WGMMA("%32,%33,%34,%35", "%49", "0") WGMMA("%36,%37,%38,%39", "%48", "1")
                 WGMMA("%40,%41,%42,%43", "%51", "1") WGMMA("%44,%45,%46,%47", "%50", "1")
                 WGMMA("%32,%33,%34,%35", "%48", "1") WGMMA("%40,%41,%42,%43", "%50", "1")
                 SM_90A("wgmma.commit_group.sync.aligned;")
                 : PIECE("=f", part)
                 : FRAGMENT(a[0]), FRAGMENT(a[1]), FRAGMENT(a[2]), FRAGMENT(a[3]),
                   "l"(upsample(layout, b)), "l"(upsample(layout, b + 2)),
                   "l"(upsample(layout, b + 4)), "l"(upsample(layout, b + 6))
                 : "memory");
}

INLINE void finish_piece(float sums[32], float part[32], bool next_is_started) {
    if (next_is_started) asm volatile(SM_90A("wgmma.wait_group.sync.aligned 1;") : PIECE("+f", part) :: "memory");
    else asm volatile(SM_90A("wgmma.wait_group.sync.aligned 0;") : PIECE("+f", part) :: "memory");
    // As plain C, these would be put off to the end of the line, and the parts would spill.
    UNROLL for (int e = 0; e < 32; e++) asm volatile("add.f32 %0, %0, %1;" : "+f"(sums[e]) : "f"(part[e]));
}

// Counts a warp out of a stage. True in one lane of the last warp.
INLINE bool last_to_leave(__local uint* departures) {
    uint before = 0;
    if (get_local_id(0) % 32 == 0)
        asm volatile("atom.shared.inc.u32 %0, [%1], %2;"
                     : "=r"(before) : "r"(shared_address(departures)), "n"(WARPS - 1) : "memory");
    return before == WARPS - 1;
}

// Pools the sums of a tile's slices. True in the work-group that comes last, which then has their
// total. It adds them in a fixed order, so the result does not depend on which one that is.
INLINE bool pool(float sums[PIECES][32], __global float4* partials, __global uint* finished, __local uint* before) {
    partials += (size_t)get_group_id(0) * SLICES * (BM * BN / 4) + get_local_id(0);
    UNROLL for (int q = 0; q < PIECES * 8; q++) {
        const float* four = sums[q / 8] + q % 8 * 4;
        partials[get_group_id(1) * (BM * BN / 4) + q * THREADS] = make_float4(four[0], four[1], four[2], four[3]);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        uint count;
        asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(count) : "l"(finished) : "memory");
        *before = count;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (*before != SLICES - 1) return false;
    UNROLL for (int e = 0; e < PIECES * 32; e++) sums[e / 32][e % 32] = 0;
    _Pragma("unroll 1") for (int slice = 0; slice < SLICES; slice++)
        UNROLL for (int q = 0; q < PIECES * 8; q++) {
            const float4 partial = partials[slice * (BM * BN / 4) + q * THREADS];
            float* four = sums[q / 8] + q % 8 * 4;
            four[0] += partial.x, four[1] += partial.y, four[2] += partial.z, four[3] += partial.w;
        }
    return true;
}

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void gemm(int m, int n, int k, __global const float* restrict a, __global const float* restrict b,
          __global float* restrict c, __global const uint4* restrict halves, __global const float2* restrict facts,
          __global float4* partials, __global uint* finished) {
    __local uint4* stages = declare_stages();
    SHARED ulong arrivals[STAGES];
    SHARED uint departures[STAGES], slices_before;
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

    if (SLICES > 1 && !pool(sums, partials, finished + get_group_id(0), &slices_before)) return;
    __local Ending* ending = begin_ending(stages);
    UNROLL for (int p = 0; p < PIECES; p++) store_piece(m, n, c, facts, origin + make_int2(top, p * 64), sums[p], ending);
    settle(m, n, k, a, b, c, origin, ending);
}
