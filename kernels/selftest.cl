/* Known answers. The inputs come from a buffer, so that no compiler can work them out ahead. */
#define ANSWER_KERNEL(name, answer)                                                                \
    __kernel void name(__global uint *words)                                                       \
    {                                                                                              \
        words[get_global_id(0)] = answer(words[get_global_id(0)]);                                 \
    }

ANSWER_KERNEL(test_integer, integer_answer)
ANSWER_KERNEL(test_fp32, fp32_answer)
#if HAS_FP64
ANSWER_KERNEL(test_fp64, fp64_answer)
#endif

/* Running sums within each work-group. Every step reads what other items wrote in the last. */
__kernel void test_local(__global uint *words)
{
    __local uint tile[GROUP_MAX];
    uint own = get_local_id(0), sum = words[get_global_id(0)];
    for (uint reach = 1; reach < get_local_size(0); reach *= 2) {
        tile[own] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own >= reach)
            sum += tile[own - reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    words[get_global_id(0)] = sum;
}
