// C = A * B^T for CPUs, where one operand has few rows. Both are contiguous along k, so each element of C is a dot
// product of vectors, and the wide operand is read once, as it lies. Each work-group is a single item that owns some of
// its rows and a slice of k. A strip of those rows stays in L1 while the thin operand sweeps it from L2.
//
//   VW          floats in a vector
//   WIDE, THIN  the sums kept in registers: rows of the wide operand, by rows of the thin one
//   KC          the most steps of k in a strip
//   HELD        KiB of the thin operand that are kept in L2 at a time
//   PREFETCH    1 to ask early for the next strip; each sweep asks for AHEAD of its rows
#include "prefetch.h"
#include "vectors.h"

INLINE int least(int x, int y) { return x < y ? x : y; }

// The `count` floats before `end`, after zeros. With `whole`, a whole vector before `end` may be read.
INLINE vector last_floats(__global const float* end, int count, bool whole) {
    vector last = 0;
    if (whole) {
        const int16 lanes = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        return *(const JOIN(int, VW)*)&lanes >= VW - count ? *(__global const loose_vector*)(end - VW) : last;
    }
    for (int e = -count; e < 0; e++) ((float*)&last)[VW + e] = end[e];
    return last;
}

// Leaves the total of each vector in one float, in order, at the start of the array. Halves are added first: x86 adds
// neighbours with an instruction that reaches only 16 registers, and the compiler would keep the sums to those.
INLINE void total_each(vector sums[THIN * WIDE], int count) {
    UNROLL for (int round = 1; round < VW; round *= 2)
        UNROLL for (int i = 0; i < (THIN * WIDE + 1) / 2; i++) {
            const int left = (count + round - 1) / round;
            if (2 * i >= left) continue;
            const vector x = sums[2 * i], y = sums[least(2 * i + 1, left - 1)];
            sums[i] = round == 1 ? (vector)(x.lo, y.lo) + (vector)(x.hi, y.hi)
                                 : (vector)(x.even, y.even) + (vector)(x.odd, y.odd);
        }
}

// Writes, or adds, the products of the strip's `rows` with `count` rows of the thin operand, which are `pitch` apart.
// `count` is a constant at each call, so that the sums stay in registers.
INLINE void sweep(int count, __global const float* thin, size_t pitch, __global const float* wide, size_t k, int rows,
                  int steps, __global float* c, size_t c_thin, size_t c_wide, bool add, __global const float* ahead) {
    __global const float* strip[WIDE];
    vector sums[THIN * WIDE], held[THIN];
    UNROLL for (int j = 0; j < WIDE; j++) strip[j] = wide + least(j, rows - 1) * k;
    UNROLL for (int e = 0; e < THIN * WIDE; e++) sums[e] = 0;
    const int whole = steps / VW * VW;
    if (whole < steps) {
        UNROLL for (int i = 0; i < THIN; i++)
            if (i < count) held[i] = last_floats(thin + i * pitch + steps, steps - whole, whole > 0);
        UNROLL for (int j = 0; j < WIDE; j++) {
            const vector x = last_floats(strip[j] + steps, steps - whole, whole > 0);
            UNROLL for (int i = 0; i < THIN; i++)
                if (i < count) sums[i * WIDE + j] = held[i] * x;
        }
    }
    for (long l = 0; l < whole; l += VW) {
        UNROLL for (int j = 0; j < AHEAD; j++) PREFETCH_LINE(ahead + j * k + l);
        UNROLL for (int i = 0; i < THIN; i++)
            if (i < count) held[i] = *(__global const loose_vector*)(thin + i * pitch + l);
        UNROLL for (int j = 0; j < WIDE; j++) {
            const vector x = *(__global const loose_vector*)(strip[j] + l);
            UNROLL for (int i = 0; i < THIN; i++)
                if (i < count) sums[i * WIDE + j] += held[i] * x;
        }
    }

    total_each(sums, count * WIDE);
    UNROLL for (int i = 0; i < THIN; i++)
        UNROLL for (int j = 0; j < WIDE; j++) {
            if (i >= count || j >= rows) continue;
            __global float* to = c + i * c_thin + j * c_wide;
            *to = (add ? *to : 0) + ((const float*)sums)[i * WIDE + j];
        }
}

