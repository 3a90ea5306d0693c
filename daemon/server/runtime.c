#include "daemon/server/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "common/paths.h"
#include "common/process.h"
#include "common/system.h"
#include "daemon/log.h"
#include "daemon/server/recovery.h"
#include "daemon/server/server.h"

/* Long enough for an `rm -r` to finish. */
#define REPAIR_DELAY (SECOND / 5)

void runtime_init(struct runtime *runtime)
{
    *runtime = (struct runtime){
        .dir = -1, .leases_dir = -1, .state_dir = -1, .lock = -1, .claim = -1, .watcher = -1};
    file_read_line(runtime->boot_id, sizeof(runtime->boot_id), "%s",
                   path_on_machine("/proc/sys/kernel/random/boot_id").text);
    runtime->pid_namespace = process_namespace();
}

void runtime_clear(struct runtime *runtime)
{
    fd_close(&runtime->leases_dir);
    fd_close(&runtime->state_dir);
    fd_close(&runtime->dir);
    fd_close(&runtime->lock);
    fd_close(&runtime->claim);
}

static int folder_open(const char *path, mode_t mode, int *fd, struct strbuf *why)
{
    int r = directory_make(path, mode);
    if (r < 0)
        return strbuf_fail(why, r, "cannot make the folder %s: %s", path, strerror(-r));
    *fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd < 0)
        return strbuf_fail(why, -errno, "cannot open the folder %s: %m", path);
    return 0;
}

static int personal_open(struct runtime *runtime, struct strbuf *why)
{
    runtime->claim = personal_claim(why);
    if (runtime->claim < 0)
        return runtime->claim;
    mkdir(path_personal_dir().text, 0700);
    return personal_dir_check(why);
}

int runtime_open(struct server *server, struct strbuf *why)
{
    struct runtime *runtime = &server->runtime;
    const char *socket = server->options.socket;
    AUTO_FREE char *dir = xformat("%s.d", socket), *leases = xformat("%s.d/leases", socket);
    AUTO_FREE char *state = xformat("%s.d/state", socket);
    int r = path_to_address(socket, &(struct sockaddr_un){0}, why);
    if (r == 0 && server->options.personal)
        r = personal_open(runtime, why);
    if (r == 0)
        r = folder_open(dir, 0755, &runtime->dir, why);
    if (r < 0)
        return r;

    /* In a folder such as /tmp, another user could have made it first and would own the records. */
    struct stat status;
    if (lstat(dir, &status) < 0 || status.st_uid != geteuid())
        return strbuf_fail(why, -EPERM, "%s belongs to another user", dir);
    runtime->lock = openat(runtime->dir, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (runtime->lock < 0)
        return strbuf_fail(why, -errno, "cannot open %s/lock: %m", dir);
    /* The process's own lock, which a probe that it is just starting does not inherit. */
    if (lockf(runtime->lock, F_TLOCK, 0) < 0)
        return strbuf_fail(why, -EADDRINUSE, "another cldevd is already running on %s", socket);
    /* systemd-tmpfiles leaves a locked folder alone, however old its files are. */
    flock(runtime->dir, LOCK_SH | LOCK_NB);

    r = folder_open(leases, 0700, &runtime->leases_dir, why);
    if (r < 0)
        return r;
    const char *wanted = server->options.state_dir ? server->options.state_dir : state;
    r = folder_open(wanted, 0700, &runtime->state_dir, why);
    /* A personal daemon has to work without a home, too. */
    if (r < 0 && server->options.personal)
        r = folder_open(state, 0700, &runtime->state_dir, why);
    return r;
}

static bool is_removed(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 || status.st_nlink == 0;
}

static void watches_add(struct server *server)
{
    /* An unlink changes the link count, which is an attribute. */
    AUTO_FREE char *lock = xformat("%s.d/lock", server->options.socket);
    inotify_add_watch(server->runtime.watcher, lock, IN_ATTRIB | IN_MOVE_SELF);
    inotify_add_watch(server->runtime.watcher, server->options.socket, IN_ATTRIB | IN_MOVE_SELF);
}

static void on_repair(int fd, short what, void *context)
{
    struct server *server = context;
    AUTO_STRBUF struct strbuf why = {0};
    int r = 0;
    if (is_removed(server->runtime.lock)) {
        log_line("the runtime folder was removed; making it again");
        runtime_clear(&server->runtime);
        r = runtime_open(server, &why);
        if (r == 0)
            recovery_rewrite(server);
    }
    if (r == 0 && access(server->options.socket, F_OK) < 0) {
        log_line("the socket was removed; making it again");
        r = listener_bind(server, &why);
    }
    if (r < 0) {
        log_line("%s; stopping", strbuf_text(&why));
        server->stopping = true;
        server->exit_status = EXIT_FAILURE;
    }
    watches_add(server);
}

static void on_change(int fd, short what, void *context)
{
    struct server *server = context;
    char events[4096];
    if (read(fd, events, sizeof(events)) > 0)
        timer_arm(server->runtime.repair_timer, REPAIR_DELAY);
}

void runtime_watch(struct server *server)
{
    struct runtime *runtime = &server->runtime;
    runtime->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (runtime->watcher < 0) {
        log_line("cannot watch the runtime folder: %m");
        return;
    }
    runtime->repair_timer = server_event(server, -1, 0, on_repair);
    server_event(server, runtime->watcher, EV_READ | EV_PERSIST, on_change);
    watches_add(server);
}
