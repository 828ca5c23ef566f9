// LANES work-items share a row, and read it side by side. With LANES = WG that is one group for each row.
//
//   AHEAD  entries that an item loads before it needs the first

#include "csr.h"

__kernel __attribute__((reqd_work_group_size(WG, 1, 1)))
void spmv(CSR_ARGUMENTS) {
    __local real sums[WG];
    int row = get_group_id(0) * (WG / LANES) + get_local_id(0) / LANES, lane = get_local_id(0) % LANES;
    int begin = indptr[min(row, rows)], end = indptr[min(row + 1, rows)];

    real sum = 0;
    for (int first = begin + lane; first < end; first += AHEAD * LANES) {
        int column[AHEAD];
        real value[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            int k = first + i * LANES;
            column[i] = k < end ? indices[k] : 0;
            value[i] = k < end ? values[k] : 0;
        }
#pragma unroll
        for (int i = 0; i < AHEAD; i++) sum += value[i] * (first + i * LANES < end ? x[column[i]] : 0);
    }
    sum = sum_over_lanes(sum, LANES, sums);
    if (lane == 0 && row < rows) y[row] = sum;
}
