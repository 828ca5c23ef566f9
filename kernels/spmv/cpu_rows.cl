// For CPUs: row by row, VW entries at a time. The columns of a row must rise, as a dataset's do.

#include "cpu.h"

__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void spmv(CSR_ARGUMENTS) {
    long row = first_row_of(get_group_id(0), rows, indptr), end_row = first_row_of(get_group_id(0) + 1, rows, indptr);
    for (long k = indptr[row]; row < end_row; row++) {
        long end = indptr[row + 1];
        real sum = 0;
        fetch_ahead(indices, values, k);
        if (k + VW <= end) {
            vector sums = 0;
            ROLLED for (; k + VW <= end; k += VW) {
                fetch_ahead(indices, values, k);
                bool side_by_side = indices[k + VW - 1] - indices[k] == VW - 1;
                sums += LOAD(values + k) * (side_by_side ? LOAD(x + indices[k]) : gather(x, indices + k));
            }
            sum = total(sums);
        }
        UNROLL for (int step = VW / 2; step > 0; step /= 2)
            if ((end - k) & step) {
                UNROLL for (int i = 0; i < step; i++) sum += values[k + i] * x[(uint)indices[k + i]];
                k += step;
            }
        y[row] = sum;
    }
}
