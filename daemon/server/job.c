#include "daemon/server/job.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/paths.h"
#include "common/system.h"
#include "common/units.h"
#include "daemon/probe/channel.h"
#include "daemon/server/server.h"
#include "proto/frame.h"

enum {
    JOB_FRAME_MAX = 64 << 20,
    READ_SIZE = 64 << 10,
    GRACE = SECOND, /* for a killed probe to go, before it counts as stuck */
};

struct job {
    char *name;
    pid_t pid;
    const struct job_handlers *handlers; /* NULL once it is stopped */
    void (*gone)(void *context);
    void *context;
    int fd;
    struct event *event, *timer;
    int64_t patience, stopped_at;
    bool hung;
    struct strbuf input;
    LIST_ENTRY(job) link;
};

void job_stop(struct job *job)
{
    if (!job || !job->handlers)
        return;
    job->handlers = NULL;
    job->stopped_at = clock_now();
    if (job->pid)
        kill(-job->pid, SIGKILL);
    event_free(job->event);
    event_free(job->timer);
    fd_close(&job->fd);
}

static void job_fail(struct job *job, Cldev__DriverStatus__Outcome outcome, const char *why)
{
    const struct job_handlers *handlers = job->handlers;
    job_stop(job);
    if (handlers)
        handlers->failed(job->context, outcome, why);
}

static void job_free(struct job *job)
{
    job_stop(job);
    LIST_REMOVE(job, link);
    strbuf_clear(&job->input);
    free(job->name);
    free(job);
}

/* Returns whether there may be more to read. */
static bool job_read(struct job *job)
{
    ssize_t got = read(job->fd, must(strbuf_reserve(&job->input, READ_SIZE)), READ_SIZE);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        event_del(job->event); /* its exit, or its deadline, tells the rest */
    if (got <= 0)
        return false;
    strbuf_commit(&job->input, (size_t)got);

    size_t size;
    for (int r; job->handlers &&
                (r = frame_peek(job->input.data, job->input.length, JOB_FRAME_MAX, &size));) {
        if (r < 0 || !job->handlers->frame(job->context, job->input.data + FRAME_HEADER, size))
            job_fail(job, CLDEV__DRIVER_STATUS__OUTCOME__RUBBISH,
                     r < 0 ? "gave an oversized answer" : "gave an answer that cannot be read");
        else
            strbuf_consume(&job->input, FRAME_HEADER + size);
    }
    if (!job->handlers)
        strbuf_clear(&job->input);
    return job->handlers;
}

static void on_readable(int fd, short what, void *job)
{
    job_read(job);
}

static void on_deadline(int fd, short what, void *context)
{
    struct job *job = context;
    job->hung = true;
    AUTO_FREE char *why =
        xformat("hung: it gave no answer in %s", duration_format(job->patience).text);
    job_fail(job, CLDEV__DRIVER_STATUS__OUTCOME__HUNG, why);
}

static void job_exited(struct job *job, int status)
{
    job->pid = 0;
    while (job->handlers && job_read(job))
        ;
    AUTO_FREE char *why = WIFSIGNALED(status)
                              ? xformat("crashed (%s)", strsignal(WTERMSIG(status)))
                              : xformat("ended its process with status %d", WEXITSTATUS(status));
    job_fail(job, CLDEV__DRIVER_STATUS__OUTCOME__CRASHED, why);
    if (job->gone)
        job->gone(job->context);
    job_free(job);
}

static void on_child(int signal, short what, void *context)
{
    struct server *server = context;
    for (siginfo_t child = {0};
         waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid;
         child.si_pid = 0) {
        struct job *job;
        LIST_FOREACH (job, &server->jobs.all, link)
            if (job->pid == child.si_pid)
                break;
        /* Until it is reaped its pid is still its own, and so names whatever it has started. */
        if (job)
            kill(-job->pid, SIGKILL);
        int status = 0;
        waitpid(child.si_pid, &status, 0);
        if (job)
            job_exited(job, status);
    }
}

void jobs_init(struct server *server)
{
    struct path probe;
    path_of_part(DIR_LIBEXEC, "cldev-probe", &probe);
    server->jobs.probe = xstrdup(probe.text);
    server_event(server, SIGCHLD, EV_SIGNAL | EV_PERSIST, on_child);
}

static int probe_spawn(char *const arguments[], int channel, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, CHANNEL_FD);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) /* drivers print */
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int r = -posix_spawn(pid, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r;
}

int job_start(struct server *server, const char *mode, const char *subject, int64_t patience,
              const struct job_handlers *handlers, void *context, struct job **result)
{
    AUTO_FREE char *name = xformat("%s %s", mode, subject ? subject : "");
    struct job *job;
    LIST_FOREACH (job, &server->jobs.all, link)
        if (strcmp(job->name, name) == 0 && !job->handlers &&
            (job->hung || clock_now() - job->stopped_at > GRACE))
            return -EBUSY;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int own = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t pid;
    int r = probe_spawn((char *[]){server->jobs.probe, (char *)mode, (char *)subject, NULL}, theirs,
                        &pid);
    if (r < 0)
        return r;

    job = xcalloc(1, sizeof(*job));
    *job = (struct job){.name = TAKE(name),
                        .pid = pid,
                        .handlers = handlers,
                        .gone = handlers->gone,
                        .context = context,
                        .fd = fd_take(&own)};
    evutil_make_socket_nonblocking(job->fd);
    job->event = must(event_new(server->base, job->fd, EV_READ | EV_PERSIST, on_readable, job));
    job->timer = must(evtimer_new(server->base, on_deadline, job));
    event_add(job->event, NULL);
    job_set_patience(job, patience);
    LIST_INSERT_HEAD(&server->jobs.all, job, link);
    *result = job;
    return 0;
}

void job_set_patience(struct job *job, int64_t patience)
{
    job->patience = patience;
    if (patience == NEVER)
        event_del(job->timer);
    else
        timer_arm(job->timer, patience);
}

void job_send(struct job *job, const ProtobufCMessage *message)
{
    /* Questions fit the socket's buffer. One that does not is never answered, and so times out. */
    AUTO_STRBUF struct strbuf frame = {0};
    if (frame_append(&frame, message) == 0)
        socket_send(job->fd, frame.data, frame.length, -1);
}

void jobs_clear(struct server *server)
{
    while (!LIST_EMPTY(&server->jobs.all))
        job_free(LIST_FIRST(&server->jobs.all));
    free(server->jobs.probe);
}
