#include "client/connection/ticket.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "common/system.h"
#include "proto/frame.h"

#define RELEASE_PATIENCE (2 * SECOND)
#define CANCEL_PATIENCE (SECOND / 10)
/* Longer than a first scan with the default probe_timeout. */
#define ANSWER_PATIENCE (15 * SECOND)

static void ticket_file(struct ticket *ticket, struct ticket_queue *queue)
{
    if (ticket->queue)
        TAILQ_REMOVE(ticket->queue, ticket, link);
    ticket->queue = queue;
    if (queue)
        TAILQ_INSERT_TAIL(queue, ticket, link);
}

static void ticket_fail(struct ticket *ticket, int error, const char *why)
{
    ticket_file(ticket, NULL);
    ticket->connection->news = true;
    strbuf_set(&ticket->why, "%s", why);
    /* A holder keeps its lifeline: the daemon may have lost its record, and then waits for that. */
    if (ticket->status == 0) {
        ticket->revoked = true;
        return;
    }
    ticket->status = error;
    fd_close(&ticket->lifeline);
}

/* Sends what brings the daemon up to date about this ticket. */
static int ticket_ask(struct ticket *ticket)
{
    struct connection *connection = ticket->connection;
    AUTO_ARENA struct arena arena = {0};
    Cldev__Attach attach = CLDEV__ATTACH__INIT;
    attach.id = ticket->id;
    attach.role = CLDEV__ATTACH__ROLE__RESUME;
    Cldev__Request request = REQUEST(ATTACH, attach, &attach);
    Cldev__Release release = CLDEV__RELEASE__INIT;
    release.token = ticket->token;
    release.holder = true;
    if (ticket->abandoned) {
        request = REQUEST(RELEASE, release, &release);
    } else if (!ticket->id) {
        request.body_case = CLDEV__REQUEST__BODY_ACQUIRE;
        request.acquire = arena_unpack(&arena, &cldev__acquire__descriptor, ticket->acquire.data,
                                       ticket->acquire.length);
        if (!request.acquire)
            return strbuf_fail(&connection->why, -ENOMEM, "out of memory");
        request.acquire->repeated = true;
    }
    int r = connection_send(connection, &request);
    ticket->serial = request.serial;
    ticket_file(ticket, &connection->asking);
    return r;
}

int ticket_open(struct ticket *ticket, struct connection *connection, Cldev__Acquire *acquire)
{
    *ticket = (struct ticket){
        .connection = connection, .status = -EINPROGRESS, .lifeline = -1, .grant = ANSWER_INIT};
    int r = connection_open(connection);
    if (r < 0)
        return r;
    if (!connection->token &&
        getrandom(&connection->token, sizeof(connection->token), GRND_INSECURE) < 0)
        connection->token = (uint64_t)clock_wall() << 22 ^ (uint64_t)getpid() << 40;
    acquire->token = ticket->token = ++connection->token;

    size_t size = cldev__acquire__get_packed_size(acquire);
    char *room = strbuf_reserve(&ticket->acquire, size);
    if (!room)
        return strbuf_fail(&connection->why, -ENOMEM, "out of memory");
    strbuf_commit(&ticket->acquire, cldev__acquire__pack(acquire, (uint8_t *)room));

    Cldev__Request request = REQUEST(ACQUIRE, acquire, acquire);
    r = connection_send(connection, &request);
    if (r < 0) {
        strbuf_clear(&ticket->acquire);
        return r;
    }
    ticket->serial = request.serial;
    ticket_file(ticket, &connection->asking);
    /* Whoever asks again and again without reading must not end up waiting for itself. */
    if (connection->wire.output.length)
        connection_pump(connection, 0);
    return 0;
}

/*
 * Takes back a request whose lease, if it has one, the client cannot name or hold. It leaves a
 * ticket of its own behind, which asks for the release until a daemon has answered, and then frees
 * itself.
 */
static void ticket_abandon(const struct ticket *ticket)
{
    struct ticket *left = malloc(sizeof(*left));
    if (!left)
        return;
    *left = (struct ticket){.connection = ticket->connection,
                            .token = ticket->token,
                            .abandoned = true,
                            .answered = true,
                            .lifeline = -1,
                            .grant = ANSWER_INIT};
    ticket_file(left, &ticket->connection->asking);
    if (ticket->connection->wire.fd >= 0)
        ticket_ask(left);
}

