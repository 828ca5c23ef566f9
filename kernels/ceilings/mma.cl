// Multiplies half-precision matrices into float32 sums as fast as mma.sync can, on NVIDIA GPUs with compute
// capability 8.0 or later. Every element of A and B is a quarter, so a step of 16 products adds exactly 1
// to each sum, and the result shows that none was left out.
//
//   CHAINS  independent products for each warp, enough to hide the latency of a step

#define UNROLL _Pragma("unroll")

__kernel __attribute__((reqd_work_group_size(WG, 1, 1)))
void multiply_matrices(int steps, uint quarters, __global const int* restrict in, __global float* restrict out) {
    const size_t first = get_group_id(0) * WG * CHAINS * 4 + get_local_id(0);
    float sums[CHAINS * 4];
    UNROLL for (int e = 0; e < CHAINS * 4; e++) sums[e] = in[first + e * WG];
    _Pragma("unroll 1") for (int step = 0; step < steps; step += 8)
        UNROLL for (int again = 0; again < 8; again++)
            UNROLL for (int e = 0; e < CHAINS * 4; e += 4)
                asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                             "{%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                             : "+f"(sums[e]), "+f"(sums[e + 1]), "+f"(sums[e + 2]), "+f"(sums[e + 3]) : "r"(quarters));
    UNROLL for (int e = 0; e < CHAINS * 4; e++) out[first + e * WG] = sums[e];
}
