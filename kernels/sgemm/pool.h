// Adds up the sums of the work-groups that share a tile of C, each with a slice of k, in the same launch.
// The work-group that finishes last adds them in a fixed order, so the result does not depend on which one that is.
// Needs THREADS, and POOLED: the quads of sums that an item has. Slices lie along the second side of the grid.

#if defined(__CUDACC__) || defined(__NV_CL_C_VERSION)

INLINE void publish(__global float4* to, float4 quad) { *to = quad; }
INLINE float4 collect(__global float4* from) { return *from; }

// Counts a work-group in. The last of `members` gets true, and leaves zero for the next launch.
INLINE bool arrive(__global uint* counter, uint members) {
    uint before;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(members - 1) : "memory");
    return before == members - 1;
}

#else

// OpenCL 1.2 has no fence between work-groups, and only atomics are sure to pass a compute unit's cache.
INLINE void publish(__global float4* to, float4 quad) {
    __global uint* words = (__global uint*)to;
    atomic_xchg(words, as_uint(quad.x)), atomic_xchg(words + 1, as_uint(quad.y));
    atomic_xchg(words + 2, as_uint(quad.z)), atomic_xchg(words + 3, as_uint(quad.w));
}

INLINE float4 collect(__global float4* from) {
    __global uint* words = (__global uint*)from;
    return as_float4((uint4)(atomic_or(words, 0), atomic_or(words + 1, 0),
                             atomic_or(words + 2, 0), atomic_or(words + 3, 0)));
}

INLINE bool arrive(__global uint* counter, uint members) {
    if (atomic_inc(counter) != members - 1) return false;
    atomic_xchg(counter, 0);
    return true;
}

#endif

// More slices than this are added in two rounds, so that no work-group reads them all.
#define ONE_ROUND (POOLED == 1 ? 32 : 16)
#define AT_ONCE (POOLED >= 16 ? 1 : 16 / POOLED)  // slices whose sums are read together

// True in the one work-group that ends with the tile's totals in `sums`. Only the first `holders` items have sums.
// For each slice, `partials` has room for POOLED * holders quads, and `counters` has a zero.
INLINE bool pool(float* sums, int holders, int slices, __global float4* partials, __global uint* counters,
                 __local uint* is_last) {
    const int id = get_local_id(0), room = POOLED * holders;
    const int bits = slices <= ONE_ROUND ? 5 : (33 - clz(slices - 1)) / 2;  // a round adds 2^bits slices into one
    partials += (size_t)get_group_id(0) * slices * room + id;
    counters += (size_t)get_group_id(0) * slices;
    int slice = get_group_id(1);
    _Pragma("unroll 1") for (int done = 0; 1 << done < slices; done += bits) {
        const int first = slice >> (done + bits) << (done + bits), stride = 1 << done;
        const int members = min(1 << bits, ((slices - first - 1) >> done) + 1);
        if (members == 1) continue;
        if (id < holders)
            UNROLL for (int q = 0; q < POOLED; q++)
                publish(partials + slice * room + q * holders,
                        make_float4(sums[4 * q], sums[4 * q + 1], sums[4 * q + 2], sums[4 * q + 3]));
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (id == 0) *is_last = arrive(counters + first + stride, members);  // a place that no other round uses
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (!*is_last) return false;

        UNROLL for (int e = 0; e < 4 * POOLED; e++) sums[e] = 0;
        _Pragma("unroll 1") for (int member = 0; member < members && id < holders; member += AT_ONCE) {
            float4 quads[AT_ONCE][POOLED];
            UNROLL for (int i = 0; i < AT_ONCE; i++)
                UNROLL for (int q = 0; q < POOLED; q++)
                    quads[i][q] = member + i < members
                        ? collect(partials + (first + (member + i) * stride) * room + q * holders) : ZEROS;
            UNROLL for (int i = 0; i < AT_ONCE; i++)
                UNROLL for (int q = 0; q < POOLED; q++) {
                    const float4 quad = quads[i][q];
                    sums[4 * q] += quad.x, sums[4 * q + 1] += quad.y, sums[4 * q + 2] += quad.z, sums[4 * q + 3] += quad.w;
                }
        }
        slice = first;
    }
    return true;
}
