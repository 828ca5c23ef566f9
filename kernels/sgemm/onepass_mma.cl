// C = A * B^T in one pass, on the matrix units of NVIDIA GPUs with compute capability 8.0 or later.
// onepass.h has the method.
//
//   TALL, THIN  the work-group's tile of C, as in sides.h
//   TEAMS       groups of warps that lie along k, each with a line of 32 steps in every stage
//   STAGES      stages that local memory holds
#include "dialect.h"
#include "ptx.h"
#include "sides.h"

#define STRIPS (TALL > 16 ? 2 : 1)   // of 16 tall rows, that a warp takes with all the thin ones
#define DOWN (TALL / (16 * STRIPS))  // warps in a team
#define THREADS (32 * DOWN * TEAMS)
#define AT(row, col) ((row) * (COLS + 1) + (col))
#include "onepass.h"

// A row in a stage is as far off a multiple of 16 bytes as it is in memory, so any row is copied in aligned chunks
// of that size. Lanes read 8 floats apart, and with this pitch their vectors fall into different banks.
#define STEPS (32 * TEAMS)
#define PITCH (STEPS + 4 + K_MOD_4)
#define CHUNKS (STEPS / 4 + (K_MOD_4 != 0))
#define STAGE ((TALL + THIN) * PITCH)

// Starts to copy one chunk of a stage's rows, of which only the next `steps` count; the rest becomes zero.
// Rows past the edge are left as they are: their sums are never used. The L1 cache joins chunks that straddle sectors.
INLINE void request_chunk(__local float* to, Side side, int k, uint chunk, int step, int steps) {
    const uint row = chunk / CHUNKS;
    const int column = chunk % CHUNKS * 4 - row * K_MOD_4 % 4;
    const uint offset = 4 * (row * k + column), bytes = steps > STEPS + 3 ? 16 : 4 * clamp(steps - column, 0, 4);
    if (row < side.rows)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;"
                     :: "r"(shared_address(to + row * PITCH + column)),
                        "l"((__global const char*)(side.values + step) + offset), "r"(bytes) : "memory");
}

INLINE void request_stage(__local float* stage, Tile tile, int k, int step, int steps) {
    UNROLL for (int first = 0; first < TALL * CHUNKS; first += THREADS)
        request_chunk(stage, tile.tall, k, first + get_local_id(0), step, steps);
    UNROLL for (int first = 0; first < THIN * CHUNKS; first += THREADS)
        request_chunk(stage + TALL * PITCH, tile.thin, k, first + get_local_id(0), step, steps);
}

INLINE void request(__local float* stage, Tile tile, int k, int step, int end) {
    if (end - step > STEPS + 3) request_stage(stage, tile, k, step, STEPS + 4);  // where the sizes are constants
    else if (end > step) request_stage(stage, tile, k, step, end - step);
    asm volatile("cp.async.commit_group;");
}

INLINE void read_split(uint his[4], uint los[4], __local const float* from) {
    Vector vectors[4 / WIDTH];
    UNROLL for (int v = 0; v < 4 / WIDTH; v++) vectors[v] = ((__local const Vector*)from)[v];
    split(his, los, (float*)vectors, 4);
}

// Eight steps, two from each lane, of a strip's upper and lower rows and of 8 thin rows.
INLINE void mma(float part[4], const uint* upper, const uint* lower, const uint* thin) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(part[0]), "+f"(part[1]), "+f"(part[2]), "+f"(part[3])
        : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(thin[0]), "r"(thin[1]));
}

// The order of a line's steps is free, so each lane takes 8 that lie together.
INLINE void multiply_line(float sums[STRIPS][THIN / 8][4], __local const float* tall, __local const float* thin) {
    const int lane = get_local_id(0) % 32;
    UNROLL for (int step = 0; step < 8; step += 4) {
        const int own = lane / 4 * PITCH + lane % 4 * 8 + step;
        uint hi[2 * STRIPS][4], lo[2 * STRIPS][4], thin_hi[4], thin_lo[4];
        UNROLL for (int i = 0; i < 2 * STRIPS; i++) read_split(hi[i], lo[i], tall + i * 8 * PITCH + own);
        UNROLL for (int j = 0; j < THIN / 8; j++) {
            read_split(thin_hi, thin_lo, thin + j * 8 * PITCH + own);
            UNROLL for (int i = 0; i < STRIPS; i++) {
                // Matrix units truncate as they add. So the small terms go first, and long sums are kept outside.
                float part[4] = {0};
                UNROLL for (int e = 0; e < 4; e += 2) {
                    mma(part, lo[2 * i] + e, lo[2 * i + 1] + e, thin_hi + e);
                    mma(part, hi[2 * i] + e, hi[2 * i + 1] + e, thin_lo + e);
                }
                UNROLL for (int e = 0; e < 4; e += 2) mma(part, hi[2 * i] + e, hi[2 * i + 1] + e, thin_hi + e);
                UNROLL for (int e = 0; e < 4; e++) sums[i][j][e] += part[e];
            }
        }
    }
}

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void gemm(int m, int n, int k, int slices, __global const float* restrict a, __global const float* restrict b,
          __global float* restrict c, __global float4* partials, __global uint* counters) {
    DECLARE_LOCAL(float, memory, 4 * LARGER(STAGES * STAGE, ENDING_FLOATS));
    SHARED uint flag;
    const uint lane = get_local_id(0) % 32, team = get_local_id(0) / (32 * DOWN);
    const uint top = get_local_id(0) / 32 % DOWN * 16 * STRIPS;
    const Tile tile = own_tile(m, n, k, a, b, c);
    const int2 slice = share_of(k, 32, get_group_id(1), slices);
    float sums[STRIPS][THIN / 8][4] = {0};

    _Pragma("unroll 1") for (int s = 0; s < STAGES - 1; s++)
        request(memory + s * STAGE, tile, k, slice.x + s * STEPS, slice.y);
    int current = 0, spent = STAGES - 1;
    _Pragma("unroll 1") for (int step = slice.x; step < slice.y; step += STEPS) {
        asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
        barrier(CLK_LOCAL_MEM_FENCE);
        request(memory + spent * STAGE, tile, k, step + (STAGES - 1) * STEPS, slice.y);
        __local const float* line = memory + current * STAGE + 32 * team;
        if (step + 32 * (int)team < slice.y) multiply_line(sums, line + top * PITCH, line + TALL * PITCH);
        spent = current;
        current = current == STAGES - 1 ? 0 : current + 1;
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < STRIPS; i++)
        UNROLL for (int j = 0; j < THIN / 8; j++)
            UNROLL for (int e = 0; e < 4; e++)
                leave_sum(memory, team, top + 16 * i + e / 2 * 8 + lane / 4, 8 * j + lane % 4 * 2 + e % 2, sums[i][j][e]);
    finish(tile, n, k, slice, slices, memory, &flag, partials, counters);
}
