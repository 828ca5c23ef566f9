// C = A * B^T for any GPU: one work-group for each tile of C. The work, and the tunables, are in tile.h.
#include "tile.h"

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void gemm(int m, int n, int k, __global const float* restrict a, __global const float* restrict b,
          __global float* restrict c) {
    SHARED float4 slabs[TILE_LOCAL_FLOATS / 4];
    multiply_tile(m, n, k, a, b, c, tile_origin(m, n), (__local float*)slabs);
}
