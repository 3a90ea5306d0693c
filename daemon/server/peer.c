#include "daemon/server/peer.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/system.h"
#include "daemon/log.h"
#include "daemon/server/dispatch.h"
#include "daemon/server/server.h"
#include "proto/frame.h"

enum {
    READ_SIZE = 4096,
    PACKET_COST_LEAST = 512, /* what the kernel counts for a packet, however short */
    TIME_SLICE = 2,          /* milliseconds */
};

struct chunk {
    struct strbuf bytes;
    size_t sent;
    int lifeline;
    TAILQ_ENTRY(chunk) link;
};

static void peer_charge(struct peer *peer, enum budget budget, ptrdiff_t amount)
{
    budget_charge(&peer->server->users, peer->user, budget, amount);
}

static bool peer_has_frame(const struct peer *peer)
{
    return frame_peek(peer->input.data, peer->input.length, REQUEST_MAX, &(size_t){0}) != 0;
}

/* Gives the peer a turn if it has anything to serve, or else goes on reading. */
static void peer_proceed(struct peer *peer)
{
    bool blocked = peer->parked || !TAILQ_EMPTY(&peer->output);
    if (peer->queued || peer->closed || (blocked && !peer->broken))
        return;
    if (peer->broken || peer_has_frame(peer)) {
        struct user *user = peer->user;
        peer->queued = true;
        TAILQ_INSERT_TAIL(&user->turns, peer, turn_link);
        if (!user->busy)
            TAILQ_INSERT_TAIL(&peer->server->users.busy, user, busy_link);
        user->busy = true;
    } else if (!peer->reading) {
        peer->reading = true;
        event_add(peer->read_event, NULL);
    }
}

static void chunk_free(struct peer *peer, struct chunk *chunk)
{
    TAILQ_REMOVE(&peer->output, chunk, link);
    peer_charge(peer, BUDGET_BUFFERED, -(ptrdiff_t)chunk->bytes.length);
    strbuf_clear(&chunk->bytes);
    closep(&chunk->lifeline);
    free(chunk);
}

static void on_writable(int fd, short what, void *context);

static void peer_await_room(struct peer *peer, short what)
{
    if (peer->write_event)
        event_free(peer->write_event);
    peer->write_event = must(event_new(peer->server->base, peer->fd, what, on_writable, peer));
    event_add(peer->write_event, NULL);
}

static void peer_flush(struct peer *peer)
{
    for (struct chunk *chunk; (chunk = TAILQ_FIRST(&peer->output));) {
        ssize_t sent = socket_send(peer->fd, chunk->bytes.data + chunk->sent,
                                   chunk->bytes.length - chunk->sent, chunk->lifeline);
        if (sent < 0) {
            peer->deaf = true;
            shutdown(peer->fd, SHUT_RD); /* so that the end of its input follows */
            chunk_free(peer, chunk);
            continue;
        }
        if (sent == 0) {
            peer_await_room(peer, EV_WRITE);
            return;
        }
        if (chunk->lifeline >= 0) {
            fd_close(&chunk->lifeline);
            peer->unread++;
            peer_charge(peer, BUDGET_UNREAD, 1);
        }
        chunk->sent += (size_t)sent;
        if (chunk->sent == chunk->bytes.length)
            chunk_free(peer, chunk);
    }
}

void peer_send(struct peer *peer, const Cldev__Reply *reply, int lifeline)
{
    struct chunk *chunk = xcalloc(1, sizeof(*chunk));
    chunk->lifeline = lifeline;
    Cldev__Reply marked = *reply;
    marked.lifeline = lifeline >= 0;
    must(frame_append(&chunk->bytes, &marked.base) == 0 ? chunk : NULL);
    peer->last_answer = 0;
    bool was_empty = TAILQ_EMPTY(&peer->output);
    TAILQ_INSERT_TAIL(&peer->output, chunk, link);
    peer_charge(peer, BUDGET_BUFFERED, (ptrdiff_t)chunk->bytes.length);
    if (was_empty && !peer->broken)
        peer_flush(peer);
}

void peer_send_error(struct peer *peer, uint32_t serial, int error, const char *message)
{
    Cldev__Error body = CLDEV__ERROR__INIT;
    body.code = code_from_errno(error);
    body.message = (char *)message;
    Cldev__Reply reply = CLDEV__REPLY__INIT;
    reply.serial = serial;
    reply.body_case = CLDEV__REPLY__BODY_ERROR;
    reply.error = &body;
    peer_send(peer, &reply, -1);
}

