// C = A * B^T for any GPU, where one operand has very few rows. The items of a work-group lie along k, and
// read their rows straight from memory. sides.h says what "tall" and "thin" mean.
//
//   TALL, THIN  the work-group's tile of C; each item keeps all of it in registers
//   THREADS     items in a work-group
//   DEPTH       floats of each row that an item reads before it uses the first, rounded up to whole vectors
#include "dialect.h"
#include "sides.h"
#define POOLED 1
#include "pool.h"

#define SUMS (TALL * THIN)
#define LOADS ((DEPTH + WIDTH - 1) / WIDTH)
#define SPAN (THREADS * LOADS * WIDTH)  // steps that the work-group takes at a time
#define PARTS (THREADS / SUMS < 16 ? THREADS / SUMS : 16)  // items that add up one element of the tile

// Rows past the edge repeat the last one: their sums are never stored.
INLINE void read_rows(Vector* to, int rows, Side side, int k, int step, int end, bool whole) {
    UNROLL for (int r = 0; r < rows; r++) {
        __global const Vector* from = (__global const Vector*)(side.values + (size_t)min(r, side.rows - 1) * k + step);
        UNROLL for (int l = 0; l < LOADS; l++)
            to[r * LOADS + l] = whole || step + l * THREADS * WIDTH < end ? from[l * THREADS] : NOTHING;
    }
}

INLINE void multiply_span(float sums[SUMS], Tile tile, int k, int start, int end, bool whole) {
    const int step = start + get_local_id(0) * WIDTH;
    Vector a[ROWS * LOADS], b[COLS * LOADS];
    read_rows(a, ROWS, tile.a, k, step, end, whole);
    read_rows(b, COLS, tile.b, k, step, end, whole);
    UNROLL for (int l = 0; l < LOADS * WIDTH; l++)
        UNROLL for (int e = 0; e < SUMS; e++)
            sums[e] += ((float*)(a + e / COLS * LOADS))[l] * ((float*)(b + e % COLS * LOADS))[l];
}

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void gemm(int m, int n, int k, int slices, __global const float* restrict a, __global const float* restrict b,
          __global float* restrict c, __global float4* partials, __global uint* counters) {
    SHARED float of_items[SUMS][THREADS + PARTS], of_parts[SUMS][PARTS + 1];
    SHARED uint is_last;
    const int id = get_local_id(0);
    const Tile tile = own_tile(m, n, k, a, b, c);
    const int2 slice = share_of(k, THREADS * WIDTH, get_group_id(1), slices);

    float sums[SUMS] = {0};
    int start = slice.x;
    _Pragma("unroll 1") for (; start + SPAN <= slice.y; start += SPAN) multiply_span(sums, tile, k, start, slice.y, true);
    if (start < slice.y) multiply_span(sums, tile, k, start, slice.y, false);

    UNROLL for (int e = 0; e < SUMS; e++) of_items[e][id] = sums[e];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < SUMS * PARTS) {
        float part = 0;
        UNROLL for (int item = 0; item < THREADS; item += PARTS)
            if (THREADS % PARTS == 0 || item + id % PARTS < THREADS) part += of_items[id / PARTS][item + id % PARTS];
        of_parts[id / PARTS][id % PARTS] = part;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    float total[4] = {0};
    if (id < SUMS) UNROLL for (int part = 0; part < PARTS; part++) total[0] += of_parts[id][part];
    if (!pool(total, SUMS, slices, partials, counters, &is_last)) return;
    if (id / COLS < tile.a.rows && id % COLS < tile.b.rows) tile.c[(size_t)(id / COLS) * n + id % COLS] = total[0];
}
