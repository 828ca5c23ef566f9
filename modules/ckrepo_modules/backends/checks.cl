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

#if defined(OF_DOUBLE)
typedef double Real;
#define READ(values, i) values[i]
#elif defined(OF_FLOAT)
typedef float Real;
#define READ(values, i) values[i]
#else
typedef unsigned short Real;
#ifdef __CUDACC__
#define as_float __uint_as_float
static __device__ float from_half(Real bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#define READ_HALF(values, i) from_half(values[i])
#else
#define READ_HALF(values, i) vload_half(i, (__global const half*)values)
#endif
#ifdef OF_HALF
#define READ READ_HALF
#else
#define READ(values, i) as_float((uint)values[i] << 16)
#endif
#endif

typedef struct { double in_doubt, largest, squared, squared_expected; } Errors;

// The host looks at the array itself if any element is in doubt, as a NaN is.
// `atol_stride` is 0 where all share one bound.
__kernel void compare(ulong count, __global const Real* found, __global const double* expected, double rtol,
                      __global const double* atol, ulong atol_stride, __global Errors* totals) {
    __local Errors shares[GROUP];
    Errors total = {0, 0, 0, 0};
    FOR_EACH_ELEMENT(i, count) {
        double value = READ(found, i), wanted = expected[i], error = fabs(value - wanted);
        if (isfinite(error) && error <= atol[i * atol_stride] + rtol * fabs(wanted)) {
            total.largest = fmax(total.largest, error);
            total.squared += error * error;
            total.squared_expected += wanted * wanted;
        } else if (!(isinf(value) && value == wanted)) {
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
