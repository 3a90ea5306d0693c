/* `run`: acquires, and then becomes the command, so that there is no wrapper to kill. */
#include "client/ctl/run.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/ctl/acquire.h"
#include "client/ctl/confine.h"
#include "common/paths.h"
#include "common/process.h"
#include "common/system.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    /* Out of the way of the descriptors that scripts number by hand, and below the usual limit. */
    HIGH_FD = 500,
};

static int exec_failed(const char *program)
{
    int error = errno;
    complain("%s: %s", program,
             error == ENOENT && !strchr(program, '/') ? "command not found" : strerror(error));
    return error == ENOENT || error == ENOTDIR ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static bool program_is_missing(const char *program)
{
    /* A file that is named by its path may be built while the request waits. */
    if (strchr(program, '/') || !getenv("PATH"))
        return false;
    AUTO_FREE char *path = xstrdup(getenv("PATH"));
    for (char *rest = path, *dir; (dir = strsep(&rest, ":"));) {
        AUTO_FREE char *file = xformat("%s/%s", *dir ? dir : ".", program);
        if (access(file, F_OK) == 0)
            return false;
    }
    return true;
}

/* A typing error should not come to light after an hour in the queue. */
static void on_wait(const struct ticket *ticket)
{
    const char *program =
        CONTAINER_OF(ticket->connection, struct invocation, connection)->operands[0];
    if (program_is_missing(program)) {
        errno = ENOENT;
        _exit(exec_failed(program));
    }
    wait_announce(ticket);
}

/* Leaves a copy open for the command. */
static int fd_bequeath(int fd)
{
    for (int least = HIGH_FD; least > STDERR_FILENO; least /= 2)
        if (fcntl(fd, F_DUPFD, least) >= 0)
            return 0;
    return -EMFILE;
}

/* The lease is known only there, even after a change of folder or once the service is installed. */
static void socket_bequeath(const struct dialler *dialler)
{
    bool relative = *dialler->path != '/';
    AUTO_FREE char *absolute = relative ? realpath(dialler->path, NULL) : NULL;
    if (dialler->personal ||
        (absolute && strlen(absolute) < sizeof((struct sockaddr_un){0}.sun_path)))
        setenv("CLDEV_SOCKET", absolute ? absolute : dialler->path, true);
}

/* Starts the process that ends the job when its time is up. It is no child of the command. */
static int timekeeper_start(struct invocation *invocation, const struct ticket *ticket)
{
    struct path manage;
    struct stat lifeline;
    struct process_status own = {0};
    if (path_of_part(DIR_LIBEXEC, "cldev-manage", &manage) < 0 ||
        fstat(ticket->lifeline, &lifeline) < 0)
        return FAIL(invocation, -EIO, "cannot keep the time limit: %s is missing", manage.text);
    process_status(getpid(), &own);
    /* All that it needs, since the daemon may be down when the time comes. */
    AUTO_FREE char *job = xformat("%" PRIu64 ",%" PRIu64 ",%d,%" PRIu64 ",%" PRIu64 ",%" PRIu64,
                                  ticket->id, ticket->expires_at, getpid(), own.started,
                                  (uint64_t)lifeline.st_dev, (uint64_t)lifeline.st_ino);
    char *grace = (char *)invocation->text[OPTION_GRACE];
    char *const arguments[] = {"cldevctl", "timekeeper", job, grace ? "--grace" : NULL,
                               grace,      NULL};

    pid_t child = fork();
    if (child == 0) {
        pid_t keeper = setsid() < 0 ? -1 : fork();
        if (keeper != 0)
            _exit(keeper < 0);
        int null = open("/dev/null", O_RDWR);
        dup2(null, STDIN_FILENO);
        dup2(null, STDOUT_FILENO);
        closefrom(STDERR_FILENO + 1);
        execv(manage.text, arguments);
        _exit(exec_failed(manage.text));
    }
    int status = 0;
    if (child < 0 || (waitpid(child, &status, 0) == child && status != 0))
        return FAIL(invocation, -EIO, "cannot start the process that keeps the time limit");
    return 0;
}

int run_command(struct invocation *invocation)
{
    Cldev__Acquire acquire = CLDEV__ACQUIRE__INIT;
    acquire.environment = true;
    struct ticket ticket;
    int r = invocation_ask(invocation, &acquire, &ticket);
    if (r < 0)
        return r;
    /* Meanwhile, as the daemon wakes. */
    struct confinement confinement;
    r = confinement_find(&confinement, &invocation->connection.why);
    if (r < 0)
        ticket_close(&ticket);
    if (r < 0 || (r = invocation_await(invocation, &ticket, on_wait)) < 0)
        return r;

    int claim = invocation->connection.dialler.claim;
    if (ticket.revoked || (ticket.expires_at && ticket.expires_at <= (uint64_t)clock_wall()))
        r = FAIL(invocation, -ECANCELED, "the lease ended before the command could start");
    else if (ticket.expires_at)
        r = timekeeper_start(invocation, &ticket);
    if (r == 0 && (fd_bequeath(ticket.lifeline) < 0 || (claim >= 0 && fd_bequeath(claim) < 0)))
        r = FAIL(invocation, -EMFILE,
                 "cannot pass the lease on to the command: too many open files");
    if (r == 0) {
        socket_bequeath(&invocation->connection.dialler);
        confinement_apply(&confinement, ticket.grant.reply->lease);
        execvp(invocation->operands[0], invocation->operands);
        r = exec_failed(invocation->operands[0]);
    }
    ticket_close(&ticket);
    return r;
}
