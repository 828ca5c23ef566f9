// SGEMM_NT_4x1.cl with barriers. They guard no data: they keep a work-group's items at the same
// stretch of k, so that what one item brings into the cache is still there for its neighbours.
#include "column4.h"

#define STRETCH 32

__kernel void gemm(int m, int n, int k, __global const float* a, __global const float* b, __global float* c) {
    const int j = get_global_id(0), i = 4 * get_global_id(1);
    float4 sum = 0;
    for (int l = 0; l < k; l += STRETCH) {
        sum = column4_sum(m, n, k, a, b, i, j, l, min(l + STRETCH, k), sum);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    column4_store(m, n, c, i, j, sum);
}
