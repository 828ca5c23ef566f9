// Checks large arrays where they lie. Each work-group takes GROUP * EACH neighbouring elements.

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
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// Gives each group's (elements in doubt, largest error, sum of squared errors, sum of squared expected values).
// The host looks at the array itself if any element is in doubt, as a NaN is.
// `atol_stride` is 0 where all share one bound.
__kernel void compare(ulong count, __global const REAL* found, __global const double* expected, double rtol,
                      __global const double* atol, ulong atol_stride, __global double4* totals) {
    __local double4 shares[GROUP];
    double4 total = 0;
    FOR_EACH_ELEMENT(i, count) {
        double wanted = expected[i], error = fabs(found[i] - wanted);
        if (isfinite(error) && error <= atol[i * atol_stride] + rtol * fabs(wanted))
            total = (double4)(total.x, fmax(total.y, error), total.z + error * error, total.w + wanted * wanted);
        else if (!(found[i] == (REAL)wanted && isinf(found[i])))
            total.x += 1;
    }
    shares[get_local_id(0)] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        for (int item = 1; item < GROUP; item++) {
            double largest = fmax(total.y, shares[item].y);
            total += shares[item];
            total.y = largest;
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
