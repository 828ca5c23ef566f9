// C = A * B^T, as accurate as float32, on the half-precision matrix units of NVIDIA GPUs with
// compute capability 8.0 or later. split.h has the method and the first kernel.
//
//   BM, BN  the work-group's tile of C
//   STRIPS  strips of 16 rows in a warp's share of the tile, which is 64 wide
//   STAGES  slabs of 16 steps that local memory holds

// The shape of the float32 fallback, which also sets THREADS.
#define BK 8
#define TM 8
#define TN (4 * STRIPS)
#define LANES 4
#define UNROLLED 0
#include "split.h"

// A stage has half of a line for each row of A, then of B, swizzled to spread its banks.
#define STAGE ((BM + BN) * 4)
#define STAGED(row, chunk) ((row) * 4 + ((chunk) ^ (row) / 2 % 4))

INLINE void copy_rows(__local uint4* to, __global const uint4* tile, int rows, uint slab) {
    const uint row = get_local_id(0) / 4, chunk = get_local_id(0) % 4;
    to += STAGED(row, chunk);
    tile += (size_t)(slab / 2) * rows * 8 + CHUNK(row, slab % 2 * 4 + chunk);
    UNROLL for (int r = 0; r < rows; r += THREADS / 4)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(shared_address(to + r * 4)), "l"(tile + r * 8)
                     : "memory");
}

INLINE void request(__local uint4* stage, __global const uint4* a, __global const uint4* b, int slab, int slabs) {
    if (slab < slabs) {
        copy_rows(stage, a, BM, slab);
        copy_rows(stage + BM * 4, b, BN, slab);
    }
    asm volatile("cp.async.commit_group;");
}

INLINE float4 mma(uint4 a, uint2 b, float4 sum) {
    float x, y, z, w;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%10,%11,%12,%13};"
        : "=f"(x), "=f"(y), "=f"(z), "=f"(w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y), "f"(sum.x), "f"(sum.y), "f"(sum.z), "f"(sum.w));
    return make_float4(x, y, z, w);
}

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void gemm(int m, int n, int k, __global const float* restrict a, __global const float* restrict b,
          __global float* restrict c, __global const uint4* restrict halves, __global const float2* restrict facts) {
    SHARED uint4 stages[LOCAL_CHUNKS(STAGES * STAGE)];
    const uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32;
    const uint top = warp / (BN / 64) * STRIPS * 16, left = warp % (BN / 64) * 64;
    const int2 origin = tile_origin(m, n);
    const int slabs = (k + 15) / 16;
    __global const uint4* tile_a = halves + tile_start(origin.x, k);
    __global const uint4* tile_b = halves + tile_start(first_row_of_b(m) + origin.y, k);
    float sums[STRIPS][32] = {0};

    UNROLL for (int slab = 0; slab < STAGES - 1; slab++) request(stages + slab * STAGE, tile_a, tile_b, slab, slabs);
    int current = 0, spent = STAGES - 1;
    _Pragma("unroll 1") for (int slab = 0; slab < slabs; slab++) {
        asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
        barrier(CLK_LOCAL_MEM_FENCE);
        __local const uint4* stage = stages + current * STAGE;
        uint4 hi[STRIPS], lo[STRIPS];
        UNROLL for (int i = 0; i < STRIPS; i++) {
            hi[i] = load_fragment(stage + (top + i * 16) * 4 + STAGED(lane % 16, lane / 16));
            lo[i] = load_fragment(stage + (top + i * 16) * 4 + STAGED(lane % 16, lane / 16 + 2));
        }
        request(stages + spent * STAGE, tile_a, tile_b, slab + STAGES - 1, slabs);
        UNROLL for (int j = 0; j < 8; j++) {
            const uint4 hi_lo = load_fragment(stage + (BM + left + j * 8) * 4 + STAGED(lane % 8, lane / 8));
            const uint2 b_hi = make_uint2(hi_lo.x, hi_lo.y), b_lo = make_uint2(hi_lo.z, hi_lo.w);
            UNROLL for (int i = 0; i < STRIPS; i++) {
                // Matrix units truncate as they add. So the small terms go first, and long sums are kept outside.
                const float4 part = mma(hi[i], b_hi, mma(lo[i], b_hi, mma(hi[i], b_lo, ZEROS)));
                float* sum = sums[i] + 4 * j;
                sum[0] += part.x, sum[1] += part.y, sum[2] += part.z, sum[3] += part.w;
            }
        }
        spent = current;
        current = current == STAGES - 1 ? 0 : current + 1;
    }

    __local Ending* ending = begin_ending(stages);
    UNROLL for (int i = 0; i < STRIPS; i++)
        store_piece(m, n, c, facts, origin + make_int2(top + i * 16, left), sums[i], ending);
    settle(m, n, k, a, b, c, origin, ending);
}
