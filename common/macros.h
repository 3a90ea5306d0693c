/* Language helpers. Nothing here touches the system, so the core may use it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for comparators. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Times and durations are milliseconds in an int64_t throughout. */
#define SECOND INT64_C(1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define NEVER INT64_MAX

static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}

#define AUTO_FREE CLEANUP(freep)

/* Moves a pointer out of a variable, so that its clean-up leaves it alone. */
#define TAKE(variable)                                                                             \
    __extension__({                                                                                \
        __typeof__(variable) taken_ = (variable);                                                  \
        (variable) = NULL;                                                                         \
        taken_;                                                                                    \
    })
