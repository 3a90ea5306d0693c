/*
 * Allocation that ends the process when memory runs out. It is for the programs, where a restart
 * loses nothing; the client library and the layer report -ENOMEM instead.
 */
#pragma once

#include "common/macros.h"

void *must(void *allocated) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

/* A growing array. All zeros is an empty one. */
#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        __typeof__(type) *at;                                                                      \
        size_t count, room;                                                                        \
    }

void *vector_grow(void *items, size_t count, size_t *room, size_t size);

#define VECTOR_PUSH(vector, item)                                                                  \
    do {                                                                                           \
        (vector).at =                                                                              \
            vector_grow((vector).at, (vector).count, &(vector).room, sizeof(*(vector).at));        \
        (vector).at[(vector).count] = (item);                                                      \
        (vector).count++;                                                                          \
    } while (0)

#define VECTOR_SORT(vector, compare)                                                               \
    do {                                                                                           \
        if ((vector).count > 1)                                                                    \
            qsort((vector).at, (vector).count, sizeof(*(vector).at), compare);                     \
    } while (0)
