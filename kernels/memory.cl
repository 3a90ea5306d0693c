/* A pattern in which each word tells its own place, and the fastest way to read it. */
typedef VECTOR(uint, READ_WIDTH) run;
#if READ_WIDTH == 16
#define LANES (run)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
#else
#define LANES (run)(0, 1, 2, 3)
#endif

__kernel void pattern_write(__global uint4 *words, uint flip)
{
    uint own = get_global_id(0);
    words[own] = (own * 4 + (uint4)(0, 1, 2, 3)) * PATTERN_STEP ^ flip;
}

/*
 * Neighbouring items read neighbouring runs. Writes would take from the bandwidth, so every item
 * checks its own sum, and only the first of each group hands it in. `sums[0]` is set by a mismatch.
 */
__kernel void pattern_read(__global const run *restrict runs, __global run *restrict sums)
{
    uint stride = get_local_size(0), first = get_group_id(0) * stride * READS + get_local_id(0);
    __global const run *own = runs + first;
    run total = 0;
#pragma unroll
    for (uint i = 0; i < READS; i++)
        total += own[i * stride];
    if (any(total != pattern_sum(first * READ_WIDTH, READS, stride * READ_WIDTH) +
                         LANES * (READS * PATTERN_STEP)))
        sums[0] = 1;
    if (get_local_id(0) == 0)
        sums[1 + get_group_id(0)] = total;
}
