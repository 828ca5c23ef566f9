// Each thread updates EACH elements, a block's width apart.
template <int EACH>
__global__ void axpy(int n, float a, const float* __restrict__ x, float* __restrict__ y) {
    size_t first = (size_t)blockIdx.x * EACH * BLOCK + threadIdx.x;
#pragma unroll
    for (int step = 0; step < EACH; step++) {
        size_t i = first + step * BLOCK;
        if (i < n) y[i] += a * x[i];
    }
}
