// What the kernels for NVIDIA's matrix units share.
//
// NVIDIA's OpenCL compiles for sm_90, which has neither wgmma nor more than 48 KB of local memory.
// Lines that need them are PTX comments here; hopper.py uncovers them and sets the target to sm_90a.

#ifdef __CUDACC__
#define SM_90A(line) line "\n"
#else
#define SM_90A(line) "\n//sm_90a " line "\n"
#endif

// Declares `name`, a pointer to `bytes` of local memory. With LARGE, which needs Hopper, that may be over 48 KB.
#if LARGE
#define DECLARE_LOCAL(type, name, bytes) \
    uint name##_address; \
    asm volatile(SM_90A(".shared .align 1024 .b8 stages[%1];") SM_90A("mov.u32 %0, stages;") \
                 : "=r"(name##_address) : "n"((int)(bytes))); \
    __local type* name = (__local type*)shared_pointer(name##_address)
#else
#define DECLARE_LOCAL(type, name, bytes) \
    SHARED float4 name##_quads[((bytes) + 15) / 16]; \
    __local type* name = (__local type*)name##_quads
#endif

// Lists of registers for wgmma.
#define FOUR(use, x, i) use(x[i]), use(x[i + 1]), use(x[i + 2]), use(x[i + 3])
#define SIXTEEN(use, x, i) FOUR(use, x, i), FOUR(use, x, i + 4), FOUR(use, x, i + 8), FOUR(use, x, i + 12)
#define THIRTY_TWO(use, x) SIXTEEN(use, x, 0), SIXTEEN(use, x, 16)
#define THIRTY_TWO_OPERANDS \
    "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}"

// Names rows in local memory to wgmma: their address in chunks of 16 bytes, 64 chunks from one 8 rows to the next,
// and the 128-byte swizzle.
INLINE ulong descriptor(uint chunk) { return upsample(64u | 1u << 30, chunk); }

// As plain C, these additions would be put off, and the parts would spill.
INLINE void add_now(float* sums, const float* part, int count) {
    UNROLL for (int e = 0; e < count; e++) asm volatile("add.f32 %0, %0, %1;" : "+f"(sums[e]) : "f"(part[e]));
}
