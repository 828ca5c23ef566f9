// C = A * B^T with one work-item for each element of C. A is m x k, B is n x k, all row-major.

__kernel void gemm(int m, int n, int k, __global const float* a, __global const float* b, __global float* c) {
    const size_t j = get_global_id(0), i = get_global_id(1);
    if (i >= m || j >= n) return;

    float sum = 0;
    for (int l = 0; l < k; l++) sum += a[i * k + l] * b[j * k + l];
    c[i * n + j] = sum;
}
