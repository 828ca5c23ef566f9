// C = A * B^T in one pass, on the matrix units of NVIDIA's Hopper GPUs. onepass.h has the method.
//
//   TALL, THIN  the work-group's tile of C, as in sides.h; multiples of 64 and of 32
//   TEAMS       groups of four warps, each with a share of k and a pace of its own
//   STAGES      lines of each row that a team's ring holds
//
// Copies are several times quicker as whole, aligned lines of 128 bytes. So each row is copied as it lies in memory,
// wherever it starts, and 32 steps of it are read from two lines of the ring. Of each 32 rows, a "block", a warp
// takes every fourth, and has a ring of its own. Its tall rows go to registers, and its thin ones, split, to the team.
#include "dialect.h"
#include "ptx.h"
#include "sides.h"

#define THREADS (128 * TEAMS)
#define AT(row, col) ((row) * COLS + (row) / (FLIP ? 8 : 4) + (col))  // the skew spreads the banks
#include "onepass.h"

#define STRIPS (TALL / 64)
#define STAGE ((TALL + THIN) / 32 * 1024)  // bytes, in a warp's ring
#define HALVES (2 * THIN * 128)            // bytes of a line's thin rows, his and then los

// How far row `g` of a warp's eight starts into its first line, in floats.
INLINE uint shift_of(uint g, int k) { return (4 * g + get_local_id(0) / 32 % 4) * k % 32; }

// Where a float of that row's line is in a block. Rows that start alike are swizzled, to spread the banks.
INLINE uint place_in_block(uint g, uint position, int k) {
    const uint swizzle = k % 2 ? 0 : k % 4 ? g / 4 : k % 8 ? g / 2 : g;
    return g * 128 + (4 * position ^ 16 * swizzle);
}

// The chunk of 16 bytes that a lane copies from each line of one row in every block.
typedef struct {
    ulong tall, thin;  // its address in the first line of the first block
    uint to;           // and in the ring's first stage
    int row, column;
} Chunk;

INLINE Chunk chunk_in_row(uint g, Tile tile, int k, uint ring) {
    const uint position = get_local_id(0) % 8 * 4;
    const int row = 4 * g + get_local_id(0) / 32 % 4, column = position - shift_of(g, k);
    const long offset = (long)row * k + column;
    Chunk chunk = {(ulong)(tile.tall.values + offset), (ulong)(tile.thin.values + offset),
                   ring + place_in_block(g, position, k), row, column};
    asm volatile("" : "+l"(chunk.tall), "+l"(chunk.thin), "+r"(chunk.to));  // or each copy would work them out again
    return chunk;
}

// Rows past the edge are left as they are: their sums are never used.
INLINE void request_blocks(uint to, ulong from, int blocks, int rows, int k, uint bytes) {
    UNROLL for (int block = 0; block < blocks; block++)
        asm volatile("{.reg .pred p; .reg .u64 from; setp.gt.s32 p, %2, %3; mad.wide.u32 from, %4, %5, %1;"
                     "@p cp.async.cg.shared.global [%0], [from], 16, %6;}"
                     :: "r"(to + block * 1024), "l"(from), "r"(rows), "r"(32 * block), "r"(k), "r"(128 * block),
                        "r"(bytes) : "memory");
}

INLINE void request_stage(uint stage, const Chunk chunks[2], Tile tile, int k, uint step, int end, bool whole) {
    UNROLL for (int h = 0; h < 2; h++) {
        const Chunk chunk = chunks[h];
        const uint bytes = whole ? 16 : 4 * clamp(end - (int)step - chunk.column, 0, 4);
        request_blocks(chunk.to + stage, chunk.tall + 4ul * step, TALL / 32, tile.tall.rows - chunk.row, k, bytes);
        request_blocks(chunk.to + stage + TALL * 32, chunk.thin + 4ul * step, THIN / 32, tile.thin.rows - chunk.row, k, bytes);
    }
}

// Starts to copy the lines that hold `step`. What lies past `end` becomes zero.
INLINE void request(uint stage, const Chunk chunks[2], Tile tile, int k, int step, int end) {
    if (step + 32 <= end) request_stage(stage, chunks, tile, k, step, end, true);
    else if (step < end + 32) request_stage(stage, chunks, tile, k, step, end, false);
    asm volatile("cp.async.commit_group;");
}

// A lane has every fourth step of one row in each block, as the matrix units take them.
INLINE void read_block(float values[8], __local const char* ring, const uint places[8], int block) {
    UNROLL for (int i = 0; i < 8; i++) values[i] = *(__local const float*)(ring + places[i] + block * 1024);
}

// A warp's eight rows of a block lie together in `halves`, swizzled the way wgmma reads them.
INLINE void share_block(uint halves, const uint values[8], int block) {
    const uint lane = get_local_id(0) % 32, row = 32 * block + get_local_id(0) / 32 % 4 * 8 + lane % 8;
    UNROLL for (int i = 0; i < 8; i += 4)
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                     :: "r"(halves + row * 128 + (i + lane / 8 ^ lane % 8) * 16),
                        "r"(values[i]), "r"(values[i + 1]), "r"(values[i + 2]), "r"(values[i + 3]) : "memory");
}

INLINE void sync_team(uint team) { asm volatile("bar.sync %0, 128;" :: "r"(team + 1) : "memory"); }

