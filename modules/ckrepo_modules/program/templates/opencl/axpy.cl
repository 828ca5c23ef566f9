// Each work-item updates EACH elements, a work-group's width apart.
__kernel void axpy(int n, float a, __global const float* x, __global float* y) {
    size_t first = get_group_id(0) * EACH * WG + get_local_id(0);
    for (int step = 0; step < EACH; step++) {
        size_t i = first + step * WG;
        if (i < n) y[i] += a * x[i];
    }
}
