// Transpose for CPUs. Each work-group is a single item that owns a block of the input. It walks
// along strips of the block, turns squares of VW x VW in registers, and writes whole cache lines.
//
// Where the output's rows do not start on a cache line, each row's part of the strip is moved back
// to the line before it. So the item turns LINE more rows, above its strip.
//
//   BR, BC    the rows and columns of a block
//   STRIP     rows in a strip
//   PREFETCH  how many columns ahead the input is asked for

#include "prefetch.h"
#include "vectors.h"

#define LINE 16  // floats in a cache line

// turned[i][LINE + r] becomes in[top + r][i]. Rows outside the matrix repeat its first or last one.
INLINE void turn(vector turned[VW][(LINE + STRIP) / VW], __global const float* in, long rows, long cols, long top,
                 long ahead) {
    for (int r = rows % LINE ? -LINE : 0; r < STRIP && top + r < rows; r += VW) {
        vector square[VW];
        if (top + r >= 0 && top + r + VW <= rows) {
            __global const float* from = in + (top + r) * cols;
            UNROLL for (int i = 0; i < VW; i++) square[i] = *(__global const loose_vector*)(from + i * cols);
            UNROLL for (int i = 0; i < VW; i++) PREFETCH_LINE(from + i * cols + ahead);
        } else {
            UNROLL for (int i = 0; i < VW; i++)
                square[i] = *(__global const loose_vector*)(in + clamp(top + r + i, 0L, rows - 1) * cols);
        }
        transpose_square(square);
        UNROLL for (int i = 0; i < VW; i++) turned[i][(LINE + r) / VW] = square[i];
    }
}

// Writes from[0 .. STRIP) to elements `first` and up of an output row, as far as the row has them.
INLINE void write_strip(const float* from, __global float* row, long rows, long first) {
    if (first >= 0 && first + STRIP <= rows) {
        UNROLL for (int r = 0; r < STRIP; r += VW)
            STORE(*(const loose_vector*)(from + r), (__global vector*)(row + first + r));
    } else {
        for (long r = first < 0 ? -first : 0; r < STRIP && first + r < rows; r++) row[first + r] = from[r];
    }
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void transpose(int rows, int cols, __global const float* restrict in, __global float* restrict out) {
    int blocks_across = (cols + BC - 1) / BC;
    long first = get_group_id(0) / blocks_across * BR;
    int left = get_group_id(0) % blocks_across * BC, width = min(BC, cols - left);
    in += left, out += (size_t)left * rows;

    for (long top = first; top < first + BR && top < rows + LINE; top += STRIP) {
        int c = 0;
        for (; c + VW <= width; c += VW) {
            vector turned[VW][(LINE + STRIP) / VW];
            // Near the end of a strip, what lies ahead is the start of the next.
            long ahead = c + PREFETCH < width ? PREFETCH : (long)STRIP * cols + PREFETCH - width;
            turn(turned, in + c, rows, cols, top, ahead);
            for (int i = 0; i < VW; i++) {
                size_t start = (size_t)(c + i) * rows;
                int back = start % LINE;
                write_strip((const float*)turned[i] + LINE - back, out + start, rows, top - back);
            }
        }
        for (; c < width; c++)
            for (long r = top; r < top + STRIP && r < rows; r++) out[(size_t)c * rows + r] = in[r * cols + c];
    }
}