// The thin rows are multiplied in pieces, as wide as they allow.
#if THIN % 64 == 0
#define WIDE 64
#define PART THIRTY_TWO
#define PRODUCT "m64n64k8.f32.tf32.tf32 " THIRTY_TWO_OPERANDS ", {%32,%33,%34,%35}, %36, %37"
#else
#define WIDE 32
#define PART(use, x) SIXTEEN(use, x, 0)
#define PRODUCT "m64n32k8.f32.tf32.tf32 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}, " \
                "{%16,%17,%18,%19}, %20, %21"
#endif
#define WGMMA(use, tall, thin, i, add) \
    asm volatile(SM_90A("wgmma.mma_async.sync.aligned." PRODUCT ", 1, 1;") : PART(use, part) \
                 : "r"(tall[i]), "r"(tall[8 + i]), "r"(tall[i + 1]), "r"(tall[9 + i]), \
                   "l"(descriptor(thin + i)), "n"(add) : "memory")
#define ADD_THE_REST(tall, thin) \
    WGMMA("+f", tall, thin, 2, 1); WGMMA("+f", tall, thin, 4, 1); WGMMA("+f", tall, thin, 6, 1)

// Matrix units truncate as they add. So the small terms go first, and long sums are kept outside.
INLINE void multiply_piece(float* sums, const uint hi[16], const uint lo[16], uint thin_hi) {
    const uint thin_lo = thin_hi + THIN * 8;
    float part[WIDE / 2];
    asm volatile(SM_90A("wgmma.fence.sync.aligned;") ::: "memory");
    WGMMA("=f", lo, thin_hi, 0, 0); ADD_THE_REST(lo, thin_hi);
    WGMMA("+f", hi, thin_lo, 0, 1); ADD_THE_REST(hi, thin_lo);
    WGMMA("+f", hi, thin_hi, 0, 1); ADD_THE_REST(hi, thin_hi);
    asm volatile(SM_90A("wgmma.commit_group.sync.aligned;") SM_90A("wgmma.wait_group.sync.aligned 0;")
                 : PART("+f", part) :: "memory");
    add_now(sums, part, WIDE / 2);
}

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void gemm(int m, int n, int k, int slices, __global const float* restrict a, __global const float* restrict b,
          __global float* restrict c, __global float4* partials, __global uint* counters) {
    DECLARE_LOCAL(char, memory, LARGER(TEAMS * (HALVES + 4 * STAGES * STAGE), 4 * ENDING_FLOATS));
    SHARED uint flag;
    const uint lane = get_local_id(0) % 32;
    uint warp = get_local_id(0) / 32;
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(warp));  // shows the compiler that lanes agree on it
    const uint team = warp / 4, halves = shared_address(memory) + team * HALVES;
    __local const char* ring = memory + TEAMS * HALVES + warp * STAGES * STAGE;
    const Tile tile = own_tile(m, n, k, a, b, c);
    const int2 slice = share_of(k, 32, get_group_id(1), slices), share = share_of(slice.y - slice.x, 32, team, TEAMS);
    const int start = slice.x + share.x, end = slice.x + share.y;

    const Chunk chunks[2] = {chunk_in_row(lane / 8, tile, k, shared_address(ring)),
                             chunk_in_row(lane / 8 + 4, tile, k, shared_address(ring))};
    _Pragma("unroll 1") for (int s = 0; s < STAGES; s++)
        request(s * STAGE, chunks, tile, k, start + 32 * s, end);
    uint places[8], current = 0;
    UNROLL for (int i = 0; i < 8; i++) {
        const uint position = shift_of(lane / 4, k) + 4 * i + lane % 4;
        places[i] = position / 32 * STAGE + place_in_block(lane / 4, position % 32, k);
    }
    float sums[STRIPS][THIN / 2] = {0};

    _Pragma("unroll 1") for (int step = start; step < end; step += 32) {
        asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
        sync_team(team);
        UNROLL for (int block = 0; block < THIN / 32; block++) {
            float values[8];
            uint hi[8], lo[8];
            read_block(values, ring, places, TALL / 32 + block);
            split(hi, lo, values, 8);
            share_block(halves, hi, block);
            share_block(halves + THIN * 128, lo, block);
        }
        float tall[STRIPS][16];
        UNROLL for (int block = 0; block < TALL / 32; block++)
            read_block(tall[block / 2] + block % 2 * 8, ring, places, block);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        sync_team(team);

        request(current, chunks, tile, k, step + 32 * STAGES, end);
        current = current == (STAGES - 1) * STAGE ? 0 : current + STAGE;
        // One stage on, round the ring: a place that is too small for the subtraction wraps to a huge number.
        UNROLL for (int i = 0; i < 8; i++) places[i] = min(places[i] + STAGE, places[i] - (STAGES - 1) * STAGE);
        UNROLL for (int strip = 0; strip < STRIPS; strip++) {
            uint hi[16], lo[16];
            split(hi, lo, tall[strip], 16);
            UNROLL for (int e = 0; e < 16; e++) asm volatile("" : "+r"(hi[e]), "+r"(lo[e]));  // ready before the fence
            UNROLL for (int p = 0; p < THIN; p += WIDE) multiply_piece(sums[strip] + p / 2, hi, lo, halves / 16 + p * 8);
        }
    }

    asm volatile("cp.async.wait_all;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int strip = 0; strip < STRIPS; strip++)
        UNROLL for (int e = 0; e < THIN / 2; e++)
            leave_sum((__local float*)memory, team, 64 * strip + e / 2 % 2 * 32 + lane / 4 * 4 + warp % 4,
                      e / 16 * 32 + (lane % 4 * 2 + e % 2) * 4 + e / 4 % 4, sums[strip][e]);
    finish(tile, n, k, slice, slices, (__local float*)memory, &flag, partials, counters);
}
