/*
 * A client's connection: bytes in and out, and whose turn it is. Users are served in turn, a time
 * slice each, so that one user's flood cannot stall another. A peer with unsent output is not read.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/core/match.h"
#include "proto/cldev.pb-c.h"

struct server;

struct peer {
    struct server *server;
    struct user *user;
    int fd;
    int32_t pid;
    uint32_t gid;
    struct process *process; /* looked up when first needed */
    VECTOR(uint32_t) groups; /* likewise */

    struct event *read_event, *write_event;
    struct strbuf input;
    TAILQ_HEAD(, chunk) output;
    size_t unread;        /* lifelines sent since its socket was last seen empty */
    bool reading;         /* read_event is added */
    bool queued;          /* in its user's turns */
    bool broken;          /* to be closed on its next turn */
    bool deaf;            /* it has stopped reading for good, but what it sent is still served */
    uint64_t last_answer; /* the lease whose lifeline was the last thing sent, or 0 */
    bool closed;          /* and kept only because it has unread lifelines */
    bool parked;          /* its request waits for a scan or a look, and is then tried again */
    uint64_t ticket;      /* which one it waits for; 0 at a request's first try */

    LIST_HEAD(, lease) leases; /* that it acquired or resumed */
    struct lease *observed;
    LIST_ENTRY(peer) observer_link, link, parked_link;
    TAILQ_ENTRY(peer) turn_link;
};

struct peers {
    LIST_HEAD(, peer) all, parked;
    size_t count;
};

/* Takes over `socket`. */
void peer_open(struct server *server, int socket);
/* Takes over `lifeline`, which may be -1. Never frees the peer. */
void peer_send(struct peer *peer, const Cldev__Reply *reply, int lifeline);
void peer_send_error(struct peer *peer, uint32_t serial, int error, const char *message);
/* Whether it has yet to read something that was sent. */
bool peer_is_behind(const struct peer *peer);
/* Returns -EDQUOT if its user has too many lifelines that are sent and not read. */
int peer_check_unread(struct peer *peer, struct strbuf *why);

bool peers_have_work(const struct server *server);
void peers_serve(struct server *server);
void peers_unpark(struct server *server);
void peers_clear(struct server *server);
