// One BM x BN tile of C = A * B^T in plain float32, computed by a work-group of THREADS items.
//
//   BK         steps of k that pass through local memory at a time, as a "slab"
//   TM, TN     the block of C that one item keeps in registers, in multiples of 4
//   LANES      neighbouring items that lie side by side; the next ones go below them
//   UNROLLED   1 to unroll all of a slab's steps, which can overflow the instruction cache
//   BAND       rows of tiles that run together, and so share rows of B in the cache
//   ALIGNED    1 if k is a multiple of 4, so that rows of A and B can be read as float4
//   ALIGNED_C  the same for n and C
#include "dialect.h"

#define ITEMS_M (BM / TM)
#define ITEMS_N (BN / TN)
#define THREADS (ITEMS_M * ITEMS_N)

// A slab holds BK steps of the tile's rows of A, then of B, transposed. The padding spreads its banks.
#define SLAB_A (BK * (BM + 4))
#define SLAB (SLAB_A + BK * (BN + 4))
#define TILE_LOCAL_FLOATS (2 * SLAB)

// Items fetch a slab in quads, four steps of one row; the work-group covers FETCH_ROWS rows at once.
#define FETCH_ROWS (THREADS / (BK / 4))
#define QUADS(rows) (((rows) + FETCH_ROWS - 1) / FETCH_ROWS)

// The first row (x) and column (y) of this work-group's tile.
INLINE int2 tile_origin(int m, int n) {
    const int tiles_m = (m + BM - 1) / BM, tiles_n = (n + BN - 1) / BN, group = get_group_id(0);
    const int top = group / (BAND * tiles_n) * BAND, rest = group - top * tiles_n;
    const int height = min(BAND, tiles_m - top);
    return make_int2((top + rest % height) * BM, rest / height * BN);
}

INLINE float4 whole_quad(__global const float* from) {
    return ALIGNED ? *(__global const float4*)from : vload4(0, from);
}

// The next four values of a row that has `left` more, with zeros past its end.
INLINE float4 quad(__global const float* from, int left) {
    if (left >= (ALIGNED ? 1 : 4)) return whole_quad(from);
    if (ALIGNED || left <= 0) return ZEROS;
    return make_float4(from[0], left > 1 ? from[1] : 0, left > 2 ? from[2] : 0, 0);
}

// Rows past the edge repeat the last one: their sums are never stored.
INLINE void aim(__global const float** from, int rows, __global const float* x, int first, int count, int k) {
    const int id = get_local_id(0);
    UNROLL for (int q = 0; q < QUADS(rows); q++)
        from[q] = x + (size_t)min(first + q * FETCH_ROWS + id / (BK / 4), count - 1) * k + id % (BK / 4) * 4;
}

// The first slab takes the steps that do not fill one, so that the main loop need not look for the end of a row.
INLINE void fetch_first(float4* quads, int rows, __global const float** from, int steps) {
    UNROLL for (int q = 0; q < QUADS(rows); q++) quads[q] = quad(from[q], steps - (int)get_local_id(0) % (BK / 4) * 4);
}

INLINE void fetch(float4* quads, int rows, __global const float** from, int step) {
    UNROLL for (int q = 0; q < QUADS(rows); q++) quads[q] = whole_quad(from[q] + step);
}

INLINE void stash(const float4* quads, int rows, __local float* slab) {
    const int id = get_local_id(0), row = id / (BK / 4), pitch = rows + 4;
    slab += id % (BK / 4) * 4 * pitch + row;
    UNROLL for (int q = 0; q < QUADS(rows); q++) {
        if (rows % FETCH_ROWS != 0 && q * FETCH_ROWS + row >= rows) continue;
        __local float* to = slab + q * FETCH_ROWS;
        to[0] = quads[q].x, to[pitch] = quads[q].y, to[2 * pitch] = quads[q].z, to[3 * pitch] = quads[q].w;
    }
}

// An item's rows and columns come in fours, spread over the tile, so that neighbours read neighbouring words.
INLINE void read_step(float4* as, float4* bs, __local const float* slab, int step, int y, int x) {
    __local const float4* from_a = (__local const float4*)(slab + step * (BM + 4)) + y;
    __local const float4* from_b = (__local const float4*)(slab + SLAB_A + step * (BN + 4)) + x;
    UNROLL for (int i = 0; i < TM / 4; i++) as[i] = from_a[i * ITEMS_M];
    UNROLL for (int j = 0; j < TN / 4; j++) bs[j] = from_b[j * ITEMS_N];
}

