// C = A * B^T for CPUs, in one launch. Each work-group is a single item that owns a block of C.
// It packs KC steps of its rows of B so that they stay in the L2 cache, and sweeps them with
// strips of MR rows of A, which stay in L1.
//
//   VW        floats in a vector
//   MR, NV    the sums kept in registers: MR rows of NV vectors
//   KC, NC    the most steps of k, and rows of B, that are packed at a time
//   PREFETCH  1 to ask early for C and for the next strip of A
#include "prefetch.h"
#include "vectors.h"

#define NR (NV * VW)

INLINE int least(int x, int y) { return x < y ? x : y; }

// Packs VW rows of B as one vector for each step. Past the last of `rows` it repeats that row.
INLINE void pack(__global vector* to, __global const float* b, size_t k, int rows, int steps) {
    int l = 0;
    for (; l + VW <= steps; l += VW) {
        vector square[VW];
        UNROLL for (int i = 0; i < VW; i++) square[i] = *(__global const loose_vector*)(b + least(i, rows - 1) * k + l);
        transpose_square(square);
        UNROLL for (int i = 0; i < VW; i++) to[(l + i) * NV] = square[i];
    }
    for (; l < steps; l++)
        for (int i = 0; i < VW; i++) ((__global float*)(to + l * NV))[i] = b[least(i, rows - 1) * k + l];
}

// Writes, or adds, the product of a strip of A and a packed panel to `rows` x `cols` elements of C.
// `vectors` is a constant at each call, so that the sums stay in registers. Meanwhile the two
// rows of A from `ahead` on, which belong to the next strip, are brought into the cache.
INLINE void multiply(int vectors, __global const float* a, size_t k, __global const vector* panel, int steps,
                     __global float* c, size_t n, int rows, int cols, bool add, int ahead) {
    __global const float* strip[MR];
    vector sums[MR][NV];
    UNROLL for (int i = 0; i < MR; i++) {
        strip[i] = a + least(i, rows - 1) * k;
        UNROLL for (int j = 0; j < NV; j++) sums[i][j] = 0;
        UNROLL for (int j = 0; j < NR; j += 16) PREFETCH_LINE(c + i * n + j);
    }
    for (long l = 0; l < steps; l++, panel += NV) {
        PREFETCH_LINE(a + ahead * k + l);
        PREFETCH_LINE(a + (ahead + 1) * k + l);
        UNROLL for (int i = 0; i < MR; i++)
            UNROLL for (int j = 0; j < NV; j++)
                if (j < vectors) sums[i][j] += strip[i][l] * panel[j];
    }

    UNROLL for (int i = 0; i < MR; i++)
        UNROLL for (int j = 0; j < NV; j++) {
            if (i >= rows || j >= vectors) continue;
            __global float* to = c + i * n + j * VW;
            if (cols >= (j + 1) * VW) {
                *(__global loose_vector*)to = add ? *(__global loose_vector*)to + sums[i][j] : sums[i][j];
            } else {
                const vector last = sums[i][j];
                for (int e = 0; e < cols - j * VW; e++) to[e] = (add ? to[e] : 0) + ((const float*)&last)[e];
            }
        }
}

// A block is block_m x block_n, and `packed` has KC x round_up(block_n, NR) floats for each.
__kernel __attribute__((reqd_work_group_size(1, 1, 1))) __attribute__((vec_type_hint(vector)))
void gemm(int m, int n, int k, int block_m, int block_n, __global const float* restrict a,
          __global const float* restrict b, __global float* restrict c, __global vector* restrict packed) {
    const int blocks_n = (n + block_n - 1) / block_n, block = get_group_id(0);
    const int top = block / blocks_n * block_m, left = block % blocks_n * block_n;
    const int rows = least(block_m, m - top), cols = least(block_n, n - left);
    a += (size_t)top * k;
    b += (size_t)left * k;
    c += (size_t)top * n + left;
    packed += (size_t)block * KC * ((block_n + NR - 1) / NR * NV);

    // Passes of equal depth: a short last one would read and write C for little work.
    const int passes = (k + KC - 1) / KC, depth = ((k + passes - 1) / passes + VW - 1) / VW * VW;
    for (int l = 0; l < k; l += depth) {
        const int steps = least(depth, k - l);
        for (int j = 0; j < cols; j += VW)
            pack(packed + j / NR * steps * NV + j % NR / VW, b + (size_t)j * k + l, k, cols - j, steps);
        for (int i = 0; i < rows; i += MR)
            for (int j = 0; j < cols; j += NR) {
                const int needed = least(NV, (cols - j + VW - 1) / VW);
                UNROLL for (int vectors = 1; vectors <= NV; vectors++)
                    if (vectors == needed)
                        multiply(vectors, a + (size_t)i * k + l, k, packed + j / NR * steps * NV, steps,
                                 c + (size_t)i * n + j, n, rows - i, cols - j, l > 0, MR + j / NR * 2 % MR);
            }
    }
}
