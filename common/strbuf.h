/*
 * A growing buffer for text or bytes, always followed by a NUL. All zeros is an empty one. When
 * memory runs out an append is dropped, so that building a message never needs a check.
 */
#pragma once

#include <stdarg.h>

#include "common/macros.h"

struct strbuf {
    char *data;
    size_t length, room;
};

void strbuf_clear(struct strbuf *buffer);
#define AUTO_STRBUF CLEANUP(strbuf_clear)

/* Room for `size` more bytes, or NULL. strbuf_commit() then says how many were filled. */
char *strbuf_reserve(struct strbuf *buffer, size_t size);
void strbuf_commit(struct strbuf *buffer, size_t size);
/* Drops the first `size` bytes. */
void strbuf_consume(struct strbuf *buffer, size_t size);

bool strbuf_append(struct strbuf *buffer, const void *data, size_t size);
void strbuf_vadd(struct strbuf *buffer, const char *format, va_list arguments) PRINTF(2, 0);
void strbuf_add(struct strbuf *buffer, const char *format, ...) PRINTF(2, 3);
/* Adds `separator` first, unless the buffer is empty. */
void strbuf_join(struct strbuf *buffer, const char *separator, const char *format, ...)
    PRINTF(3, 4);
/* Replaces the text. The arguments may point into the old one. */
void strbuf_set(struct strbuf *buffer, const char *format, ...) PRINTF(2, 3);
/* Replaces it with the reason for a failure, and gives `error`, which may be read from errno. */
#define strbuf_fail(buffer, error, ...)                                                            \
    __extension__({                                                                                \
        int error_ = (error);                                                                      \
        strbuf_set(buffer, __VA_ARGS__);                                                           \
        error_;                                                                                    \
    })

static inline const char *strbuf_text(const struct strbuf *buffer)
{
    return buffer->data ? buffer->data : "";
}
