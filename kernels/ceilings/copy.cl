// Copies vectors of VW floats, as fast as memory allows.
//
//   SHARE  vectors for each work-item

#include "vectors.h"

__kernel __attribute__((reqd_work_group_size(WG, 1, 1)))
void copy(uint count, __global const vector* restrict in, __global vector* restrict out) {
    size_t at = get_group_id(0) * WG * SHARE + get_local_id(0);
    for (int i = 0; i < SHARE && at < count; i++, at += WG) STORE(in[at], out + at);
}
