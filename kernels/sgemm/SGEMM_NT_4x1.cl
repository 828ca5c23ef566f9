// C = A * B^T with one work-item for each 4x1 block of C.
#include "column4.h"

__kernel void gemm(int m, int n, int k, __global const float* a, __global const float* b, __global float* c) {
    const int j = get_global_id(0), i = 4 * get_global_id(1);
    column4_store(m, n, c, i, j, column4_sum(m, n, k, a, b, i, j, 0, k, 0));
}
