// A 4x1 block of C: rows i..i+3 of column j. Each value of B that is read serves four products.

// The block's share from steps first..last-1 of k. Past the edge of C it repeats the last row or column.
static inline float4 column4_sum(int m, int n, int k, __global const float* a, __global const float* b,
                                 int i, int j, int first, int last, float4 sum) {
    const long4 row = convert_long4(min(i + (int4)(0, 1, 2, 3), (int4)(m - 1))) * k;
    b += (size_t)min(j, n - 1) * k;
    for (int l = first; l < last; l++) sum += (float4)(a[row.x + l], a[row.y + l], a[row.z + l], a[row.w + l]) * b[l];
    return sum;
}

static inline void column4_store(int m, int n, __global float* c, int i, int j, float4 sum) {
    const float values[4] = {sum.x, sum.y, sum.z, sum.w};
    for (int r = 0; r < 4; r++)
        if (i + r < m && j < n) c[(size_t)(i + r) * n + j] = values[r];
}
