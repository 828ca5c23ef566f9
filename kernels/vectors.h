// Vectors of VW elements, for kernels that are limited by memory.
//
//   REAL      the element type; float by default
//   STREAM    whether STORE goes past the cache, which spares a CPU reading the line that it overwrites

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

#ifndef REAL
#define REAL float
#endif

typedef JOIN(REAL, VW) vector;
typedef vector loose_vector __attribute__((aligned(4)));  // some runtimes split vloadn into narrow loads

#if STREAM
#define STORE(value, address) __builtin_nontemporal_store(value, address)
#else
#define STORE(value, address) (*(address) = (value))
#endif

INLINE REAL total(vector value) {
#if VW == 16
    JOIN(REAL, 4) four = value.lo.lo + value.hi.lo + (value.lo.hi + value.hi.hi);
#elif VW == 8
    JOIN(REAL, 4) four = value.lo + value.hi;
#else
    JOIN(REAL, 4) four = value;
#endif
    return four.s0 + four.s2 + (four.s1 + four.s3);
}

// Parting even from odd elements, log2(VW) times over, transposes a square.
INLINE void transpose_square(vector square[VW]) {
    UNROLL for (int round = 1; round < VW; round *= 2) {
        vector parted[VW];
        UNROLL for (int i = 0; i < VW / 2; i++) {
            parted[i] = (vector)(square[2 * i].even, square[2 * i + 1].even);
            parted[i + VW / 2] = (vector)(square[2 * i].odd, square[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < VW; i++) square[i] = parted[i];
    }
}
