/*
 * Multiply-adds and nothing else. The chains do not depend on each other, so that they fill a CPU's
 * pipelines, and still fit its 16 registers. The probe passes 1 for the factor, which the compiler
 * cannot know: each chain then counts its steps exactly, and so proves that it made them. The term
 * is a literal, since a third register operand costs NVIDIA's fp64 units 7% of their rate.
 */
#if CHAINS != 12 || (STEPS != 32 && STEPS != 4)
#error the probe counts other operations than these kernels do
#endif
#define EACH_CHAIN(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11)
#define START(i) x[i] = start + i;
#define ADVANCE(i) x[i] = x[i] * a + 1;
#define COLLECT(i) sum += x[i];

/*
 * Written out, since on a GPU the loop's own instructions take the place of multiply-adds. A CPU
 * runs those on the side, and some of its compilers take many seconds over the long form.
 */
#define TWICE(code) code code
#define FOUR_STEPS TWICE(TWICE(EACH_CHAIN(ADVANCE)))
#if STEPS == 32
#define ROUND TWICE(TWICE(TWICE(FOUR_STEPS)))
#else
#define ROUND FOUR_STEPS
#endif

/* The starts differ by item and by lane, so that no two of either can be merged. */
#define RATE_KERNEL(name, type, width)                                                             \
    __kernel void name(__global VECTOR(type, width) *sums,                                         \
                       __global const VECTOR(type, width) *starts, uint rounds, uint factor)       \
    {                                                                                              \
        VECTOR(type, width) a = (type)factor, x[CHAINS], sum = 0;                                  \
        VECTOR(type, width) start = starts[get_local_id(0)];                                       \
        EACH_CHAIN(START)                                                                          \
        for (uint i = 0; i < rounds; i++) {                                                        \
            ROUND                                                                                  \
        }                                                                                          \
        EACH_CHAIN(COLLECT)                                                                        \
        sums[get_global_id(0)] = sum;                                                              \
    }

RATE_KERNEL(rate_fp32, float, FP32_WIDTH)
#if HAS_FP64
RATE_KERNEL(rate_fp64, double, FP64_WIDTH)
#endif
