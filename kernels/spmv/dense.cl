// The same product with every position stored. LANES work-items share a row, and each reads VW
// elements at a time.
//
//   ALIGNED  whether the length of a row is a multiple of VW, so that a GPU can read a vector at once

#include "csr.h"
#include "vectors.h"

#if ALIGNED
#define LOAD(address) (*(__global const vector*)(address))
#else
#define LOAD(address) (*(__global const loose_vector*)(address))
#endif

__kernel __attribute__((reqd_work_group_size(LANES, 1, 1)))
void product(int cols, __global const real* restrict matrix, __global const real* restrict x,
             __global real* restrict y) {
    __local real sums[LANES];
    size_t row = get_group_id(0);
    int lane = get_local_id(0);
    matrix += row * cols;

    vector parts = 0;
#pragma unroll 4
    for (int col = lane * VW; col + VW <= cols; col += LANES * VW) parts += LOAD(matrix + col) * LOAD(x + col);
    real sum = total(parts);
    for (int col = cols / VW * VW + lane; col < cols; col += LANES) sum += matrix[col] * x[col];
    sum = sum_over_lanes(sum, LANES, sums);
    if (lane == 0) y[row] = sum;
}
