#include "client/connection/wire.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "common/system.h"
#include "proto/frame.h"

void answer_clear(struct answer *answer)
{
    arena_clear(&answer->arena);
    fd_close(&answer->lifeline);
    answer->reply = NULL;
}

int wire_flush(struct wire *wire)
{
    ssize_t sent =
        wire->output.length ? socket_send(wire->fd, wire->output.data, wire->output.length, -1) : 0;
    /* What cannot be sent is dropped. The daemon's last words, and the end, are still to be read.
     */
    strbuf_consume(&wire->output, sent < 0 ? wire->output.length : (size_t)sent);
    return sent < 0 ? -ECONNRESET : 0;
}

int wire_receive(struct wire *wire)
{
    strbuf_consume(&wire->input, wire->consumed);
    wire->consumed = 0;
    size_t room = GREATER(wire->input.length, 4096);
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(int))];
    } control;
    struct iovec bytes = {strbuf_reserve(&wire->input, room), room};
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    if (!bytes.iov_base || !strbuf_reserve(&wire->passed, sizeof(int)))
        return -ENOMEM;
    ssize_t got = recvmsg(wire->fd, &message, MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -ECONNRESET;
    strbuf_commit(&wire->input, (size_t)got);

    /* A process at its limit of open files gets the frame without the descriptor. */
    int fd = -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len >= CMSG_LEN(sizeof(int)))
        memcpy(&fd, CMSG_DATA(header), sizeof(int));
    if (fd >= 0 || (message.msg_flags & MSG_CTRUNC)) {
        fd = fd_off_stdio(fd);
        strbuf_append(&wire->passed, &fd, sizeof(fd));
    }
    return 1;
}

static int passed_take(struct wire *wire)
{
    int fd = -1;
    if (wire->passed.length) {
        memcpy(&fd, wire->passed.data, sizeof(fd));
        strbuf_consume(&wire->passed, sizeof(fd));
    }
    return fd;
}

int wire_next(struct wire *wire, struct answer *answer)
{
    size_t size, available = wire->input.length - wire->consumed;
    const char *frame = strbuf_text(&wire->input) + wire->consumed;
    int r = frame_peek(frame, available, REPLY_MAX, &size);
    if (r <= 0)
        return r < 0 ? -EPROTO : 0;
    wire->consumed += FRAME_HEADER + size;
    answer->reply =
        arena_unpack(&answer->arena, &cldev__reply__descriptor, frame + FRAME_HEADER, size);
    if (!answer->reply)
        return -EPROTO;
    if (answer->reply->lifeline)
        answer->lifeline = passed_take(wire);
    return 1;
}

void wire_close(struct wire *wire)
{
    while (wire->passed.length) {
        int fd = passed_take(wire);
        closep(&fd);
    }
    fd_close(&wire->fd);
    strbuf_clear(&wire->input);
    strbuf_clear(&wire->output);
    strbuf_clear(&wire->passed);
    wire->consumed = 0;
}
