#include "proto/frame.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

int frame_append(struct strbuf *out, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    char *room = strbuf_reserve(out, FRAME_HEADER + size);
    if (!room)
        return -ENOMEM;
    uint32_t header = htobe32((uint32_t)size);
    memcpy(room, &header, FRAME_HEADER);
    protobuf_c_message_pack(message, (uint8_t *)room + FRAME_HEADER);
    strbuf_commit(out, FRAME_HEADER + size);
    return 0;
}

int frame_peek(const void *data, size_t available, size_t limit, size_t *size)
{
    uint32_t header;
    if (available < FRAME_HEADER)
        return 0;
    memcpy(&header, data, FRAME_HEADER);
    *size = be32toh(header);
    return *size > limit ? -EMSGSIZE : available - FRAME_HEADER >= *size;
}

ssize_t socket_send(int socket, const void *data, size_t size, int passed)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(int))];
    } control = {.room = {0}};
    struct iovec bytes = {(void *)data, size};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    if (passed >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
        control.header.cmsg_len = CMSG_LEN(sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &passed, sizeof(int));
    }
    ssize_t sent = sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    return sent >= 0 ? sent : errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

static const int errnos[] = {
    [CLDEV__ERROR__CODE__FAILED] = EIO,
    [CLDEV__ERROR__CODE__INVALID] = EINVAL,
    [CLDEV__ERROR__CODE__BUSY] = EBUSY,
    [CLDEV__ERROR__CODE__DENIED] = EPERM,
    [CLDEV__ERROR__CODE__LIMIT] = EDQUOT,
    [CLDEV__ERROR__CODE__NEVER] = ENODEV,
    [CLDEV__ERROR__CODE__DEADLOCK] = EDEADLK,
    [CLDEV__ERROR__CODE__NO_LEASE] = ESTALE,
    [CLDEV__ERROR__CODE__CANCELLED] = ECANCELED,
    [CLDEV__ERROR__CODE__PROTOCOL] = EPROTO,
    [CLDEV__ERROR__CODE__SUPERSEDED] = ECONNREFUSED,
};

int code_to_errno(Cldev__Error__Code code)
{
    return (size_t)code < COUNT(errnos) ? -errnos[code] : -EIO;
}

Cldev__Error__Code code_from_errno(int error)
{
    for (size_t code = 0; code < COUNT(errnos); code++)
        if (errnos[code] == -error)
            return (Cldev__Error__Code)code;
    return CLDEV__ERROR__CODE__FAILED;
}
