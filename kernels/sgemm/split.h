// Float32 products on half-precision matrix units: the pass before them, and the check after them.
// Needs NVIDIA's compute capability 8.0, and the macros of tile.h.
//
// Each row of A and B is scaled by a power of two, to put its largest value in [2^14, 2^15). Each
// value is then split into two halves, hi + lo, and hi*hi + hi*lo + lo*hi is a float32 product.
//
// A scaled value under 1/4 is "small": its lo is subnormal, and drops up to 2^-25. Times the other
// row's value, that puts a sum off by up to 2^-10. A sum that is too slight to hide this, or is NaN
// because its rows hold infinities or NaN, is in doubt, and is computed again in plain float32.
//
//   SPLITTERS  items that split a row, in whole warps
//   HELD       quads that each keeps in registers from finding the scale to using it; more are read twice
#define ALIGNED_C 0
#include "tile.h"

#define WARPS (THREADS / 32)
#define FLOOR_PER_SMALL 0x1p12f  // a sum of this size hides 2^-10 in four roundoffs, as it does lo*lo
#define MAX_SHIFT 63             // so that the product of two rows' scales is a normal number
#define MIN_K 64                 // a shorter float32 sum is more accurate than the split
#define MAX_DOUBTS 255           // with more in a tile, it is quicker to compute all of the tile again

// Split rows are stored in lines of 128 bytes, each with 32 steps of k: eight chunks of 16 bytes
// that hold hi, hi, lo, lo, hi, hi, lo, lo. Chunks are swizzled by row, the way wgmma reads them.
// A tile's lines for the same steps lie together. B's tiles follow A's.
#define LINE_STEPS 32
#define CHUNK(row, chunk) ((row) * 8 + ((chunk) ^ (row) % 8))

INLINE int lines_per_row(int k) { return (k + LINE_STEPS - 1) / LINE_STEPS; }
INLINE int first_row_of_b(int m) { return (m + BM - 1) / BM * BM; }
INLINE size_t tile_start(int first_row, int k) { return (size_t)first_row * lines_per_row(k) * 8; }

// Two values as a pair of his (x) and a pair of los (y).
INLINE uint2 split_pair(float first, float second) {
    uint hi, lo;
    float x, y;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(hi) : "f"(first), "f"(second));
    asm("{.reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y;}" : "=f"(x), "=f"(y) : "r"(hi));
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(lo) : "f"(first - x), "f"(second - y));
    return make_uint2(hi, lo);
}

INLINE int is_small(float value, float scaled) { return (fabs(scaled) < 0.25f) & (value != 0); }

INLINE void hold(float4* held, __global const float* row, int start, int k) {
    start += 4 * get_local_id(0);
    UNROLL for (int q = 0; q < HELD; q++) held[q] = quad(row + start + q * 4 * SPLITTERS, k - start - q * 4 * SPLITTERS);
}

// One work-group for each row of A and of B, both padded to whole tiles.
// A row's facts are the factor that undoes its scale (x) and its share of the floor (y)
// under which a sum is in doubt.
__kernel __attribute__((reqd_work_group_size(SPLITTERS, 1, 1)))
void split(int m, int n, int k, __global const float* restrict a, __global const float* restrict b,
           __global uint2* restrict halves, __global float2* restrict facts) {
    SHARED uint row_top, row_smalls;
    const int id = get_local_id(0), row = get_group_id(0), span = 4 * HELD * SPLITTERS;
    const int row_b = row - first_row_of_b(m), last = (k - 1) / span * span;
    const uint height = row_b < 0 ? BM : BN, place = row_b < 0 ? row % BM : row_b % BN;
    __global const float* from = row_b < 0 ? a + (size_t)min(row, m - 1) * k : b + (size_t)min(row_b, n - 1) * k;
    if (id == 0) row_top = row_smalls = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    float4 held[HELD], tops = ZEROS;
    _Pragma("unroll 1") for (int start = 0; start <= last; start += span) {
        hold(held, from, start, k);
        UNROLL for (int q = 0; q < HELD; q++) tops = fmax(tops, fabs(held[q]));
    }
    uint top = as_uint(fmax(fmax(tops.x, tops.y), fmax(tops.z, tops.w)));
    asm volatile("redux.sync.max.u32 %0, %0, -1;" : "+r"(top));
    if (id % 32 == 0) atomic_max(&row_top, top);
    barrier(CLK_LOCAL_MEM_FENCE);
    top = row_top;
    const int wanted = 127 + 14 - (int)(top >> 23), shift = clamp(wanted, -MAX_SHIFT, MAX_SHIFT);
    const float scale = as_float((127 + shift) << 23);

    halves += 2 * tile_start(row - place, k) + id % 2;
    const uint chunk = (id & 4) + id / 2 % 2;
    uint smalls = 0;
    _Pragma("unroll 1") for (int start = last; start >= 0; start -= span) {
        if (start != last) hold(held, from, start, k);
        UNROLL for (int q = 0; q < HELD; q++) {
            const int line = start / LINE_STEPS + id / 8 + q * SPLITTERS / 8;
            if (line >= lines_per_row(k)) continue;
            const float4 scaled = held[q] * scale;
            smalls += is_small(held[q].x, scaled.x) + is_small(held[q].y, scaled.y) +
                      is_small(held[q].z, scaled.z) + is_small(held[q].w, scaled.w);
            const uint2 front = split_pair(scaled.x, scaled.y), back = split_pair(scaled.z, scaled.w);
            __global uint2* to = halves + (size_t)line * height * 16;
            to[2 * CHUNK(place, chunk)] = make_uint2(front.x, back.x);
            to[2 * CHUNK(place, chunk + 2)] = make_uint2(front.y, back.y);
        }
    }
    if (smalls) atomic_add(&row_smalls, smalls);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id == 0) {
        const bool unfit = shift != wanted || k < MIN_K;
        const float least = top == 0 ? -INFINITY : unfit ? INFINITY : row_smalls * FLOOR_PER_SMALL;
        facts[row] = make_float2(as_float((127 - shift) << 23), least);
    }
}

