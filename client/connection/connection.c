#include "client/connection/connection.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "client/connection/ticket.h"
#include "common/system.h"
#include "common/units.h"
#include "proto/frame.h"

#define RETRY_FIRST 2
#define RETRY_MAX (SECOND / 2)

/* How many forks lie behind this process. Unlike its pid, that can be read without a system call.
 */
static unsigned forks;

static void on_fork(void)
{
    forks++;
}

__attribute__((constructor)) static void forks_count(void)
{
    pthread_atfork(NULL, NULL, on_fork);
}

int connection_init(struct connection *connection, const char *path)
{
    *connection = (struct connection){.wire.fd = -1, .forks = forks, .poll_fd = -1, .timer_fd = -1};
    TAILQ_INIT(&connection->asking);
    TAILQ_INIT(&connection->settled);
    return dialler_init(&connection->dialler, path);
}

static void farewells_close(struct connection *connection)
{
    for (size_t at = 0; at < connection->farewells.length; at += sizeof(int))
        closep((const int *)(void *)(connection->farewells.data + at));
    strbuf_clear(&connection->farewells);
}

void connection_clear(struct connection *connection)
{
    tickets_disown(connection);
    wire_close(&connection->wire);
    dialler_clear(&connection->dialler);
    strbuf_clear(&connection->why);
    /* Farewells that no daemon has read stay open until the process ends, or they would be lost. */
    strbuf_clear(&connection->farewells);
    fd_close(&connection->poll_fd);
    fd_close(&connection->timer_fd);
}

static bool has_tickets(const struct connection *connection)
{
    return !TAILQ_EMPTY(&connection->asking) || !TAILQ_EMPTY(&connection->settled);
}

static void retry_plan(struct connection *connection)
{
    connection->retry_at = clock_now() + connection->retry_delay;
    connection->retry_delay = LESSER(GREATER(connection->retry_delay * 2, RETRY_FIRST), RETRY_MAX);
}

static void connection_drop(struct connection *connection)
{
    if (connection->poll_fd >= 0)
        epoll_ctl(connection->poll_fd, EPOLL_CTL_DEL, connection->wire.fd, NULL);
    wire_close(&connection->wire);
    retry_plan(connection);
}

void connection_notice_fork(struct connection *connection)
{
    if (connection->forks == forks)
        return;
    connection->forks = forks;
    fd_close(&connection->poll_fd);
    fd_close(&connection->timer_fd);
    wire_close(&connection->wire);
    farewells_close(connection);
    tickets_disown(connection);
}

int connection_open(struct connection *connection)
{
    connection_notice_fork(connection);
    if (connection->wire.fd >= 0)
        return 0;
    AUTO_STRBUF struct strbuf why = {0};
    int fd = dialler_connect(&connection->dialler, &why);
    if (fd < 0) {
        retry_plan(connection);
        return strbuf_fail(&connection->why, fd, "%s", strbuf_text(&why));
    }
    connection->wire.fd = fd;
    tickets_resume(connection);
    return 0;
}

int connection_send(struct connection *connection, Cldev__Request *request)
{
    request->version = PROTOCOL_VERSION;
    request->serial = connection->serial = connection->serial % UINT32_MAX + 1;
    size_t size = cldev__request__get_packed_size(request);
    if (size > REQUEST_MAX)
        return strbuf_fail(&connection->why, -EDQUOT, "the request has %zu bytes; the limit is %d",
                           size, REQUEST_MAX);
    if (frame_append(&connection->wire.output, &request->base) < 0)
        return strbuf_fail(&connection->why, -ENOMEM, "out of memory");
    wire_flush(&connection->wire);
    return 0;
}

static void answer_move(struct answer *to, struct answer *from)
{
    answer_clear(to);
    *to = *from;
    *from = (struct answer)ANSWER_INIT;
}

static void answer_route(struct connection *connection, struct answer *answer)
{
    const Cldev__Reply *reply = answer->reply;
    /* An error without a serial is the daemon's last word to the whole connection. */
    bool is_last_word = reply->serial == 0 && reply->body_case == CLDEV__REPLY__BODY_ERROR;
    connection->notices += reply->serial == 0;
    if (is_last_word) {
        tickets_refuse_new(connection, reply->error);
    } else {
        /* A daemon reads every lifeline before it answers anyone. */
        farewells_close(connection);
        connection->retry_delay = 0;
    }
    if (connection->call_answer && (is_last_word || reply->serial == connection->call_serial))
        answer_move(TAKE(connection->call_answer), answer);
    else
        tickets_take(connection, answer);
}

/* Returns whether anything came, be it only the end. */
static bool connection_read(struct connection *connection)
{
    int r = wire_receive(&connection->wire);
    bool any = r != 0;
    while (r > 0) {
        CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
        if ((r = wire_next(&connection->wire, &answer)) > 0)
            answer_route(connection, &answer);
    }
    if (r == -EPROTO) {
        Cldev__Error error = CLDEV__ERROR__INIT;
        error.code = CLDEV__ERROR__CODE__PROTOCOL;
        error.message = "what answers on the socket is not cldevd";
        tickets_refuse_new(connection, &error);
    }
    if (r < 0)
        connection_drop(connection);
    return any;
}

