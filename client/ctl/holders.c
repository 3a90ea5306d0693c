#include "client/ctl/holders.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "client/connection/query.h"
#include "common/system.h"

#define DEFAULT_GRACE (10 * SECOND)
#define KILL_PATIENCE MINUTE

static const Cldev__Lease *lifeline_owner(const struct stat *file,
                                          const Cldev__Lease *const *leases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (file->st_ino == leases[i]->lifeline_inode && file->st_dev == leases[i]->lifeline_device)
            return leases[i];
    return NULL;
}

/* Whoever holds a lease only to end it marks its lifeline so. */
#define ENDING_MARK O_APPEND

static bool has_ending_mark(pid_t pid, const char *fd)
{
    AUTO_FREE char *path = xformat("/proc/%d/fdinfo/%s", pid, fd), *info = NULL;
    const char *flags =
        file_read(AT_FDCWD, path, 1 << 16, &info, NULL) == 0 ? strstr(info, "flags:") : NULL;
    return flags && (strtoul(flags + strlen("flags:"), NULL, 8) & ENDING_MARK);
}

/* An orphan that has closed its descriptors still has what `run` put into its environment. */
static const Cldev__Lease *environment_names(pid_t pid, const Cldev__Lease *const *leases,
                                             size_t count)
{
    static const char name[] = "CLDEV_LEASE=";
    AUTO_FREE char *path = xformat("/proc/%d/environ", pid), *variables = NULL;
    size_t size = 0;
    file_read(AT_FDCWD, path, 1 << 24, &variables, &size);
    for (size_t at = 0; at < size; at += strlen(variables + at) + 1)
        for (size_t i = 0; strncmp(variables + at, name, strlen(name)) == 0 && i < count; i++)
            /* A reservation's id is exported by hand, to a whole shell. */
            if (leases[i]->id && !leases[i]->reservation &&
                strtoull(variables + at + strlen(name), NULL, 10) == leases[i]->id)
                return leases[i];
    return NULL;
}

static const Cldev__Lease *lifeline_held_by(struct holder *process,
                                            const Cldev__Lease *const *leases, size_t count)
{
    AUTO_FREE char *path = xformat("/proc/%d/fd", process->pid);
    AUTO_CLOSEDIR DIR *fds = opendir(path);
    const Cldev__Lease *held = NULL;
    for (const struct dirent *entry; fds && (entry = readdir(fds));) {
        /* The name is looked at first, since a stat of any other file could hang on its server. */
        char target[PATH_MAX];
        ssize_t length = readlinkat(dirfd(fds), entry->d_name, target, sizeof(target));
        struct stat file, link;
        if (length <= 0 || !memmem(target, (size_t)length, ".fifo", 5) ||
            fstatat(dirfd(fds), entry->d_name, &file, 0) < 0 ||
            !lifeline_owner(&file, leases, count) ||
            fstatat(dirfd(fds), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        /* Only the daemon has a read end. */
        process->spared |=
            !(link.st_mode & S_IWUSR) || has_ending_mark(process->pid, entry->d_name);
        held = lifeline_owner(&file, leases, count);
    }
    return held;
}

static int by_pid(const void *a, const void *b)
{
    return ORDER(((const struct holder *)a)->pid, ((const struct holder *)b)->pid);
}

static struct holder *holder_find(const struct holders *holders, pid_t pid)
{
    if (holders->found.count == 0)
        return NULL;
    return bsearch(&(struct holder){.pid = pid}, holders->found.at, holders->found.count,
                   sizeof(struct holder), by_pid);
}

static void processes_list(struct holders *all, const struct holders *known,
                           const Cldev__Lease *const *leases, size_t count)
{
    uint64_t namespace = process_namespace();
    AUTO_CLOSEDIR DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        struct holder process = {.pid = (pid_t)strtol(entry->d_name, NULL, 10)};
        if (process.pid <= 0 || process.pid == getpid() ||
            process_status(process.pid, &process.status) < 0)
            continue;
        const struct holder *before = holder_find(known, process.pid);
        if (before && before->status.started == process.status.started)
            process.lease = before->lease;
        for (size_t i = 0; !process.lease && i < count; i++)
            if (leases[i]->pid == (uint32_t)process.pid && leases[i]->pid_namespace == namespace &&
                leases[i]->pid_started == process.status.started)
                process.lease = leases[i];
        if (!process.lease)
            process.lease = lifeline_held_by(&process, leases, count);
        if (!process.lease)
            process.lease = environment_names(process.pid, leases, count);
        /* A daemon that is starting inside the lease has no read end yet. */
        if (!process.spared && strcmp(process.status.name, "cldevd") != 0)
            VECTOR_PUSH(all->found, process);
    }
    VECTOR_SORT(all->found, by_pid);
}

void holders_find(struct holders *holders, const Cldev__Lease *const *leases, size_t count)
{
    CLEANUP(holders_clear) struct holders all = {0};
    processes_list(&all, holders, leases, count);
    holders->found.count = 0;
    for (size_t i = 0; i < all.found.count; i++) {
        struct holder process = all.found.at[i];
        /* Many programs close all descriptors for their children, which still use the device. */
        const struct holder *ancestor = &process;
        for (size_t depth = 0; ancestor && !ancestor->lease && depth < all.found.count; depth++)
            ancestor = holder_find(&all, ancestor->status.parent);
        process.lease = ancestor ? ancestor->lease : NULL;
        AUTO_CLOSE int alive =
            process.lease ? process_open(process.pid, process.status.started) : -ESRCH;
        if (alive != -ESRCH)
            VECTOR_PUSH(holders->found, process);
    }
}

void holders_name(const struct holders *holders, const Cldev__Lease *lease, struct strbuf *out)
{
    for (size_t i = 0, named = 0; i < holders->found.count && named < 3; i++)
        if ((!lease || holders->found.at[i].lease == lease) && ++named)
            strbuf_join(out, ", ", "pid %d (%s)", holders->found.at[i].pid,
                        holders->found.at[i].status.name);
}

void blockade_describe(const Cldev__DeviceList *list, struct strbuf *out)
{
    CLEANUP(holders_clear) struct holders holders = {0};
    AUTO_STRBUF struct strbuf names = {0};
    if (list->n_blockers)
        holders_find(&holders, (const Cldev__Lease *const *)list->blockers, list->n_blockers);
    holders_name(&holders, NULL, &names);
    strbuf_add(out, "%s%s%s", list->blocked, names.length ? "; it is kept by " : "",
               strbuf_text(&names));
}

void holders_clear(struct holders *holders)
{
    free(holders->found.at);
}

/* Returns a process that the caller may not signal, or 0. */
static pid_t holders_signal(const struct holders *holders, int signal)
{
    pid_t refused = 0;
    for (size_t i = 0; i < holders->found.count; i++) {
        AUTO_CLOSE int fd =
            process_open(holders->found.at[i].pid, holders->found.at[i].status.started);
        if (fd >= 0 && process_signal(fd, signal) == -EPERM)
            refused = holders->found.at[i].pid;
        else if (fd >= 0 && signal == SIGTERM)
            process_signal(fd, SIGCONT); /* a stopped process would not see it */
    }
    return refused;
}

static void holders_await(const struct holders *holders, int64_t deadline)
{
    for (size_t i = 0; i < holders->found.count; i++) {
        AUTO_CLOSE int fd =
            process_open(holders->found.at[i].pid, holders->found.at[i].status.started);
        if (fd >= 0)
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, clock_timeout(deadline));
    }
}

