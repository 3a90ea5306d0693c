/* Memory for one message and all its parts, freed at once. All zeros is an empty, unbounded one. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/macros.h"
#include "proto/cldev.pb-c.h"

struct arena {
    struct arena_block *blocks;
    size_t used;
    size_t limit; /* 0 for none. Unpacking can take 84 times a message's size. */
};

void arena_clear(struct arena *arena);
#define AUTO_ARENA CLEANUP(arena_clear)

/* Zeroed memory, or NULL past the limit. */
void *arena_alloc(struct arena *arena, size_t size);
/* NULL if the bytes are no such message, or need more than the limit. */
void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                   size_t size);

/* For building messages in the programs: these end the process when memory runs out. */
void *arena_message(struct arena *arena, const ProtobufCMessageDescriptor *type);
void *arena_array(struct arena *arena, size_t count);
char *arena_text(struct arena *arena, const char *text);
void *arena_grow(struct arena *arena, void *array, size_t count);
Cldev__Variable *variable_new(struct arena *arena, const char *name, const char *value);

#define ARENA_NEW(arena, type) arena_message(arena, &cldev__##type##__descriptor)
/* Appends to a repeated field of messages or strings that only this macro has filled. */
#define ARENA_APPEND(arena, message, field, item)                                                  \
    do {                                                                                           \
        (message)->field = arena_grow(arena, (message)->field, (message)->n_##field);              \
        (message)->field[(message)->n_##field] = (item);                                           \
        (message)->n_##field++;                                                                    \
    } while (0)