/* At most so many. */
static size_t peer_unread_packets(const struct peer *peer)
{
    int queued = 0;
    ioctl(peer->fd, SIOCOUTQ, &queued);
    return (size_t)queued / PACKET_COST_LEAST;
}

bool peer_is_behind(const struct peer *peer)
{
    return !TAILQ_EMPTY(&peer->output) || peer_unread_packets(peer);
}

/* Refunds the lifelines that it has read. Returns whether that is all of them. */
static bool peer_has_read_all(struct peer *peer)
{
    size_t unread = peer->unread ? peer_unread_packets(peer) : 0;
    unread = LESSER(peer->unread, unread);
    peer_charge(peer, BUDGET_UNREAD, -(ptrdiff_t)(peer->unread - unread));
    peer->unread = unread;
    return !peer->unread;
}

int peer_check_unread(struct peer *peer, struct strbuf *why)
{
    struct server *server = peer->server;
    if (budget_check(&server->users, peer->user, BUDGET_UNREAD, why) == 0)
        return 0;
    struct peer *other;
    LIST_FOREACH (other, &server->peers.all, link)
        peer_has_read_all(other);
    return budget_check(&server->users, peer->user, BUDGET_UNREAD, why);
}

static void peer_free(struct peer *peer)
{
    peer_charge(peer, BUDGET_UNREAD, -(ptrdiff_t)peer->unread);
    peer_charge(peer, BUDGET_CONNECTIONS, -1);
    peer->server->peers.count--;
    LIST_REMOVE(peer, link);
    event_free(peer->read_event);
    if (peer->write_event)
        event_free(peer->write_event);
    close(peer->fd);
    free(peer->groups.at);
    free(peer);
}

/* The one way out, whatever the cause. */
static void peer_close(struct peer *peer)
{
    peer->closed = peer->broken = true;
    peer->deaf |= !TAILQ_EMPTY(&peer->output);
    leases_detach(peer);
    process_unref(TAKE(peer->process));
    if (peer->parked)
        LIST_REMOVE(peer, parked_link);
    peer->parked = false;
    while (!TAILQ_EMPTY(&peer->output))
        chunk_free(peer, TAILQ_FIRST(&peer->output));
    peer_charge(peer, BUDGET_BUFFERED, -(ptrdiff_t)peer->input.length);
    strbuf_clear(&peer->input);

    if (peer->server->stopping || peer_has_read_all(peer)) {
        peer_free(peer);
        return;
    }
    /* Closing would not take the unread lifelines back, only lose count of them. */
    event_del(peer->read_event);
    shutdown(peer->fd, SHUT_RDWR);
    peer_await_room(peer, EV_WRITE | EV_ET | EV_PERSIST);
}

static void on_writable(int fd, short what, void *context)
{
    struct peer *peer = context;
    if (peer->closed && peer_has_read_all(peer)) {
        peer_free(peer);
    } else if (!peer->broken) {
        peer_flush(peer);
        peer_proceed(peer);
    }
}

static void on_readable(int fd, short what, void *context)
{
    struct peer *peer = context;
    if (peer->broken || peer_has_frame(peer)) {
        event_del(peer->read_event);
        peer->reading = false;
        return;
    }
    /* Without room for control messages, any descriptors that the client sends are dropped. */
    char bytes[READ_SIZE];
    ssize_t got = read(fd, bytes, sizeof(bytes));
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        peer->deaf |= got < 0; /* a reset: it closed with our last bytes unread */
        peer->broken = true;
        peer_proceed(peer);
    } else if (got > 0) {
        must(strbuf_append(&peer->input, bytes, (size_t)got) ? peer : NULL);
        peer_charge(peer, BUDGET_BUFFERED, got);
        AUTO_STRBUF struct strbuf why = {0};
        if (peer->input.length > READ_SIZE &&
            budget_check(&peer->server->users, peer->user, BUDGET_BUFFERED, &why) < 0) {
            peer_send_error(peer, 0, -EDQUOT, strbuf_text(&why));
            peer->broken = true;
        }
        peer_proceed(peer);
    }
}