// The length of the fewest equal parts of at most `most` steps, in whole vectors.
INLINE int even_part(int steps, int most) {
    const int parts = (steps - 1) / most + 1;
    return ((steps - 1) / parts / VW + 1) * VW;
}

// A group has `block` rows and `slice` steps, and takes at most `depth` of those at a time. Unless `pitch` is 0, it
// first copies them from the thin operand to aligned rows of `packed`. With several slices, it writes to `partials`.
__kernel __attribute__((reqd_work_group_size(1, 1, 1))) __attribute__((vec_type_hint(vector)))
void gemm(int m, int n, int k, int block, int slice, int depth, int pitch, __global const float* restrict a,
          __global const float* restrict b, __global float* c, __global float* packed, __global float* partials) {
    const int top = get_group_id(0) * block, first = get_group_id(1) * slice, few = least(m, n);
    const int rows = least(block, (m < n ? n : m) - top), length = least(slice, k - first);
    const size_t c_thin = m < n ? n : 1, c_wide = m < n ? 1 : n;
    __global const float* thin = (m < n ? a : b) + first;
    __global const float* wide = (m < n ? b : a) + (size_t)top * k + first;
    c = (slice < k ? partials + get_group_id(1) * m * n : c) + top * c_wide;
    packed += (get_group_id(1) * get_num_groups(0) + get_group_id(0)) * few * pitch;

    // A strip that is swept once need not fit L1. Its rows lie far apart, so that each leads on to the next strip's.
    const bool once = few <= THIN;
    const int strips = (rows + WIDE - 1) / WIDE, gap = once ? strips : 1;
    depth = even_part(length, depth);
    for (int from = 0; from < length; from += depth) {
        const int deep = least(depth, length - from), part = once ? deep : even_part(deep, KC);
        for (int i = 0; pitch && i < few; i++) {
            __global const float* row = thin + (size_t)i * k + from;
            __global float* to = packed + (size_t)i * pitch;
            int l = 0;
            for (; l + VW <= deep; l += VW) *(__global vector*)(to + l) = *(__global const loose_vector*)(row + l);
            for (; l < deep; l++) to[l] = row[l];
        }
        __global const float* source = pitch ? packed : thin + from;
        const size_t apart = pitch ? pitch : k;
        for (int t = 0, j = 0; t < strips; t++, j += once ? 1 : WIDE)
            for (int l = 0; l < deep; l += part) {
                __global const float* strip = wide + (size_t)j * k + from;
                const long onward = t + 1 < strips ? (long)WIDE * k : deep - (long)j * k;
                __global const float* next = strip + (once ? KC / 4 : l + part < deep ? l + part : onward);
                for (int i = 0; i < few; i += THIN) {
                    const int needed = least(THIN, few - i), asked = least(i / THIN * AHEAD, WIDE - AHEAD);
                    UNROLL for (int count = 1; count <= THIN; count++)
                        if (count == needed)
                            sweep(count, source + i * apart + l, apart, strip + l, (size_t)gap * k,
                                  (rows - j + gap - 1) / gap, least(part, deep - l), c + i * c_thin + j * c_wide,
                                  c_thin, gap * c_wide, from + l > 0, next + (size_t)asked * k);
                }
            }
    }
}

// Each group adds up `share` elements of the slices' results.
__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void add_slices(long size, long share, int slices, __global const float* restrict partials, __global float* restrict c) {
    const long first = get_group_id(0) * share, end = min(first + share, size);
    for (long e = first; e < end; e++) c[e] = partials[e];
    for (int s = 1; s < slices; s++)
        for (long e = first; e < end; e++) c[e] += partials[s * size + e];
}
