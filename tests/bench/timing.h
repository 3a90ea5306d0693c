/* What the benchmark's programs share. Each prints one number, in seconds unless it says otherwise.
 */
#pragma once

#include <stdio.h>
#include <time.h>

#include "common/macros.h"

static inline double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline int by_value(const void *a, const void *b)
{
    return ORDER(*(const double *)a, *(const double *)b);
}

static inline double median(double *samples, size_t count)
{
    qsort(samples, count, sizeof(*samples), by_value);
    return samples[count / 2];
}

static inline void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "benchmark: %s\n", what);
        exit(EXIT_FAILURE);
    }
}
