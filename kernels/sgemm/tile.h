// One BM x BN tile of C = A * B^T in plain float32, computed by a work-group of THREADS items.
//
//   BK       steps of k that pass through local memory at a time
//   TM, TN   the block of C that one item keeps in registers, in multiples of 4
//   LANES    neighbouring items that lie side by side; the next ones go below them
//   BAND     rows of tiles that run together, and so share columns of B in the cache
//   ALIGNED  1 if k is a multiple of 4, so that rows can be read as float4

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

#define ITEMS_M (BM / TM)
#define ITEMS_N (BN / TN)
#define THREADS (ITEMS_M * ITEMS_N)

// A slab holds BK steps of the tile's rows of A, then of B, transposed. The padding spreads its banks.
#define SLAB_A (BK * (BM + 4))
#define SLAB (SLAB_A + BK * (BN + 4))
#define TILE_LOCAL_FLOATS (2 * SLAB)

// Items fetch a slab in quads, four steps of one row; the work-group covers FETCH_ROWS rows at once.
#define FETCH_ROWS (THREADS / (BK / 4))
#define QUADS(rows) (((rows) + FETCH_ROWS - 1) / FETCH_ROWS)

// The first row (x) and column (y) of this work-group's tile.
INLINE int2 tile_origin(int m, int n) {
    const int tiles_m = (m + BM - 1) / BM, tiles_n = (n + BN - 1) / BN, group = get_group_id(0);
    const int top = group / (BAND * tiles_n) * BAND, rest = group - top * tiles_n;
    const int height = min(BAND, tiles_m - top);
    return (int2)((top + rest % height) * BM, rest / height * BN);
}

INLINE float4 whole_quad(__global const float* from) {
    return ALIGNED ? *(__global const float4*)from : vload4(0, from);
}

// The next four values of a row that has `left` more, with zeros past its end.
INLINE float4 quad(__global const float* from, int left) {
    if (left >= (ALIGNED ? 1 : 4)) return whole_quad(from);
    if (ALIGNED || left <= 0) return 0;
    return (float4)(from[0], left > 1 ? from[1] : 0, left > 2 ? from[2] : 0, 0);
}

// Rows past the edge repeat the last one: their sums are never stored.
INLINE void aim(__global const float** from, int rows, __global const float* x, int first, int count, int k) {
    const int id = get_local_id(0);
    UNROLL for (int q = 0; q < QUADS(rows); q++)
        from[q] = x + (size_t)min(first + q * FETCH_ROWS + id / (BK / 4), count - 1) * k + id % (BK / 4) * 4;
}

INLINE void fetch(float4* quads, int rows, __global const float** from, int step, int k) {
    const int left = k - step - (int)get_local_id(0) % (BK / 4) * 4;
    UNROLL for (int q = 0; q < QUADS(rows); q++)
        quads[q] = step + BK <= k ? whole_quad(from[q] + step) : quad(from[q] + step, left);
}

INLINE void stash(const float4* quads, int rows, __local float* slab) {
    const int id = get_local_id(0), row = id / (BK / 4), pitch = rows + 4;
    slab += id % (BK / 4) * 4 * pitch + row;
    UNROLL for (int q = 0; q < QUADS(rows); q++) {
        if (rows % FETCH_ROWS != 0 && q * FETCH_ROWS + row >= rows) continue;
        __local float* to = slab + q * FETCH_ROWS;
        to[0] = quads[q].x, to[pitch] = quads[q].y, to[2 * pitch] = quads[q].z, to[3 * pitch] = quads[q].w;
    }
}

// An item's rows and columns come in fours, spread over the tile, so that neighbours read neighbouring words.
INLINE void read_step(float4* as, float4* bs, __local const float* slab, int step, int y, int x) {
    __local const float4* from_a = (__local const float4*)(slab + step * (BM + 4)) + y;
    __local const float4* from_b = (__local const float4*)(slab + SLAB_A + step * (BN + 4)) + x;
    UNROLL for (int i = 0; i < TM / 4; i++) as[i] = from_a[i * ITEMS_M];
    UNROLL for (int j = 0; j < TN / 4; j++) bs[j] = from_b[j * ITEMS_N];
}

INLINE void multiply_step(float4 sums[TM][TN / 4], const float4* as, const float4* bs) {
    UNROLL for (int i = 0; i < TM / 4; i++)
        UNROLL for (int j = 0; j < TN / 4; j++) {
            sums[4 * i][j] += as[i].x * bs[j];
            sums[4 * i + 1][j] += as[i].y * bs[j];
            sums[4 * i + 2][j] += as[i].z * bs[j];
            sums[4 * i + 3][j] += as[i].w * bs[j];
        }
}

INLINE void store_quad(int n, __global float* row, int col, float4 values) {
    if (n % 4 == 0 && col < n) {
        *(__global float4*)(row + col) = values;
        return;
    }
    if (col < n) row[col] = values.x;
    if (col + 1 < n) row[col + 1] = values.y;
    if (col + 2 < n) row[col + 2] = values.z;
    if (col + 3 < n) row[col + 3] = values.w;
}

// `slabs` has room for TILE_LOCAL_FLOATS and is aligned for float4.
INLINE void multiply_tile(int m, int n, int k, __global const float* a, __global const float* b, __global float* c,
                          int2 origin, __local float* slabs) {
    const int id = get_local_id(0);
    const int y = id / LANES % ITEMS_M, x = id / (LANES * ITEMS_M) * LANES + id % LANES;
    __global const float *from_a[QUADS(BM)], *from_b[QUADS(BN)];
    float4 next_a[QUADS(BM)], next_b[QUADS(BN)], as[2][TM / 4], bs[2][TN / 4], sums[TM][TN / 4];
    UNROLL for (int i = 0; i < TM; i++)
        UNROLL for (int j = 0; j < TN / 4; j++) sums[i][j] = 0;

    aim(from_a, BM, a, origin.x, m, k);
    aim(from_b, BN, b, origin.y, n, k);
    fetch(next_a, BM, from_a, 0, k);
    fetch(next_b, BN, from_b, 0, k);
    stash(next_a, BM, slabs);
    stash(next_b, BN, slabs + SLAB_A);
    barrier(CLK_LOCAL_MEM_FENCE);
    read_step(as[0], bs[0], slabs, 0, y, x);

    // Reads run ahead of their use: global memory by one slab, local memory by one step.
    int current = 0;
    for (int step = 0; step < k; step += BK) {
        fetch(next_a, BM, from_a, step + BK, k);
        fetch(next_b, BN, from_b, step + BK, k);
        UNROLL for (int s = 1; s < BK; s++) {
            read_step(as[s % 2], bs[s % 2], slabs + current, s, y, x);
            multiply_step(sums, as[1 - s % 2], bs[1 - s % 2]);
        }
        current = SLAB - current;
        stash(next_a, BM, slabs + current);
        stash(next_b, BN, slabs + current + SLAB_A);
        barrier(CLK_LOCAL_MEM_FENCE);
        read_step(as[0], bs[0], slabs + current, 0, y, x);
        multiply_step(sums, as[1], bs[1]);
    }

    UNROLL for (int i = 0; i < TM; i++) {
        const int row = origin.x + 4 * (i / 4 * ITEMS_M + y) + i % 4;
        UNROLL for (int j = 0; j < TN / 4; j++)
            if (row < m) store_quad(n, c + (size_t)row * n, origin.y + 4 * (j * ITEMS_N + x), sums[i][j]);
    }
}
