#include "client/connection/dial.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/paths.h"
#include "common/system.h"
#include "common/text.h"

#define PATIENCE (10 * SECOND)
enum {
    RETRY_PAUSE = 5
};

int dialler_init(struct dialler *dialler, const char *path)
{
    *dialler = (struct dialler){.claim = -1};
    if (!path)
        path = secure_getenv("CLDEV_SOCKET");
    if (path && *path && !(dialler->path = strdup(path)))
        return -ENOMEM;
    dialler->named = dialler->path != NULL;
    dialler->personal = dialler->path && strcmp(dialler->path, path_personal_socket().text) == 0;
    return 0;
}

bool dialler_forget(struct dialler *dialler)
{
    if (dialler->named)
        return false;
    dialler_clear(dialler);
    dialler->personal = false;
    return true;
}

void dialler_clear(struct dialler *dialler)
{
    free(TAKE(dialler->path));
    fd_close(&dialler->claim);
}

static int socket_connect(const char *path, struct strbuf *why)
{
    struct sockaddr_un address;
    int r = path_to_address(path, &address, why);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd =
        fd_off_stdio(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return strbuf_fail(why, -errno, "cannot make a socket: %m");
    for (int64_t deadline = 0; connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0;) {
        deadline = deadline ? deadline : clock_now() + PATIENCE;
        if (errno != EAGAIN || clock_now() > deadline) /* EAGAIN: its backlog is full */
            return strbuf_fail(why, errno == ENOENT ? -ENOENT : -ECONNREFUSED,
                               "no cldevd answers at %s (%m)", path);
        poll(NULL, 0, RETRY_PAUSE);
    }
    return fd_take(&fd);
}

static int daemon_spawn(const char *program, int errors, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    char *const arguments[] = {"cldevd", "--personal", "--detach", NULL};
    int r = -posix_spawn(pid, program, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return r;
}

/* Returns when the daemon listens or has given up, with whatever it said in `said`. */
static void personal_start(struct strbuf *said)
{
    struct path program;
    path_of_part(DIR_BIN, "cldevd", &program);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        strbuf_add(said, "%m");
        return;
    }
    AUTO_CLOSE int reader = ends[0];
    pid_t pid;
    int r = daemon_spawn(program.text, ends[1], &pid);
    close(ends[1]);
    if (r < 0) {
        strbuf_add(said, "%s: %s", program.text, strerror(-r));
        return;
    }
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        ;
    char bytes[512];
    for (int64_t deadline = clock_now() + PATIENCE; clock_now() < deadline;) {
        if (poll(&(struct pollfd){.fd = reader, .events = POLLIN}, 1, clock_timeout(deadline)) <= 0)
            continue;
        ssize_t got = read(reader, bytes, sizeof(bytes));
        if (got <= 0)
            break;
        strbuf_append(said, bytes, (size_t)got);
    }
}

static int personal_try(struct strbuf *why)
{
    int r = personal_dir_check(why);
    AUTO_CLOSE int fd = r < 0 ? r : socket_connect(path_personal_socket().text, why);
    if (fd < 0)
        return fd;
    struct ucred owner;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof(owner)}) < 0 ||
        owner.uid != geteuid())
        return strbuf_fail(why, -EPERM, "%s is another user's, so it is not trusted",
                           path_personal_socket().text);
    return fd_take(&fd);
}

static int personal_connect(struct dialler *dialler, struct strbuf *why)
{
    AUTO_CLOSE int fd = personal_try(why);
    bool absent = fd == -ENOENT || fd == -ECONNREFUSED;
    dialler->would_start = absent && !dialler->may_start;
    if (dialler->would_start)
        return strbuf_fail(
            why, -ECONNREFUSED,
            "no cldevd is running. Start the service (systemctl enable --now "
            "cldevd.socket), or run this under `cldevctl run`, which starts a personal "
            "daemon, as does a program that calls cldev_client_allow_personal()");
    if (fd < 0 && !absent)
        return fd;
    if (dialler->claim < 0 && (dialler->claim = personal_claim(why)) < 0)
        return dialler->claim == -EUSERS ? -ECONNREFUSED : dialler->claim;

    /* One that is just starting or just leaving makes ours give way without a word. */
    for (int64_t deadline = clock_now() + PATIENCE; fd == -ENOENT || fd == -ECONNREFUSED;
         poll(NULL, 0, RETRY_PAUSE * (fd < 0))) {
        AUTO_STRBUF struct strbuf said = {0};
        personal_start(&said);
        fd = personal_try(why);
        if (fd < 0 && (said.length || clock_now() > deadline))
            return strbuf_fail(why, -ECONNREFUSED, "cannot start a personal daemon: %s",
                               said.length ? text_trim(said.data) : strbuf_text(why));
    }
    return fd_take(&fd);
}

static bool service_is_enabled(void)
{
    return access(path_on_machine("/run/systemd/system").text, F_OK) == 0 &&
           access(path_on_machine("/etc/systemd/system/sockets.target.wants/cldevd.socket").text,
                  F_OK) == 0;
}

int dialler_connect(struct dialler *dialler, struct strbuf *why)
{
    if (dialler->personal)
        return personal_connect(dialler, why);
    struct path system = path_system_socket();
    const char *path = dialler->path ? dialler->path : system.text;
    int fd = socket_connect(path, why);
    if (fd == -ENOENT && !dialler->path && !service_is_enabled()) {
        fd = personal_connect(dialler, why);
        dialler->personal = fd >= 0;
        if (fd >= 0)
            dialler->path = strdup(path_personal_socket().text);
        return fd;
    }
    if (fd >= 0 && !dialler->path)
        dialler->path = strdup(path);
    if (fd != -ENOENT && fd != -ECONNREFUSED)
        return fd;
    if (strcmp(path, system.text) == 0)
        return strbuf_fail(why, -ECONNREFUSED,
                           "%s. Start the service: systemctl start cldevd.socket",
                           strbuf_text(why));
    return strbuf_fail(why, -ECONNREFUSED,
                       "%s. Start one with `cldevd --socket %s`, or unset CLDEV_SOCKET to use the "
                       "machine's or a personal one",
                       strbuf_text(why), path);
}
