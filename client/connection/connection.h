/*
 * A client's relation to the daemon, which outlasts any one connection: calls, and the tickets that
 * it holds or waits with. When the connection breaks it is made again and the tickets are resumed.
 * Nothing here prints, exits or touches signals. One thread at a time may use a connection.
 */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "client/connection/dial.h"
#include "client/connection/wire.h"

struct ticket;

/* A request as a compound literal: REQUEST(ATTACH, attach, &attach). */
#define REQUEST(KIND, field, body)                                                                 \
    ((Cldev__Request){.base = PROTOBUF_C_MESSAGE_INIT(&cldev__request__descriptor),                \
                      .body_case = CLDEV__REQUEST__BODY_##KIND,                                    \
                      .field = (body)})

struct connection {
    struct dialler dialler;
    struct wire wire;
    unsigned forks; /* a forked child must not talk on its parent's connection */
    uint32_t serial;
    uint64_t token;
    struct strbuf why; /* the last failure */

    /* Those that have a request under way or due, and those that only await notices. */
    TAILQ_HEAD(ticket_queue, ticket) asking, settled;
    int64_t retry_at, retry_delay;
    struct strbuf farewells; /* ints: lifelines that must stay open until a daemon has read them */

    uint64_t notices; /* a count of those that have come */

    /* The one call under way. */
    uint32_t call_serial;
    struct answer *call_answer;

    int poll_fd, timer_fd; /* made on request */
    bool news;             /* a ticket has changed since connection_dispatch() */
};

int connection_init(struct connection *connection, const char *path);
/* All tickets must be closed first. */
void connection_clear(struct connection *connection);

/* In a forked child, lets go of the parent's connection and tickets. */
void connection_notice_fork(struct connection *connection);
/* Connects, unless it is connected. */
int connection_open(struct connection *connection);
/* Queues a request on the open connection, and gives it its version and serial. */
int connection_send(struct connection *connection, Cldev__Request *request);
/*
 * Waits until something has come, or the deadline, and handles it. With tickets, it reconnects when
 * that is due. Returns -EINTR for a signal; a broken connection is no error.
 */
int connection_pump(struct connection *connection, int64_t deadline);

#define CALL_PATIENCE (30 * SECOND)
/*
 * Sends a request and waits for a reply of the `expected` kind. An error that the daemon sends is
 * returned as its errno. `answer` must be empty, and is due for answer_clear() either way.
 */
int connection_call(struct connection *connection, Cldev__Request *request,
                    Cldev__Reply__BodyCase expected, int64_t patience, struct answer *answer);
/* The same for a request whose reply is only `done`. */
int connection_do(struct connection *connection, Cldev__Request *request, int64_t patience);
/* The same for Attach. */
int connection_attach(struct connection *connection, uint64_t id, Cldev__Attach__Role role,
                      bool environment, struct answer *answer);

/* A descriptor that is readable when connection_dispatch() has something to do or to report. */
int connection_poll_fd(struct connection *connection);
int connection_dispatch(struct connection *connection);
/* Brings that descriptor up to date. */
void connection_signal(struct connection *connection);
