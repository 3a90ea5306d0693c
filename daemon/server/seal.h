/*
 * The format of everything that the daemon stores: "CLD", a format version, the message's length
 * and checksum (little-endian, 4 and 8 bytes), and a protobuf message. Bytes after it are ignored.
 */
#pragma once

#include "common/strbuf.h"
#include "proto/arena.h"

enum {
    SEAL_VERSION = 1,
    SEAL_HEADER = 16,
};

void seal_append(struct strbuf *out, const ProtobufCMessage *message);
/* The message that `data` starts with, and in `used` its sealed size; NULL if it is damaged. */
void *seal_open(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                size_t size, size_t *used);

int seal_write(int dir, const char *name, const ProtobufCMessage *message, bool durable);
/* Returns -ENOENT if there is no such file, and -EBADMSG if it is damaged. */
int seal_read(int dir, const char *name, struct arena *arena,
              const ProtobufCMessageDescriptor *type, void *message);
