#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double *read_array(const char *path, size_t n) {
    double *values = malloc(n * sizeof *values);
    FILE *file = fopen(path, "rb");
    if (!values || !file || fread(values, sizeof *values, n, file) != n) {
        perror(path);
        exit(1);
    }
    fclose(file);
    return values;
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int count, char **arguments) {
    if (count != 5) {
        fprintf(stderr, "usage: dot N X Y RESULT\n");
        return 2;
    }
    size_t n = strtoull(arguments[1], NULL, 10);
    double *x = read_array(arguments[2], n), *y = read_array(arguments[3], n), sum = 0;

    double start = now_ms();
    for (size_t i = 0; i < n; i++) sum += x[i] * y[i];
    volatile double result = sum;  // keeps the loop between the two readings of the clock
    printf("took %.6f ms\n", now_ms() - start);

    sum = result;
    FILE *file = fopen(arguments[4], "wb");
    return !file || fwrite(&sum, sizeof sum, 1, file) != 1 || fclose(file);
}
