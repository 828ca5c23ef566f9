// The two plainest ways to transpose a rows x cols matrix.

// One work-item for each element. Neighbours read side by side, but write a whole row apart.
__kernel void naive(int rows, int cols, __global const float* restrict in, __global float* restrict out) {
    size_t col = get_global_id(0), row = get_global_id(1);
    if (col < cols) out[col * rows + row] = in[row * cols + col];
}

// One work-item for each row of the output.
__kernel void by_row(int rows, int cols, __global const float* restrict in, __global float* restrict out) {
    size_t col = get_global_id(0);
    if (col >= cols) return;
    for (size_t row = 0; row < rows; row++) out[col * rows + row] = in[row * cols + col];
}