void peer_open(struct server *server, int socket)
{
    struct ucred credentials;
    socklen_t size = sizeof(credentials);
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0) {
        close(socket);
        return;
    }
    struct peer *peer = xcalloc(1, sizeof(*peer));
    peer->server = server;
    peer->user = user_get(&server->users, credentials.uid);
    peer->fd = socket;
    peer->pid = credentials.pid;
    peer->gid = credentials.gid;
    peer->read_event =
        must(event_new(server->base, socket, EV_READ | EV_PERSIST, on_readable, peer));
    TAILQ_INIT(&peer->output);
    LIST_INSERT_HEAD(&server->peers.all, peer, link);
    server->peers.count++;

    AUTO_STRBUF struct strbuf why = {0};
    int r = budget_check(&server->users, peer->user, BUDGET_CONNECTIONS, &why);
    peer_charge(peer, BUDGET_CONNECTIONS, 1);
    if (server->options.personal && credentials.uid != geteuid())
        r = strbuf_fail(&why, -EPERM, "this is another user's personal daemon");
    if (r == 0) {
        on_readable(socket, EV_READ, peer); /* the request is usually there already */
        peer_proceed(peer);
        return;
    }
    log_limited("refused a connection of %s: %s", peer->user->account.name, strbuf_text(&why));
    peer->closed = true; /* so that a failed send queues no turn */
    peer_send_error(peer, 0, r, strbuf_text(&why));
    peer_close(peer);
}

static void peer_serve(struct peer *peer)
{
    size_t size;
    int r = peer->broken ? -EPIPE
                         : frame_peek(peer->input.data, peer->input.length, REQUEST_MAX, &size);
    if (r == -EMSGSIZE) {
        AUTO_FREE char *why =
            xformat("the request has %zu bytes; the limit is %d", size, REQUEST_MAX);
        peer_send_error(peer, 0, -EDQUOT, why);
    } else if (r > 0) {
        r = dispatch_request(peer, peer->input.data + FRAME_HEADER, size);
    }
    if (r < 0) {
        peer_close(peer);
        return;
    }

    if (r == DISPATCH_PARKED) {
        peer->parked = true;
        LIST_INSERT_HEAD(&peer->server->peers.parked, peer, parked_link);
    } else {
        peer->ticket = 0;
        strbuf_consume(&peer->input, FRAME_HEADER + size);
        peer_charge(peer, BUDGET_BUFFERED, -(ptrdiff_t)(FRAME_HEADER + size));
        if (peer->input.length == 0)
            strbuf_clear(&peer->input);
    }
    peer->queued = false;
    peer_proceed(peer);
}

bool peers_have_work(const struct server *server)
{
    return !TAILQ_EMPTY(&server->users.busy);
}

void peers_serve(struct server *server)
{
    size_t count = 0;
    struct user *user;
    TAILQ_FOREACH (user, &server->users.busy, busy_link)
        count++;
    while (count--) {
        user = TAILQ_FIRST(&server->users.busy);
        int64_t until = clock_now() + TIME_SLICE;
        for (struct peer *peer; (peer = TAILQ_FIRST(&user->turns));) {
            /* It stays `queued` while it is served, so that nothing queues it twice. */
            TAILQ_REMOVE(&user->turns, peer, turn_link);
            peer_serve(peer);
            if (!TAILQ_EMPTY(&user->turns) && clock_now() >= until)
                break;
        }
        TAILQ_REMOVE(&server->users.busy, user, busy_link);
        user->busy = !TAILQ_EMPTY(&user->turns);
        if (user->busy)
            TAILQ_INSERT_TAIL(&server->users.busy, user, busy_link);
    }
}

void peers_unpark(struct server *server)
{
    /* The list is newest first; they go back in the order in which they came. */
    VECTOR(struct peer *) parked = {0};
    struct peer *peer;
    LIST_FOREACH (peer, &server->peers.parked, parked_link)
        VECTOR_PUSH(parked, peer);
    LIST_INIT(&server->peers.parked);
    for (size_t i = parked.count; i-- > 0;) {
        parked.at[i]->parked = false;
        peer_proceed(parked.at[i]);
    }
    free(parked.at);
}

void peers_clear(struct server *server)
{
    server->stopping = true;
    while (!LIST_EMPTY(&server->peers.all))
        peer_close(LIST_FIRST(&server->peers.all));
}
