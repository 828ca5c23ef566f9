// Checks large arrays where they lie. Each work-group takes GROUP * EACH neighbouring elements.

#ifdef __CUDACC__
typedef unsigned long long ulong;
typedef unsigned int uint;
#define __kernel extern "C" __global__
#define __global
#define __local __shared__
#define get_group_id(side) blockIdx.x
#define get_local_id(side) threadIdx.x
#define barrier(fence) __syncthreads()
#endif

#define FOR_EACH_ELEMENT(i, count)                                                                     \
    for (ulong step = 0, i = (ulong)get_group_id(0) * GROUP * EACH + get_local_id(0);                  \
         step < EACH && i < count; step++, i += GROUP)

// Weights by position, so that words that trade places change the sum too.
__kernel void checksum(ulong count, __global const uint* words, __global ulong* sums) {
    __local ulong shares[GROUP];
    ulong sum = 0;
    FOR_EACH_ELEMENT(i, count) sum += (ulong)words[i] * (2 * (uint)i + 1);
    shares[get_local_id(0)] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        for (int item = 1; item < GROUP; item++) sum += shares[item];
        sums[get_group_id(0)] = sum;
    }
}

#ifdef REAL
#ifndef __CUDACC__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef struct { double in_doubt, largest, squared, squared_expected; } Errors;

// The host looks at the array itself if any element is in doubt, as a NaN is.
// `atol_stride` is 0 where all share one bound.
__kernel void compare(ulong count, __global const REAL* found, __global const double* expected, double rtol,
                      __global const double* atol, ulong atol_stride, __global Errors* totals) {
    __local Errors shares[GROUP];
    Errors total = {0, 0, 0, 0};
    FOR_EACH_ELEMENT(i, count) {
        double wanted = expected[i], error = fabs(found[i] - wanted);
        if (isfinite(error) && error <= atol[i * atol_stride] + rtol * fabs(wanted)) {
            total.largest = fmax(total.largest, error);
            total.squared += error * error;
            total.squared_expected += wanted * wanted;
        } else if (!(found[i] == (REAL)wanted && isinf(found[i]))) {
            total.in_doubt += 1;
        }
    }
    shares[get_local_id(0)] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        for (int item = 1; item < GROUP; item++) {
            total.in_doubt += shares[item].in_doubt;
            total.largest = fmax(total.largest, shares[item].largest);
            total.squared += shares[item].squared;
            total.squared_expected += shares[item].squared_expected;
        }
        totals[get_group_id(0)] = total;
    }
}
#endif

// Takes time and nothing else: each turn needs the one before.
__kernel void idle(ulong seed, uint turns, __global uint* result) {
    uint x = (uint)seed + get_local_id(0);
    while (turns--) x = (x ^ x >> 7) * 2654435761u;
    if (get_local_id(0) == 0) *result = x;
}
