#include "daemon/server/listener.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "common/paths.h"
#include "common/process.h"
#include "common/system.h"
#include "daemon/log.h"
#include "daemon/server/server.h"

#define PAUSE (SECOND / 10)

char *listener_inherited_path(void)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address) - 1;
    if (sd_listen_fds(0) < 1 ||
        sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0 ||
        getsockname(SD_LISTEN_FDS_START, (struct sockaddr *)&address, &size) < 0 ||
        !*address.sun_path)
        return NULL;
    return xstrdup(address.sun_path);
}

static void on_connection(int fd, short what, void *context)
{
    struct server *server = context;
    int socket = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
        peer_open(server, socket);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        /* The socket stays readable, so without a pause the loop would spin. */
        log_limited("cannot accept a connection: %m");
        event_del(server->listener.event);
        timer_arm(server->listener.resume_timer, PAUSE);
    }
}

static void on_resume(int fd, short what, void *context)
{
    struct server *server = context;
    event_add(server->listener.event, NULL);
}

static void listener_use(struct server *server, int fd)
{
    struct listener *listener = &server->listener;
    listener->bound = false; /* the old socket's name is the new one's */
    listener_close(server);
    evutil_make_socket_nonblocking(fd);
    listener->event =
        must(event_new(server->base, fd, EV_READ | EV_PERSIST, on_connection, server));
    event_add(listener->event, NULL);
}

/* A killed daemon's socket stays open for a moment in a probe that it was just starting. */
static bool has_listener(const struct sockaddr_un *address)
{
    struct ucred owner = {0};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0)
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof(owner)});
    AUTO_CLOSE int process = process_open(owner.pid, 0);
    return process >= 0;
}

int listener_bind(struct server *server, struct strbuf *why)
{
    const char *path = server->options.socket;
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return strbuf_fail(why, -EEXIST, "%s exists and is not a socket", path);

    struct sockaddr_un address;
    int r = path_to_address(path, &address, why);
    if (r < 0)
        return r;
    if (has_listener(&address))
        return strbuf_fail(why, -EADDRINUSE, "something else already listens on %s", path);

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlink(path);
    mode_t mask = umask(server->options.personal ? 0177 : 0111);
    r = bind(fd, (struct sockaddr *)&address, sizeof(address));
    umask(mask);
    if (r < 0 || listen(fd, SOMAXCONN) < 0)
        return strbuf_fail(why, -errno, "cannot listen on %s: %m", path);
    listener_use(server, fd_take(&fd));
    server->listener.bound = true;
    return 0;
}

int listener_open(struct server *server, struct strbuf *why)
{
    server->listener.resume_timer = server_event(server, -1, 0, on_resume);
    AUTO_FREE char *inherited = listener_inherited_path();
    if (!inherited)
        return listener_bind(server, why);
    listener_use(server, SD_LISTEN_FDS_START);
    return 0;
}

void listener_close(struct server *server)
{
    struct listener *listener = &server->listener;
    if (!listener->event)
        return;
    if (listener->bound)
        unlink(server->options.socket);
    int fd = event_get_fd(listener->event);
    event_free(TAKE(listener->event));
    close(fd);
}