static bool lease_has_ended(struct connection *connection, uint64_t id)
{
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    return connection->wire.fd >= 0 &&
           connection_attach(connection, id, CLDEV__ATTACH__ROLE__LOOK, false, &answer) == -ESTALE;
}

static int family_end(struct invocation *invocation, const Cldev__Lease *const *family,
                      size_t count)
{
    CLEANUP(holders_clear) struct holders holders = {0};
    holders_find(&holders, family, count);
    pid_t refused = holders_signal(&holders, SIGTERM);
    int64_t grace_ends =
        clock_now() + (GIVEN(invocation, GRACE) ? invocation->number[OPTION_GRACE] : DEFAULT_GRACE);
    /* A process that gives the lease back when it is told has no need to end. */
    while (holders.found.count && !refused &&
           !lease_has_ended(&invocation->connection, family[0]->id)) {
        bool killing = clock_now() >= grace_ends;
        if (clock_now() >= grace_ends + KILL_PATIENCE)
            return FAIL(invocation, -EBUSY, "process %d does not end, even when killed",
                        holders.found.at[0].pid);
        if (killing)
            refused = holders_signal(&holders, SIGKILL);
        /* Looking again now and then finds children before they are orphaned. */
        holders_await(&holders, killing ? clock_now() + SECOND
                                        : LESSER(grace_ends, clock_now() + SECOND / 4));
        holders_find(&holders, family, count);
    }
    return refused ? FAIL(invocation, -EPERM,
                          "you may not signal process %d; root or its owner can", refused)
                   : 0;
}

int holders_end(struct invocation *invocation, const Cldev__Lease *lease)
{
    /* Holding the lease keeps its devices from the next job until those without a lifeline are gone
     * too. */
    struct connection *connection = &invocation->connection;
    CLEANUP(answer_clear) struct answer hold = ANSWER_INIT;
    CLEANUP(answer_clear) struct answer listing = ANSWER_INIT;
    int r = connection_attach(connection, lease->id, CLDEV__ATTACH__ROLE__HOLD, false, &hold);
    if (r == -ESTALE)
        return 0; /* its lifeline may be another lease's by now */

    if (hold.lifeline >= 0)
        fcntl(hold.lifeline, F_SETFL, ENDING_MARK);

    VECTOR(const Cldev__Lease *) family = {0};
    VECTOR_PUSH(family, lease);
    /* Held leases are listed by id, which puts each after the one around it. */
    for (size_t i = 0, count = r == 0 && query_leases(connection, &listing) == 0
                                   ? listing.reply->leases->n_leases
                                   : 0;
         i < count; i++) {
        const Cldev__Lease *other = listing.reply->leases->leases[i];
        for (size_t j = 0;
             other->state == CLDEV__LEASE__STATE__HELD && other->parent && j < family.count; j++)
            if (family.at[j]->id == other->parent)
                VECTOR_PUSH(family, other);
    }
    r = family_end(invocation, family.at, family.count);
    free(family.at);
    return r;
}
