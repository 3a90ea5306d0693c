/* A frame is a message's length as four bytes, most significant first, and then the message. */
#pragma once

#include <sys/types.h>

#include "common/strbuf.h"
#include "proto/cldev.pb-c.h"

enum {
    PROTOCOL_VERSION = 1,
    FRAME_HEADER = 4,
    REQUEST_MAX = 64 << 10,
    REPLY_MAX = 1 << 30,
};

int frame_append(struct strbuf *out, const ProtobufCMessage *message);
/*
 * Whether `data` starts with a whole frame: 1 and its message's size, 0 if more must come, or
 * -EMSGSIZE if the message would be larger than `limit`.
 */
int frame_peek(const void *data, size_t available, size_t limit, size_t *size);

/* Sends what the socket takes without blocking, and `passed` with its first byte unless it is -1.
 */
ssize_t socket_send(int socket, const void *data, size_t size, int passed);

/* What a holder writes into its lifeline to release it while the daemon cannot be reached. */
#define FAREWELL "cldev: release\n"

/* The library's errno, negative, for an error on the wire; and back. */
int code_to_errno(Cldev__Error__Code code);
Cldev__Error__Code code_from_errno(int error);
