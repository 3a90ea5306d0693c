#include "proto/arena.h"

#include <stdalign.h>
#include <string.h>

#include "common/alloc.h"

struct arena_block {
    struct arena_block *next;
    size_t size, used;
    max_align_t data[];
};

void arena_clear(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->used = 0;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 4 || (arena->limit && arena->used + size > arena->limit))
        return NULL;
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct arena_block *block = arena->blocks;
    if (!block || block->used + size > block->size) {
        size_t room = size + LESSER(GREATER(arena->used, 768), 1 << 20);
        block = malloc(sizeof(*block) + room);
        if (!block)
            return NULL;
        *block = (struct arena_block){.next = arena->blocks, .size = room};
        arena->blocks = block;
    }
    void *memory = (char *)block->data + block->used;
    block->used += size;
    arena->used += size;
    return memset(memory, 0, size);
}

static void *allocator_alloc(void *arena, size_t size)
{
    return arena_alloc(arena, size);
}

static void allocator_free(void *arena, void *memory)
{
}

void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                   size_t size)
{
    ProtobufCAllocator allocator = {allocator_alloc, allocator_free, arena};
    return protobuf_c_message_unpack(type, &allocator, size, data);
}

void *arena_message(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = must(arena_alloc(arena, type->sizeof_message));
    protobuf_c_message_init(type, message);
    return message;
}

void *arena_array(struct arena *arena, size_t count)
{
    return must(arena_alloc(arena, count * sizeof(uint64_t)));
}

char *arena_text(struct arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(must(arena_alloc(arena, size)), text, size);
}

void *arena_grow(struct arena *arena, void *array, size_t count)
{
    /* The room is the next power of two, so the array is full when the count is one. */
    if (count & (count - 1))
        return array;
    void *grown = arena_array(arena, count ? count * 2 : 1);
    return count ? memcpy(grown, array, count * sizeof(void *)) : grown;
}

Cldev__Variable *variable_new(struct arena *arena, const char *name, const char *value)
{
    Cldev__Variable *variable = ARENA_NEW(arena, variable);
    variable->name = arena_text(arena, name);
    variable->value = arena_text(arena, value);
    return variable;
}
