// A FILTER x FILTER convolution of a SIDE x SIDE image. A block stages its part of the input in shared memory, and each
// thread sums tile_size_y rows of tile_size_x outputs in registers.
#define BORDER (FILTER - 1)
#define PART_X (block_size_x * tile_size_x)
#define PART_Y (block_size_y * tile_size_y)

__constant__ float weights[FILTER * FILTER];

// With no bounds, some configurations take too many registers to launch, and Kernel Tuner stops at the first of those.
extern "C" __global__ void __launch_bounds__(block_size_x * block_size_y)
convolve(float* output, const float* input) {
    __shared__ float part[PART_Y + BORDER][PART_X + BORDER + padding];
    const int left = blockIdx.x * PART_X, top = blockIdx.y * PART_Y;
    for (int y = threadIdx.y; y < PART_Y + BORDER && top + y < SIDE + BORDER; y += block_size_y)
        for (int x = threadIdx.x; x < PART_X + BORDER && left + x < SIDE + BORDER; x += block_size_x)
            part[y][x] = input[(top + y) * (SIDE + BORDER) + left + x];
    __syncthreads();

    float sums[tile_size_y][tile_size_x] = {};
#pragma unroll
    for (int i = 0; i < FILTER; i++)
#pragma unroll
        for (int j = 0; j < FILTER; j++)
#pragma unroll
            for (int y = 0; y < tile_size_y; y++)
#pragma unroll
                for (int x = 0; x < tile_size_x; x++)
                    sums[y][x] += weights[i * FILTER + j] *
                                  part[threadIdx.y * tile_size_y + y + i][threadIdx.x + x * block_size_x + j];

#pragma unroll
    for (int y = 0; y < tile_size_y; y++)
#pragma unroll
        for (int x = 0; x < tile_size_x; x++) {
            const int row = top + threadIdx.y * tile_size_y + y, column = left + threadIdx.x + x * block_size_x;
            if (row < SIDE && column < SIDE) output[row * SIDE + column] = sums[y][x];
        }
}
