// For CPUs and short rows of uneven length. A loop over such a row ends where the processor did not
// expect, which stops its reads of x. So this first multiplies a chunk of entries without regard to
// rows, and then adds up each row's products under a mask.
//
//   FAR_X  whether x is too large for the cache, and is asked for ahead too

#include "cpu.h"

#define CHUNK 1024
#define X_AHEAD 64

__constant real LANE_NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void spmv(CSR_ARGUMENTS) {
    long row = first_row_of(get_group_id(0), rows, indptr), end_row = first_row_of(get_group_id(0) + 1, rows, indptr);
    long end = indptr[end_row];
    vector lanes = JOIN(vload, VW)(0, LANE_NUMBERS), chunk[CHUNK / VW + 1];
    real *products = (real*)chunk, carried = 0;  // the sum so far of a row that runs on into the next chunk

    for (long first = indptr[row]; row < end_row; first += CHUNK) {
        long count = end - first < CHUNK ? end - first : CHUNK, k = 0;
        ROLLED for (; k + VW <= count; k += VW) {
            fetch_ahead(indices, values, first + k);
            if (FAR_X && first + k + X_AHEAD + VW <= end)
                UNROLL for (int i = 0; i < VW; i++) PREFETCH_LINE(x + (uint)indices[first + k + X_AHEAD + i]);
            *(vector*)(products + k) = LOAD(values + first + k) * gather(x, indices + first + k);
        }
        for (; k < count; k++) products[k] = values[first + k] * x[indices[first + k]];

        for (k = 0; row < end_row; row++) {
            long row_end = indptr[row + 1] - first, stop = row_end < count ? row_end : count;
            vector sums = 0;
            ROLLED for (; k + VW < stop; k += VW) sums += *(loose_vector*)(products + k);
            sums += lanes < (real)(stop - k) ? *(loose_vector*)(products + k) : (vector)0;
            k = stop;
            carried += total(sums);
            if (row_end > count) break;
            y[row] = carried;
            carried = 0;
        }
    }
}