static void abandoned_free(struct ticket *ticket)
{
    ticket_forget(ticket);
    free(ticket);
}

static void ticket_update(struct ticket *ticket, struct answer *answer)
{
    const Cldev__Lease *lease = answer->reply->lease;
    ticket->connection->news = true;
    if (lease->state == CLDEV__LEASE__STATE__ENDED) {
        ticket_fail(ticket, lease->refusal ? code_to_errno(lease->refusal->code) : -ECANCELED,
                    lease->refusal ? lease->refusal->message : "the lease has ended");
        return;
    }
    if (!ticket->id) {
        ticket->id = lease->id;
        ticket->lifeline = fd_take(&answer->lifeline);
    }
    if (ticket->lifeline < 0) {
        ticket_abandon(ticket);
        ticket_fail(ticket, -EMFILE,
                    "the lease's descriptor cannot be received: too many open files");
        return;
    }
    ticket->answered = true;
    ticket->notice = lease->notice;
    ticket->expires_at = lease->expires_at;
    if (lease->state == CLDEV__LEASE__STATE__WAITING) {
        ticket->place = lease->place;
        strbuf_set(&ticket->why, "%s", lease->reason);
    } else if (ticket->status != 0 && lease->n_granted) {
        ticket->status = 0;
        ticket->grant = *answer;
        *answer = (struct answer)ANSWER_INIT;
        strbuf_clear(&ticket->why);
    }
}

static void ticket_answered(struct ticket *ticket, struct answer *answer)
{
    const Cldev__Reply *reply = answer->reply;
    if (ticket->abandoned) {
        abandoned_free(ticket);
    } else if (reply->body_case == CLDEV__REPLY__BODY_LEASE) {
        ticket_file(ticket, &ticket->connection->settled);
        ticket_update(ticket, answer);
    } else if (reply->body_case != CLDEV__REPLY__BODY_ERROR) {
        ticket_fail(ticket, -EPROTO, "cldevd gave an unexpected answer");
    } else if (reply->error->code == CLDEV__ERROR__CODE__NO_LEASE && ticket->id &&
               ticket->status != 0) {
        /* The daemon has lost the waiter's record, so it asks afresh. */
        ticket->id = 0;
        fd_close(&ticket->lifeline);
        if (ticket_ask(ticket) < 0)
            ticket_fail(ticket, -ENOMEM, "out of memory");
    } else if (reply->error->code == CLDEV__ERROR__CODE__SUPERSEDED &&
               TAILQ_EMPTY(&ticket->connection->settled) &&
               dialler_forget(&ticket->connection->dialler)) {
        /* The end of this connection brings the next, on which the request is sent again. */
        shutdown(ticket->connection->wire.fd, SHUT_RDWR);
    } else {
        ticket_fail(ticket, code_to_errno(reply->error->code), reply->error->message);
    }
}

void tickets_take(struct connection *connection, struct answer *answer)
{
    const Cldev__Reply *reply = answer->reply;
    struct ticket *ticket;
    if (reply->serial) {
        TAILQ_FOREACH (ticket, &connection->asking, link)
            if (ticket->serial == reply->serial) {
                ticket_answered(ticket, answer);
                return;
            }
    } else if (reply->body_case == CLDEV__REPLY__BODY_LEASE) {
        TAILQ_FOREACH (ticket, &connection->settled, link)
            if (ticket->id == reply->lease->id) {
                ticket_update(ticket, answer);
                return;
            }
    }
}

void tickets_resume(struct connection *connection)
{
    struct ticket_queue all = TAILQ_HEAD_INITIALIZER(all);
    for (struct ticket *ticket; (ticket = TAILQ_FIRST(&connection->settled)) ||
                                (ticket = TAILQ_FIRST(&connection->asking));)
        ticket_file(ticket, &all);
    for (struct ticket *ticket; (ticket = TAILQ_FIRST(&all));)
        if (ticket_ask(ticket) < 0)
            ticket_fail(ticket, -ENOMEM, "out of memory");
}

void tickets_refuse_new(struct connection *connection, const Cldev__Error *error)
{
    for (struct ticket *ticket = TAILQ_FIRST(&connection->asking), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        if (!ticket->answered)
            ticket_fail(ticket, code_to_errno(error->code), error->message);
    }
}

