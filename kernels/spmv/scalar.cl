// One work-item for each row.

#include "csr.h"

__kernel void spmv(CSR_ARGUMENTS) {
    int row = get_global_id(0);
    if (row >= rows) return;
    real sum = 0;
    for (int k = indptr[row], end = indptr[row + 1]; k < end; k++) sum += values[k] * x[indices[k]];
    y[row] = sum;
}
