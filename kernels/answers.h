/*
 * The self-test's arithmetic, in what C and OpenCL C 1.1 have in common: the device and the probe
 * each compile it, and must agree. Every floating-point step is exact, or far enough from a
 * rounding edge, so that neither the rounding mode nor fused operations change an answer.
 */
#ifdef ON_DEVICE
#define SHARED
#define ROOT(x) sqrt(x)
#else
#pragma once
#include <math.h>
#include <sys/types.h>
#define SHARED static inline
#define ROOT(x) sqrtf(x)
#define HAS_FP64 1
#endif

/* Odd, so that no two words of a buffer are alike. */
#define PATTERN_STEP 0x9e3779b1U

/* Without a rotation, which LLVM turns into an instruction that Oclgrind lacks. */
SHARED uint integer_answer(uint x)
{
    for (uint round = 1; round <= 8; round++) {
        x = x * 0x2c1b3c6dU + round;
        x ^= x >> 15;
        x -= x << 7;
        x += x / (round * 2 + (x & 0xff)) - x % 251;
    }
    return x;
}

/* Factors of 12 bits, whose product fills the significand. */
SHARED uint fp32_answer(uint x)
{
    float a = (float)(x & 0xfff), b = (float)(x >> 12 & 0xfff) + 1, c = (float)(x >> 24);
    uint product = (uint)((a * 0.25F * b + c * 0.25F) * 4);
    return product + (uint)(a * b / b + 0.5F) * 3 + (uint)(ROOT(a * a) + 0.5F) * 5;
}

#if HAS_FP64
/* Factors of 26 bits, so that a device that rounds doubles to floats loses the low half. */
SHARED uint fp64_answer(uint x)
{
    double a = (double)(x & 0x3ffffff), b = (double)(x >> 6), product = a * b + a;
    uint high = (uint)(product * 0x1p-26F);
    return high * 3 + (uint)(product - (double)high * 0x1p26F);
}
#endif

/* The sum of the pattern's words from `first` on, for `count` of them that are `stride` apart. */
SHARED uint pattern_sum(uint first, uint count, uint stride)
{
    return (first * count + count * (count - 1) / 2 * stride) * PATTERN_STEP;
}