void tickets_disown(struct connection *connection)
{
    connection->token = 0;
    for (struct ticket *ticket; (ticket = TAILQ_FIRST(&connection->settled)) ||
                                (ticket = TAILQ_FIRST(&connection->asking));) {
        if (ticket->abandoned)
            abandoned_free(ticket);
        else if (ticket->status == 0)
            ticket_file(ticket, NULL);
        else
            ticket_fail(ticket, -ECANCELED, "the request is the parent process's");
    }
}

static int ticket_report(struct ticket *ticket, int r)
{
    struct connection *connection = ticket->connection;
    connection_signal(connection);
    if (ticket->status == 0 || (ticket->status == -EINPROGRESS && r < 0))
        return ticket->status == 0 ? 0 : r;
    if (ticket->status != -EINPROGRESS)
        strbuf_set(&connection->why, "%s", strbuf_text(&ticket->why));
    return ticket->status;
}

static int ticket_await_answer(struct ticket *ticket, int64_t deadline)
{
    struct connection *connection = ticket->connection;
    int r = 0;
    while (ticket->status == -EINPROGRESS && !ticket->answered && r >= 0) {
        r = connection_pump(connection, deadline);
        if (r == 0 && !ticket->answered && clock_now() >= deadline)
            r = connection->wire.fd < 0
                    ? -ECONNREFUSED
                    : strbuf_fail(&connection->why, -ECONNREFUSED, "cldevd at %s gives no answer",
                                  connection->dialler.path);
    }
    return ticket_report(ticket, r);
}

int ticket_wait(struct ticket *ticket, int64_t deadline)
{
    struct connection *connection = ticket->connection;
    int r = 0;
    while (ticket->status == -EINPROGRESS && r >= 0) {
        r = connection_pump(connection, deadline);
        if (r == 0 && clock_now() >= deadline)
            r = strbuf_fail(&connection->why, -ETIMEDOUT, "the wait ran out: %s",
                            connection->wire.fd < 0 ? "cldevd is down" : strbuf_text(&ticket->why));
    }
    return ticket_report(ticket, r);
}

int ticket_complete(struct ticket *ticket, int64_t timeout, void (*on_wait)(const struct ticket *))
{
    int64_t deadline = timeout == NEVER ? NEVER : clock_now() + GREATER(timeout, ANSWER_PATIENCE);
    int r;
    while ((r = ticket_await_answer(ticket, deadline)) == -EINTR)
        ;
    if (r != -EINPROGRESS)
        return r;
    if (on_wait)
        on_wait(ticket);
    deadline = timeout == NEVER ? NEVER : clock_now() + timeout;
    while ((r = ticket_wait(ticket, deadline)) == -EINTR)
        ;
    return r;
}

void ticket_forget(struct ticket *ticket)
{
    ticket_file(ticket, NULL);
    fd_close(&ticket->lifeline);
    answer_clear(&ticket->grant);
    strbuf_clear(&ticket->acquire);
    strbuf_clear(&ticket->why);
}

static void ticket_release(struct ticket *ticket)
{
    struct connection *connection = ticket->connection;
    /* With its lifeline in hand, the release counts whatever becomes of the daemon. */
    int64_t deadline = clock_now() + CANCEL_PATIENCE;
    while (!ticket->answered && ticket->queue && connection->wire.fd >= 0 && clock_now() < deadline)
        connection_pump(connection, deadline);
    if (!ticket->queue)
        return;
    ticket_file(ticket, NULL);
    if (!ticket->id) {
        ticket_abandon(ticket);
        connection_signal(connection);
        return;
    }
    Cldev__Release release = CLDEV__RELEASE__INIT;
    release.id = ticket->id;
    release.holder = true;
    int r = connection_do(connection, &REQUEST(RELEASE, release, &release), RELEASE_PATIENCE);
    /* The words stay in the FIFO for as long as anyone has it open, so the next daemon finds them.
     */
    if (r < 0 && r != -ESTALE && write(ticket->lifeline, FAREWELL, strlen(FAREWELL)) > 0 &&
        strbuf_append(&connection->farewells, &ticket->lifeline, sizeof(int)))
        ticket->lifeline = -1;
}

void ticket_close(struct ticket *ticket)
{
    struct connection *connection = ticket->connection;
    connection_notice_fork(connection);
    if (ticket->queue) {
        /* A caller gives up a failed wait, and then asks why it failed. */
        struct strbuf why = connection->why;
        connection->why = (struct strbuf){0};
        ticket_release(ticket);
        strbuf_clear(&connection->why);
        connection->why = why;
    }
    ticket_forget(ticket);
}