INLINE void multiply_step(float sums[TM][TN], const float4* as, const float4* bs) {
    const float *column = (const float*)as, *row = (const float*)bs;
    UNROLL for (int j = 0; j < TN; j++)
        UNROLL for (int turn = 0; turn < TM; turn++) {
            const int i = j % 2 ? TM - 1 - turn : turn;  // to and fro: each product shares an operand with the last
            sums[i][j] += column[i] * row[j];
        }
}

// Multiplies all of a slab's steps but the last, and reads that one. The first has been read.
INLINE void multiply_slab(float sums[TM][TN], float4 as[2][TM / 4], float4 bs[2][TN / 4], __local const float* slab,
                          int y, int x) {
#if UNROLLED
#pragma unroll
#else
#pragma unroll 1
#endif
    for (int step = 0; step < BK - 2; step += 2) {
        read_step(as[1], bs[1], slab, step + 1, y, x);
        multiply_step(sums, as[0], bs[0]);
        read_step(as[0], bs[0], slab, step + 2, y, x);
        multiply_step(sums, as[1], bs[1]);
    }
    read_step(as[1], bs[1], slab, BK - 1, y, x);
    multiply_step(sums, as[0], bs[0]);
}

// Stores an item's sums; `c` points at the first, and the edge of C is `rows` and `cols` away.
INLINE void store_sums(const float sums[TM][TN], __global float* c, int n, int rows, int cols) {
    UNROLL for (int i = 0; i < TM; i++) {
        const int row = i / 4 * 4 * ITEMS_M + i % 4;
        __global float* to = c + (size_t)row * n;
        UNROLL for (int j = 0; j < TN; j += 4) {
            const int col = j * ITEMS_N;
            const float* four = sums[i] + j;
            if (ALIGNED_C) {
                const float4 values = make_float4(four[0], four[1], four[2], four[3]);
                if (row < rows && col < cols) *(__global float4*)(to + col) = values;
            } else {
                UNROLL for (int e = 0; e < 4; e++)
                    if (row < rows && col + e < cols) to[col + e] = four[e];
            }
        }
    }
}

// `slabs` has room for TILE_LOCAL_FLOATS and is aligned for float4.
INLINE void multiply_tile(int m, int n, int k, __global const float* a, __global const float* b, __global float* c,
                          int2 origin, __local float* slabs) {
    const int id = get_local_id(0);
    const int y = id / LANES % ITEMS_M, x = id / (LANES * ITEMS_M) * LANES + id % LANES;
    __global const float *from_a[QUADS(BM)], *from_b[QUADS(BN)];
    float4 next_a[QUADS(BM)], next_b[QUADS(BN)], as[2][TM / 4], bs[2][TN / 4];
    float sums[TM][TN] = {0};
    const int first_steps = (k - 1) % BK + 1;

    aim(from_a, BM, a, origin.x, m, k);
    aim(from_b, BN, b, origin.y, n, k);
    fetch_first(next_a, BM, from_a, first_steps);
    fetch_first(next_b, BN, from_b, first_steps);
    stash(next_a, BM, slabs);
    stash(next_b, BN, slabs + SLAB_A);
    barrier(CLK_LOCAL_MEM_FENCE);
    read_step(as[0], bs[0], slabs, 0, y, x);

    // Reads run ahead of their use: global memory by one slab, local memory by one step.
    int current = 0;
    for (int next = first_steps; next < k; next += BK) {
        fetch(next_a, BM, from_a, next);
        fetch(next_b, BN, from_b, next);
        multiply_slab(sums, as, bs, slabs + current, y, x);
        current = SLAB - current;
        stash(next_a, BM, slabs + current);
        stash(next_b, BN, slabs + current + SLAB_A);
        barrier(CLK_LOCAL_MEM_FENCE);
        read_step(as[0], bs[0], slabs + current, 0, y, x);
        multiply_step(sums, as[1], bs[1]);
    }
    multiply_slab(sums, as, bs, slabs + current, y, x);
    multiply_step(sums, as[1], bs[1]);

    const int top = origin.x + 4 * y, left = origin.y + 4 * x;
    store_sums(sums, c + (size_t)top * n + left, n, m - top, n - left);
}
