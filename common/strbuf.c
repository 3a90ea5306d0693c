#include "common/strbuf.h"

#include <stdio.h>
#include <string.h>

void strbuf_clear(struct strbuf *buffer)
{
    free(buffer->data);
    *buffer = (struct strbuf){0};
}

char *strbuf_reserve(struct strbuf *buffer, size_t size)
{
    size_t needed = buffer->length + size + 1;
    if (needed > buffer->room) {
        size_t room = GREATER(needed, buffer->room * 2);
        char *data = realloc(buffer->data, room);
        if (!data)
            return NULL;
        data[buffer->length] = '\0';
        buffer->data = data;
        buffer->room = room;
    }
    return buffer->data + buffer->length;
}

void strbuf_commit(struct strbuf *buffer, size_t size)
{
    buffer->length += size;
    buffer->data[buffer->length] = '\0';
}

void strbuf_consume(struct strbuf *buffer, size_t size)
{
    if (size == 0)
        return;
    buffer->length -= size;
    memmove(buffer->data, buffer->data + size, buffer->length + 1);
}

bool strbuf_append(struct strbuf *buffer, const void *data, size_t size)
{
    char *room = strbuf_reserve(buffer, size);
    if (!room)
        return false;
    if (size)
        memcpy(room, data, size);
    strbuf_commit(buffer, size);
    return true;
}

void strbuf_vadd(struct strbuf *buffer, const char *format, va_list arguments)
{
    char *text;
    int length = vasprintf(&text, format, arguments);
    if (length >= 0) {
        strbuf_append(buffer, text, (size_t)length);
        free(text);
    }
}

void strbuf_add(struct strbuf *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    strbuf_vadd(buffer, format, arguments);
    va_end(arguments);
}

void strbuf_join(struct strbuf *buffer, const char *separator, const char *format, ...)
{
    if (buffer->length)
        strbuf_append(buffer, separator, strlen(separator));
    va_list arguments;
    va_start(arguments, format);
    strbuf_vadd(buffer, format, arguments);
    va_end(arguments);
}

void strbuf_set(struct strbuf *buffer, const char *format, ...)
{
    struct strbuf reason = {0};
    va_list arguments;
    va_start(arguments, format);
    strbuf_vadd(&reason, format, arguments);
    va_end(arguments);
    strbuf_clear(buffer);
    *buffer = reason;
}
