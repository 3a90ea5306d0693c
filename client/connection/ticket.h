/* The client's side of one lease: its request, its state and its lifeline. */
#pragma once

#include "client/connection/connection.h"

struct ticket {
    struct connection *connection;
    int status;        /* 0 held, -EINPROGRESS asked for, else why it failed or ended */
    struct strbuf why; /* why it waits or failed */
    uint32_t place;

    struct strbuf acquire; /* packed, to be sent again */
    uint64_t token, id;
    uint32_t serial; /* of its request that is under way */
    bool answered;   /* the daemon has queued or granted it */
    int lifeline;

    struct answer grant; /* its reply holds the granted devices */
    Cldev__Lease__Notice notice;
    uint64_t expires_at;
    bool revoked; /* it was held, and the daemon has ended it */

    bool abandoned; /* it belongs to the connection, and only asks for a release */
    struct ticket_queue *queue;
    TAILQ_ENTRY(ticket) link;
};

/* Sends the request. ticket_close() is due only if this succeeds. */
int ticket_open(struct ticket *ticket, struct connection *connection, Cldev__Acquire *acquire);
/*
 * Waits up to `timeout`, or NEVER, whatever signals come. The time counts from the daemon's first
 * answer, since that can take as long as its first scan. `on_wait` is called if it is queued.
 */
int ticket_complete(struct ticket *ticket, int64_t timeout, void (*on_wait)(const struct ticket *));
/* Waits for the grant. Returns ticket->status, -ETIMEDOUT or -EINTR, with the connection's `why`.
 */
int ticket_wait(struct ticket *ticket, int64_t deadline);
/* Releases or cancels it. A release counts even if the daemon is down. */
void ticket_close(struct ticket *ticket);
/* Frees it without a release. */
void ticket_forget(struct ticket *ticket);

/* For the connection. */
void tickets_take(struct connection *connection, struct answer *answer);
void tickets_resume(struct connection *connection);
void tickets_refuse_new(struct connection *connection, const Cldev__Error *error);
/* Drops them without a word to the daemon. */
void tickets_disown(struct connection *connection);
