// What the kernels for y = A * x share. REAL is float or double.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef REAL real;

// Row r of A holds values[k] in column indices[k], for indptr[r] <= k < indptr[r + 1].
#define CSR_ARGUMENTS                                                                   \
    int rows, __global const int* restrict indptr, __global const int* restrict indices, \
    __global const real* restrict values, __global const real* restrict x, __global real* restrict y

// Adds up `value` over each run of `lanes` work-items, a power of two. The first of a run gets the total.
// Every item of the group must call it.
static inline real sum_over_lanes(real value, int lanes, __local real* sums) {
    int item = get_local_id(0);
#pragma unroll
    for (int step = lanes / 2; step > 0; step /= 2) {
        if ((item & (lanes - 1)) / step == 1) sums[item] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        if ((item & (lanes - 1)) < step) value += sums[item + step];
    }
    return value;
}
