/*
 * A lease, from its request to its end. It is *unanswered* until its client has a lifeline, then
 * waiting or held. Every change that a later daemon must know is on record before a client hears
 * it.
 */
#pragma once

#include "daemon/core/scheduler.h"
#include "proto/arena.h"
#include "proto/cldev.pb-c.h"

struct server;
struct peer;
struct user;

struct lease {
    struct request request;
    struct server *server;
    struct user *user;
    struct process *process;
    struct lifeline *lifeline; /* NULL while it is unanswered */

    struct arena arena;
    Cldev__Acquire *acquire; /* checked and clean */
    uint32_t *groups;
    size_t group_count;

    struct peer *peer; /* the connection that acquired or resumed it, while that lasts */
    uint32_t serial;   /* of the request to answer */
    LIST_HEAD(, peer) observers;
    LIST_HEAD(, lease) children;

    int64_t requested, expires; /* on clock_now(); 0 for never */
    struct event *expiry_timer;
    Cldev__Lease__Notice notice;
    bool untold;   /* it was granted while its client was away */
    bool released; /* it lasts only while requests inside it do */

    TAILQ_ENTRY(lease) link, unanswered_link;
    LIST_ENTRY(lease) peer_link, process_link, sibling_link;
};

struct leases {
    TAILQ_HEAD(lease_queue, lease) all, unanswered;
    void *by_id; /* a search tree */
};

void leases_init(struct leases *leases);
struct lease *lease_find(struct server *server, uint64_t id);
/* For a client that never learnt the id. */
struct lease *lease_find_by_token(struct server *server, const struct user *user, uint64_t token);

static inline struct lease *lease_of(const struct request *request)
{
    return request ? CONTAINER_OF(request, struct lease, request) : NULL;
}

struct lease_origin {
    uint64_t id;
    struct user *user;
    struct process *process;
    struct lease *parent;
    const Cldev__Acquire *acquire;
    const uint32_t *groups;
    size_t group_count;
};

/* Copies what it needs. The lease is not yet known to the scheduler. */
struct lease *lease_new(struct server *server, const struct lease_origin *origin);
/* Sends its notices to `peer`, which may be NULL, from now on. */
void lease_attach(struct lease *lease, struct peer *peer);
void lease_observe(struct lease *lease, struct peer *peer);
/* Gives a recovered lease its lifeline. */
void lease_adopt(struct lease *lease, struct lifeline *lifeline);

/* The scheduler has granted it. */
void lease_granted(struct lease *lease);
/* Sends its state and a lifeline in reply to a request of its peer. Ends it if that fails. */
void lease_answer(struct lease *lease, uint32_t serial);
/* Sets when its time is up, or 0. */
void lease_set_expiry(struct lease *lease, int64_t expires);
/* Records the notice, and tells those who hold or observe this lease or one inside it. */
void lease_notice(struct lease *lease, Cldev__Lease__Notice notice);
void lease_tell(struct lease *lease);
/* Ends it if nothing keeps it any longer. */
void lease_review(struct lease *lease);
/* Ends it as soon as nothing runs inside it. */
void lease_release(struct lease *lease);
/* Ends it and all inside it now. With an `error`, its client is told why. */
void lease_end(struct lease *lease, int error, const char *why);

/* Answers the requests that were not granted. Returns whether there were any. */
bool leases_answer_waiters(struct server *server);
void leases_notice_lost(struct server *server);
/* The peer's connection has closed: its waiters go, and its holders stay. */
void leases_detach(struct peer *peer);
/* Frees all leases and leaves their records. */
void leases_abandon(struct server *server);
