// As mma.cl, with the instruction that Hopper GPUs need to reach their peak. Each group of four warps holds
// 64 x 128 sums. A is in registers and B in local memory.
//
// NVIDIA's OpenCL compiles for sm_90, which has no wgmma. Those lines are PTX comments until hopper.py uncovers them.

#define UNROLL _Pragma("unroll")
#define SM_90A(line) "\n//sm_90a " line "\n"
#define B_BYTES (128 * 128)

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define STEP SM_90A("wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 " \
    "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27," \
    "%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53," \
    "%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, {%64,%65,%66,%67}, %68, 1, 1, 1, 0;")
#define FOUR_STEPS STEP STEP STEP STEP

__kernel __attribute__((reqd_work_group_size(WG, 1, 1)))
void multiply_matrices(int steps, uint quarters, __global const int* restrict in, __global float* restrict out) {
    const uint id = get_local_id(0);
    uint b, a[4];
    asm volatile(SM_90A(".shared .align 1024 .b8 b_tile[%1];") SM_90A("mov.u32 %0, b_tile;") : "=r"(b) : "n"(B_BYTES));
    for (uint at = id * 4; at < B_BYTES; at += WG * 4)
        asm volatile("st.shared.u32 [%0], %1;" :: "r"(b + at), "r"(quarters) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    // Loaded, so that each has a register of its own and the compiler need not copy between the steps.
    UNROLL for (uint i = 0; i < 4; i++)
        asm volatile("ld.shared.u32 %0, [%1];" : "=r"(a[i]) : "r"(b + (id * 4 + i) * 4) : "memory");
    // The address in chunks of 16 bytes, 64 chunks from one 8 rows to the next, and the 128-byte swizzle.
    const ulong descriptor = upsample((uint)(64 | 1 << 30), b / 16);

    const size_t first = get_group_id(0) * WG * 64 + id;
    float sums[64];
    UNROLL for (int e = 0; e < 64; e++) sums[e] = in[first + e * WG];
    _Pragma("unroll 1") for (int step = 0; step < steps; step += 16)
        asm volatile(SM_90A("wgmma.fence.sync.aligned;") FOUR_STEPS FOUR_STEPS FOUR_STEPS FOUR_STEPS
                     SM_90A("wgmma.commit_group.sync.aligned;") SM_90A("wgmma.wait_group.sync.aligned 0;")
                     : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor) : "memory");
    UNROLL for (int e = 0; e < 64; e++) out[first + e * WG] = sums[e];
}
