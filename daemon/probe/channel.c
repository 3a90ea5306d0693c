#include "daemon/probe/channel.h"

#include <sys/socket.h>

#include "common/alloc.h"
#include "common/system.h"
#include "proto/frame.h"

void channel_send(const ProtobufCMessage *message)
{
    AUTO_STRBUF struct strbuf frame = {0};
    if (frame_append(&frame, message) < 0 ||
        file_write_all(CHANNEL_FD, frame.data, frame.length) < 0)
        _exit(EXIT_FAILURE);
}

void *channel_receive(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    char header[FRAME_HEADER];
    size_t size;
    if (recv(CHANNEL_FD, header, sizeof(header), MSG_WAITALL) != sizeof(header) ||
        frame_peek(header, sizeof(header), REPLY_MAX, &size) < 0)
        return NULL;
    AUTO_FREE char *bytes = xcalloc(size, 1);
    if (size && recv(CHANNEL_FD, bytes, size, MSG_WAITALL) != (ssize_t)size)
        return NULL;
    return arena_unpack(arena, type, bytes, size);
}
