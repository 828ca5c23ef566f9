// Float32 products on TF32 matrix units, in one launch that splits values as it reads them: the split, and the ending.
//
// A value times SCALE is hi + lo, where hi is a TF32 number and lo has at most one bit more. Then hi*hi + hi*lo + lo*hi
// is a float32 product. The scale keeps lo from ever being subnormal. A work-group whose sums are not all finite,
// through the scale or through its inputs, does its work again in plain float32.
//
// Needs THREADS, and these:
//   TEAMS         parts of a work-group that each have sums for the whole tile, from a share of k
//   AT(row, col)  where a team leaves a sum in local memory, which must be under ROWS * (COLS + 1)

#define SCALE 0x1p24f
#define TEAM_SUMS (ROWS * (COLS + 1))
#define ENDING_FLOATS LARGER(TEAMS * TEAM_SUMS, (ROWS + COLS) * 33)

// At the end, an item holds OWN sums of one column of the tile, ROW_STEP rows apart.
#define ITEMS_IN_ROW (COLS <= 8 ? 8 : COLS <= 16 ? 16 : COLS <= 32 ? 32 : COLS <= 64 ? 64 : 128)
#define ROW_STEP (THREADS / ITEMS_IN_ROW)
#define OWN ((ROWS + ROW_STEP - 1) / ROW_STEP)
#define POOLED ((OWN + 3) / 4)
#include "pool.h"

// Adding 2^13 times a value, and taking that off again, rounds it to TF32's 11 bits.
INLINE void split(uint* his, uint* los, const float* values, int count) {
    UNROLL for (int e = 0; e < count; e++) {
        const float hi = fma(values[e], -8192 * SCALE, values[e] * (8193 * SCALE));
        his[e] = as_uint(hi), los[e] = as_uint(fma(values[e], SCALE, -hi));
    }
}

INLINE void leave_sum(__local float* memory, int team, uint tall, uint thin, float sum) {
    memory[team * TEAM_SUMS + (FLIP ? AT(thin, tall) : AT(tall, thin))] = sum;
}

INLINE void multiply_plainly(float totals[OWN], Tile tile, int k, int2 slice, __local float* memory, int top, int col) {
    __local const float* of_b = memory + (ROWS + col) * 33;
    UNROLL for (int e = 0; e < OWN; e++) totals[e] = 0;
    _Pragma("unroll 1") for (int start = slice.x; start < slice.y; start += 32) {
        const int lane = get_local_id(0) % 32, step = start + lane;
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll 4") for (int row = get_local_id(0) / 32; row < ROWS + COLS; row += THREADS / 32) {
            __global const float* from = row < ROWS ? tile.a.values + (size_t)min(row, tile.a.rows - 1) * k
                                                    : tile.b.values + (size_t)min(row - ROWS, tile.b.rows - 1) * k;
            memory[row * 33 + lane] = step < slice.y ? from[step] : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        _Pragma("unroll 1") for (int s = 0; s < 32; s++)
            UNROLL for (int e = 0; e < OWN; e++) totals[e] += memory[min(top + e * ROW_STEP, ROWS - 1) * 33 + s] * of_b[s];
    }
}

// Adds up the sums that the teams have left, and those of the other slices, and stores them.
// `flag` is a word of local memory beside `memory`.
INLINE void finish(Tile tile, int n, int k, int2 slice, int slices, __local float* memory, __local uint* flag,
                   __global float4* partials, __global uint* counters) {
    const uint top = get_local_id(0) / ITEMS_IN_ROW, col = min((uint)get_local_id(0) % ITEMS_IN_ROW, COLS - 1u);
    const int rows = get_local_id(0) % ITEMS_IN_ROW < tile.b.rows ? tile.a.rows - top : 0;
    if (get_local_id(0) == 0) *flag = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    float totals[4 * POOLED] = {0}, zero = 0;  // NaN once a sum is not finite
    UNROLL for (int e = 0; e < OWN; e++) {
        const uint row = (e + 1) * ROW_STEP <= ROWS ? top + e * ROW_STEP : min(top + e * ROW_STEP, ROWS - 1u);
        UNROLL for (int team = 0; team < TEAMS; team++) totals[e] += memory[team * TEAM_SUMS + AT(row, col)];
        totals[e] *= 1 / (SCALE * SCALE);
        if (e * ROW_STEP < rows) zero = fma(totals[e], 0.0f, zero);
    }
    if (zero != 0) *flag = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (*flag) multiply_plainly(totals, tile, k, slice, memory, top, col);

    if (!pool(totals, THREADS, slices, partials, counters, flag)) return;
    __global float* to = tile.c + (size_t)top * n + col;
    UNROLL for (int e = 0; e < OWN; e++)
        if (e * ROW_STEP < rows) to[(long)n * (e * ROW_STEP)] = totals[e];
}
