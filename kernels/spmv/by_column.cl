// For scattered columns, where reading x row by row costs a cache line for each entry. A work-group
// takes a block of thousands of rows and goes through its entries by column, so that neighbouring
// items read neighbouring parts of x. The rows' sums are in local memory.
//
// by_column.py arranges the matrix in steps of WG entries. No two entries of a step add to the same
// slot: a row has as many slots as it has entries in any one step. So no atomics are needed.
//
//   blocks[g]    the first row and first step of group g; its last row can be a piece, which add_pieces adds
//   bases[s]     the first column of step s
//   places[k]    an entry's column past that, and in the low SLOT_BITS its slot; NO_ENTRY pads a step
//   slots[r+2g]  the first slot of row r in block g
//
//   SLOTS  sums that a work-group holds
//   AHEAD  steps that are loaded at once, while those before are added

#include "csr.h"
#include "once.h"
#include "pieces.h"

#define SLOT_BITS 14
#define NO_ENTRY -1
#define EACH_STEP(i) _Pragma("unroll") for (int i = 0; i < AHEAD; i++)

typedef struct { int base, place; real value; } Entry;

static inline Entry load_entry(int step, int end, __global const int* bases, __global const int* places,
                               __global const real* values) {
    Entry entry = {0, NO_ENTRY, 0};
    if (step < end) {
        size_t k = (size_t)step * WG + get_local_id(0);
        LOAD(int, entry.place, places + k);
        LOAD(REAL, entry.value, values + k);
        entry.base = bases[step];
    }
    return entry;
}

__kernel __attribute__((reqd_work_group_size(WG, 1, 1)))
void spmv(__global const int2* restrict blocks, __global const int* restrict bases, __global const int* restrict places,
          __global const real* restrict values, __global const int* restrict slots, __global const real* restrict x,
          __global real* restrict y, __global real* restrict pieces) {
    __local real sums[SLOTS];
    int item = get_local_id(0), group = get_group_id(0);
    int2 first = blocks[group], end = blocks[group + 1];

    Entry next[AHEAD];
    EACH_STEP(i) next[i] = load_entry(first.y + i, end.y, bases, places, values);
    for (int slot = item; slot < SLOTS; slot += WG) sums[slot] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int step = first.y; step < end.y; step += AHEAD) {
        Entry now[AHEAD];
        real factor[AHEAD];
        EACH_STEP(i) {
            now[i] = next[i];
            factor[i] = now[i].place == NO_ENTRY ? 0 : x[now[i].base + ((uint)now[i].place >> SLOT_BITS)];
        }
        EACH_STEP(i) next[i] = load_entry(step + AHEAD + i, end.y, bases, places, values);
        EACH_STEP(i) {
            if (now[i].place != NO_ENTRY) sums[now[i].place & ((1 << SLOT_BITS) - 1)] += now[i].value * factor[i];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }

    slots += 2 * group;
    for (int row = first.x + item; row <= end.x; row += WG) {
        real sum = 0;
        for (int slot = slots[row], stop = slots[row + 1]; slot < stop; slot++) sum += sums[slot];
        if (row < end.x) y[row] = sum;
        else pieces[group] = sum;
    }
}
