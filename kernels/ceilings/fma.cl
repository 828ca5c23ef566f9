// Multiplies and adds as fast as the device can. `one` is 1, which the compiler cannot know, so each
// step adds exactly 1 and the result shows that none was left out.
//
//   CHAINS  independent vectors for each work-item, enough to hide the latency of a step

#include "vectors.h"

__kernel __attribute__((reqd_work_group_size(WG, 1, 1)))
void multiply_add(int steps, float one, __global const vector* restrict in, __global vector* restrict out) {
    size_t first = get_group_id(0) * WG * CHAINS + get_local_id(0);
    vector chains[CHAINS];
    UNROLL for (int i = 0; i < CHAINS; i++) chains[i] = in[first + i * WG];
    for (int step = 0; step < steps; step += 16)
        UNROLL for (int again = 0; again < 16; again++)
            UNROLL for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * one + 1;
    UNROLL for (int i = 0; i < CHAINS; i++) out[first + i * WG] = chains[i];
}
