#include <stddef.h>

// It keeps SUMS sums, which the processor can add at the same time.
double dot(size_t n, const double *x, const double *y) {
    double sums[SUMS] = {0}, sum = 0;
    size_t i = 0;
    for (; i + SUMS <= n; i += SUMS)
        for (int lane = 0; lane < SUMS; lane++) sums[lane] += x[i + lane] * y[i + lane];
    for (; i < n; i++) sum += x[i] * y[i];
    for (int lane = 0; lane < SUMS; lane++) sum += sums[lane];
    return sum;
}
