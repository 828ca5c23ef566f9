// Each work-group takes about as many entries as any other, however they are spread over the rows.
// It multiplies them side by side into local memory, and then each work-item adds up a row.
//
// blocks[g] is the first row and first entry of group g. A block is whole rows with at most
// WG * SHARE entries in all. A row with more is cut: each piece is a block that leaves its sum in
// pieces[g], and add_pieces finishes the row.
//
//   SHARE      entries for each work-item
//   LONG_ROWS  whether some row is too long for one work-item to add up entry by entry

#include "csr.h"
#include "once.h"
#include "pieces.h"

#define RUN 16  // entries in a run; it divides 32
#define BLOCK (WG * SHARE)
#define PADDED(k) ((k) + (k) / 32)  // rows of an even length would start in the same few banks

__kernel __attribute__((reqd_work_group_size(WG, 1, 1)))
void spmv(CSR_ARGUMENTS, __global const int2* restrict blocks, __global real* restrict pieces) {
    __local real products[PADDED(BLOCK)], runs[BLOCK / RUN];
    uint item = get_local_id(0), group = get_group_id(0);
    int first_row = blocks[group].x, end_row = blocks[group + 1].x;
    int first = blocks[group].y, count = blocks[group + 1].y - first;

    // All loads start before the first is needed.
    int column[SHARE];
    real value[SHARE];
    indices += first + item, values += first + item;
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
        column[i] = 0, value[i] = 0;
        if (item + i * WG < count) LOAD(int, column[i], indices + i * WG);
        if (item + i * WG < count) LOAD(REAL, value[i], values + i * WG);
    }
    int row = first_row + item;
    int begin = indptr[min(row, end_row)], end = indptr[min(row + 1, end_row)];
#pragma unroll
    for (int i = 0; i < SHARE; i++) value[i] *= item + i * WG < count ? x[column[i]] : 0;
#pragma unroll
    for (int i = 0; i < SHARE; i++) products[PADDED(item) + PADDED(i * WG)] = value[i];
    barrier(CLK_LOCAL_MEM_FENCE);

#if LONG_ROWS
    // With the sum of each run of entries at hand, a long row takes few steps.
    for (uint run = item; run < BLOCK / RUN; run += WG) {
        real sum = 0;
#pragma unroll
        for (int i = 0; i < RUN; i++) sum += products[PADDED(run * RUN) + i];
        runs[run] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (first_row == end_row && item == 0) {
        real sum = 0;
        for (int run = 0; run < BLOCK / RUN; run++) sum += runs[run];
        pieces[group] = sum;
    }
#endif

    while (row < end_row) {
        real sum = 0;
        uint k = max(begin - first, 0), stop = end - first;
#if LONG_ROWS
        if (stop - k >= 2 * RUN) {
            uint run = (k + RUN - 1) / RUN;
            for (; k < run * RUN; k++) sum += products[PADDED(k)];
            for (; run < stop / RUN; run++) sum += runs[run];
            k = run * RUN;
        }
#endif
        for (; k < stop; k++) sum += products[PADDED(k)];
        y[row] = sum;
        row += WG;
        if (row < end_row) begin = indptr[row], end = indptr[row + 1];
    }
}
