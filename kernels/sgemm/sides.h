// For kernels that treat A and B alike. The "tall" operand is the one with more rows, and a work-group's
// tile of C takes TALL of its rows and THIN of the other's.
//
//   FLIP     1 if B is the tall one
//   K_MOD_4  k % 4, which says how rows are aligned

#define ROWS (FLIP ? THIN : TALL)  // the tile as it lies in C
#define COLS (FLIP ? TALL : THIN)

typedef struct {
    __global const float* values;  // from the tile's first row on
    int rows;                      // that the tile has, inside the operand
} Side;

typedef struct {
    Side a, b, tall, thin;
    __global float* c;  // the tile's corner
} Tile;

// Neighbouring work-groups share rows of the tall operand, so that those come from memory once.
INLINE Tile own_tile(int m, int n, int k, __global const float* a, __global const float* b, __global float* c) {
    const uint across = ((FLIP ? m : n) + THIN - 1) / THIN, group = get_group_id(0);
    const int tall = group / across * TALL, thin = group % across * THIN;
    const int top = FLIP ? thin : tall, left = FLIP ? tall : thin;
    const Side of_a = {a + (size_t)top * k, min(ROWS, m - top)}, of_b = {b + (size_t)left * k, min(COLS, n - left)};
    const Tile tile = {of_a, of_b, FLIP ? of_b : of_a, FLIP ? of_a : of_b, c + (size_t)top * n + left};
    return tile;
}

// The steps that one of `parts` takes of the first `steps`, from x up to y. All but the last take whole units.
INLINE int2 share_of(int steps, int unit, uint part, uint parts) {
    const uint units = (uint)(steps + unit - 1) / unit, each = units / parts, longer = units % parts;
    const int first = part * each + min(part, longer), count = each + (part < longer);
    return make_int2(first * unit, min((first + count) * unit, steps));
}

// Rows start at multiples of WIDTH floats.
#if K_MOD_4 == 0
#define WIDTH 4
#define NOTHING ZEROS
typedef float4 Vector;
#elif K_MOD_4 == 2
#define WIDTH 2
#define NOTHING make_float2(0, 0)
typedef float2 Vector;
#else
#define WIDTH 1
#define NOTHING 0.0f
typedef float Vector;
#endif
