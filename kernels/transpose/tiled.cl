// Transpose for GPUs. A work-group turns a tile in local memory, so that neighbouring work-items
// both read and write neighbouring addresses.
//
//   TR, TC  the rows and columns of a tile
//   WG      work-items in a group; a multiple of TR and of TC

#define SHARE (TR * TC / WG)  // elements for each work-item

__kernel __attribute__((reqd_work_group_size(WG, 1, 1)))
void transpose(int rows, int cols, __global const float* restrict in, __global float* restrict out) {
    __local float tile[TR][TC + 1];  // the extra column spreads a tile's column over all banks

    // Consecutive groups continue the same output rows, so that a cache line that two of them
    // share is whole before it leaves the cache.
    uint item = get_local_id(0), group = get_group_id(0);
    uint tiles_down = (rows + TR - 1) / TR;
    int top = group % tiles_down * TR, left = group / tiles_down * TC;
    int height = rows - top, width = cols - left;

    // All loads start before the first is needed.
    float held[SHARE];
    int r = item / TC, c = item % TC;
    in += (size_t)(top + r) * cols + left + c;
#pragma unroll
    for (int i = 0; i < SHARE; i++)
        held[i] = r + i * (WG / TC) < height && c < width ? in[(size_t)i * (WG / TC) * cols] : 0;
#pragma unroll
    for (int i = 0; i < SHARE; i++) tile[r + i * (WG / TC)][c] = held[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    r = item % TR, c = item / TR;
    out += (size_t)(left + c) * rows + top + r;
#pragma unroll
    for (int i = 0; i < SHARE; i++)
        if (r < height && c + i * (WG / TR) < width) out[(size_t)i * (WG / TR) * rows] = tile[r][c + i * (WG / TR)];
}
