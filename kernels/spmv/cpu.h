// What the CPU kernels share. Each work-group is a single item that takes a range of rows.
//
//   PREFETCH  how many entries ahead the matrix is asked for

#include "csr.h"
#include "prefetch.h"
#include "vectors.h"

#define LOAD(address) (*(__global const loose_vector*)(address))
#define ROLLED _Pragma("nounroll")  // rows are short, and an unrolled loop is slow to start

// The first row of a part. Parts hold about equal numbers of rows plus entries.
INLINE long first_row_of(long part, long rows, __global const int* indptr) {
    long work = (rows + indptr[rows]) * part / get_num_groups(0), low = 0, high = rows;
    while (low < high) {
        long middle = (low + high) / 2;
        if (middle + indptr[middle] < work) low = middle + 1;
        else high = middle;
    }
    return low;
}

INLINE void fetch_ahead(__global const int* indices, __global const real* values, long k) {
    PREFETCH_LINE(indices + k + PREFETCH);
    PREFETCH_LINE(values + k + PREFETCH);
}

INLINE vector gather(__global const real* x, __global const int* columns) {
#define AT(i) x[(uint)columns[i]]
#define FOUR(i) AT(i), AT(i + 1), AT(i + 2), AT(i + 3)
#if VW == 16
    return (vector)(FOUR(0), FOUR(4), FOUR(8), FOUR(12));
#elif VW == 8
    return (vector)(FOUR(0), FOUR(4));
#else
    return (vector)(FOUR(0));
#endif
}