int connection_pump(struct connection *connection, int64_t deadline)
{
    connection_notice_fork(connection);
    struct wire *wire = &connection->wire;
    if (wire->fd < 0 && has_tickets(connection)) {
        if (clock_now() < connection->retry_at || connection_open(connection) < 0)
            deadline = LESSER(deadline, connection->retry_at);
    }
    struct pollfd ready = {.fd = wire->fd, .events = POLLIN | (wire->output.length ? POLLOUT : 0)};
    if (poll(&ready, 1, clock_timeout(deadline)) < 0)
        return errno == EINTR ? -EINTR : strbuf_fail(&connection->why, -errno, "cannot wait: %m");
    if (ready.revents & POLLOUT)
        wire_flush(wire);
    return ready.revents & ~POLLOUT ? connection_read(connection) : 0;
}

static int call_once(struct connection *connection, Cldev__Request *request, int64_t patience,
                     struct answer *answer)
{
    int r = connection_open(connection);
    if (r == 0)
        r = connection_send(connection, request);
    if (r < 0)
        return r;
    connection->call_serial = request->serial;
    connection->call_answer = answer;
    int64_t deadline = clock_now() + patience;
    while (!answer->reply && connection->wire.fd >= 0 && (r >= 0 || r == -EINTR) &&
           clock_now() < deadline)
        r = connection_pump(connection, deadline);
    connection->call_answer = NULL;
    if (answer->reply || (r < 0 && r != -EINTR))
        return answer->reply ? 0 : r;
    if (connection->wire.fd < 0)
        return strbuf_fail(&connection->why, -ECONNRESET, "cldevd closed the connection");
    return strbuf_fail(&connection->why, -ECONNREFUSED, "cldevd at %s gave no answer in %s",
                       connection->dialler.path, duration_format(patience).text);
}

int connection_call(struct connection *connection, Cldev__Request *request,
                    Cldev__Reply__BodyCase expected, int64_t patience, struct answer *answer)
{
    /* The connection may be to a daemon that has been restarted since. Every call can be repeated.
     */
    int r = -ECONNRESET;
    for (int tries = 0; r == -ECONNRESET && tries < 3; tries++)
        r = call_once(connection, request, patience, answer);
    connection_signal(connection);
    if (r < 0)
        return r == -ECONNRESET ? -ECONNREFUSED : r;
    const Cldev__Reply *reply = answer->reply;
    if (reply->body_case == CLDEV__REPLY__BODY_ERROR)
        return strbuf_fail(&connection->why, code_to_errno(reply->error->code), "%s",
                           reply->error->message);
    return reply->body_case == expected
               ? 0
               : strbuf_fail(&connection->why, -EPROTO, "cldevd gave an unexpected answer");
}

int connection_do(struct connection *connection, Cldev__Request *request, int64_t patience)
{
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    return connection_call(connection, request, CLDEV__REPLY__BODY_DONE, patience, &answer);
}

int connection_attach(struct connection *connection, uint64_t id, Cldev__Attach__Role role,
                      bool environment, struct answer *answer)
{
    Cldev__Attach attach = CLDEV__ATTACH__INIT;
    attach.id = id;
    attach.role = role;
    attach.environment = environment;
    return connection_call(connection, &REQUEST(ATTACH, attach, &attach), CLDEV__REPLY__BODY_LEASE,
                           CALL_PATIENCE, answer);
}

void connection_signal(struct connection *connection)
{
    if (connection->poll_fd < 0)
        return;
    const struct wire *wire = &connection->wire;
    struct epoll_event interest = {.events = EPOLLIN | (wire->output.length ? EPOLLOUT : 0)};
    if (wire->fd >= 0 && epoll_ctl(connection->poll_fd, EPOLL_CTL_MOD, wire->fd, &interest) < 0)
        epoll_ctl(connection->poll_fd, EPOLL_CTL_ADD, wire->fd, &interest);

    int64_t due = connection->news                          ? 1
                  : wire->fd < 0 && has_tickets(connection) ? GREATER(connection->retry_at, 1)
                                                            : 0;
    struct itimerspec timer = {.it_value = {due / SECOND, due % SECOND * 1000000}};
    timerfd_settime(connection->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

int connection_poll_fd(struct connection *connection)
{
    connection_notice_fork(connection);
    if (connection->poll_fd >= 0)
        return connection->poll_fd;
    /* A set of its own, so that the descriptor stays the same when the socket is a new one. */
    AUTO_CLOSE int set = epoll_create1(EPOLL_CLOEXEC);
    AUTO_CLOSE int timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    if (set < 0 || timer < 0 ||
        epoll_ctl(set, EPOLL_CTL_ADD, timer, &(struct epoll_event){.events = EPOLLIN}) < 0)
        return strbuf_fail(&connection->why, -errno, "cannot make a descriptor to poll: %m");
    connection->poll_fd = fd_take(&set);
    connection->timer_fd = fd_take(&timer);
    connection_signal(connection);
    return connection->poll_fd;
}

int connection_dispatch(struct connection *connection)
{
    int r;
    while ((r = connection_pump(connection, 0)) > 0)
        ;
    connection->news = false;
    connection_signal(connection);
    return r == -EINTR ? 0 : r;
}