// Four 8x8 matrices of halves, spread over the warp as matrix units take them. Each lane names one row.
INLINE uint4 load_fragment(__local const uint4* row) {
    uint x, y, z, w;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(shared_address(row)) : "memory");
    return make_uint4(x, y, z, w);
}

// What takes over local memory after the main loop: the elements in doubt, and each warp's room
// to turn its sums from the matrix units' order into rows. The padding spreads the banks.
typedef struct {
    float2 pieces[WARPS][16][32 + 4];
    int2 doubts[MAX_DOUBTS];
    int count;
} Ending;

// Local memory, in chunks, for a main loop that needs `chunks` and for what follows it.
#define LOCAL_CHUNKS(chunks) LARGER(chunks, LARGER(sizeof(Ending) / 16 + 1, TILE_LOCAL_FLOATS / 4))

INLINE __local Ending* begin_ending(__local uint4* memory) {
    __local Ending* ending = (__local Ending*)memory;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) ending->count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    return ending;
}

INLINE void sync_warp(void) { asm volatile("bar.warp.sync -1;" ::: "memory"); }

// Stores a warp's piece of C, the 16 x 64 sums at `corner`, and notes those in doubt.
INLINE void store_piece(int m, int n, __global float* c, __global const float2* facts, int2 corner,
                        const float sums[32], __local Ending* ending) {
    const int lane = get_local_id(0) % 32, warp = get_local_id(0) / 32, left = corner.y + lane;
    const float2 col_facts[2] = {facts[first_row_of_b(m) + left], facts[first_row_of_b(m) + left + 32]};
    const float2 row_facts = facts[corner.x + lane % 16];
    sync_warp();
    UNROLL for (int e = 0; e < 32; e += 2)  // a lane has two neighbours in two rows of each 16 x 8 block
        ending->pieces[warp][lane / 4 + e % 4 * 4][e / 4 * 4 + lane % 4] = make_float2(sums[e], sums[e + 1]);
    if (lane < 16) ending->pieces[warp][lane][32] = row_facts;
    sync_warp();

    uint doubtful = 0;
    c += (size_t)corner.x * n + left;
    _Pragma("unroll 4") for (int r = 0; r < 16; r++, c += n) {
        __local const float* row = (__local const float*)ending->pieces[warp][r];
        const float2 fact = ending->pieces[warp][r][32];
        UNROLL for (int h = 0; h < 2; h++) {
            const float sum = row[lane + 32 * h];
            const bool inside = corner.x + r < m && left + 32 * h < n;
            if (inside) c[32 * h] = sum * (fact.x * col_facts[h].x);
            doubtful = doubtful << 1 | (inside && !(fabs(sum) >= fact.y + col_facts[h].y));
        }
    }
    while (doubtful) {
        const int e = clz(doubtful), index = atomic_inc(&ending->count);
        if (index >= MAX_DOUBTS) break;
        ending->doubts[index] = make_int2(corner.x + e / 2, left + e % 2 * 32);
        doubtful ^= 0x80000000u >> e;
    }
}

INLINE float warp_dot(__global const float* a, __global const float* b, int k) {
    float sum = 0;
    _Pragma("unroll 1") for (int l = get_local_id(0) % 32; l < k; l += 32 * 24) {
        float x[24], y[24];  // many loads in flight, as the whole tile waits for this
        UNROLL for (int i = 0; i < 24; i++) {
            x[i] = l + 32 * i < k ? a[l + 32 * i] : 0;
            y[i] = l + 32 * i < k ? b[l + 32 * i] : 0;
        }
        UNROLL for (int i = 0; i < 24; i++) sum += x[i] * y[i];
    }
    UNROLL for (int lanes = 16; lanes > 0; lanes /= 2) {
        float other;
        asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(other) : "f"(sum), "r"(lanes));
        sum += other;
    }
    return sum;
}

// Computes again, in plain float32, what is in doubt in the tile.
INLINE void settle(int m, int n, int k, __global const float* a, __global const float* b, __global float* c,
                   int2 origin, __local Ending* ending) {
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const int count = ending->count;
    if (count > MAX_DOUBTS) {
        barrier(CLK_LOCAL_MEM_FENCE);
        multiply_tile(m, n, k, a, b, c, origin, (__local float*)ending);
        return;
    }
    for (int index = get_local_id(0) / 32; index < count; index += WARPS) {
        const int2 place = ending->doubts[index];
        const float sum = warp_dot(a + (size_t)place.x * k, b + (size_t)place.y * k, k);
        if (get_local_id(0) % 32 == 0) c[(size_t)place.x * n + place.y] = sum;
    }
}
