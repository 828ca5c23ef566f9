// A second launch, for rows that were cut between work-groups.

// cuts[g] is a row that was cut, its first piece, and the end of its pieces.
__kernel __attribute__((reqd_work_group_size(32, 1, 1)))
void add_pieces(__global const int* restrict cuts, __global const real* restrict pieces, __global real* restrict y) {
    __local real sums[32];
    cuts += 3 * get_group_id(0);
    real sum = 0;
    for (int piece = cuts[1] + get_local_id(0); piece < cuts[2]; piece += 32) sum += pieces[piece];
    sum = sum_over_lanes(sum, 32, sums);
    if (get_local_id(0) == 0) y[cuts[0]] += sum;
}
