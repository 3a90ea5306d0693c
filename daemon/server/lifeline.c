#include "daemon/server/lifeline.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/system.h"
#include "common/units.h"
#include "daemon/log.h"
#include "daemon/server/ghost.h"
#include "daemon/server/seal.h"
#include "daemon/server/server.h"
#include "proto/daemon.pb-c.h"
#include "proto/frame.h"

enum {
    SPARE_MAX = 16,
    PAGE = 4096, /* a write within one is all or nothing, even under SIGKILL */
};

static struct figure file_name(uint32_t number, const char *suffix)
{
    struct figure name;
    snprintf(name.text, sizeof(name.text), "%" PRIu32 ".%s", number, suffix);
    return name;
}

static void record_close(struct lifeline *lifeline)
{
    lifeline->server->lifelines.open_records -= lifeline->record >= 0;
    fd_close(&lifeline->record);
}

/* The FIFO first, since a record alone does no harm. */
static void lifeline_unlink(struct lifeline *lifeline)
{
    int dir = lifeline->server->runtime.leases_dir;
    unlinkat(dir, file_name(lifeline->number, "fifo").text, 0);
    unlinkat(dir, file_name(lifeline->number, "lease").text, 0);
    lifeline->unlinked = true;
}

static void lifeline_free(struct lifeline *lifeline, bool remove)
{
    if (remove)
        lifeline_unlink(lifeline);
    int fd = event_get_fd(lifeline->event);
    event_free(lifeline->event);
    close(fd);
    record_close(lifeline);
    lifeline->server->lifelines.spare_count -= lifeline->spare;
    LIST_REMOVE(lifeline, link);
    free(lifeline);
}

void lifeline_assign(struct lifeline *lifeline, struct user *user)
{
    if (lifeline->user)
        budget_charge(&lifeline->server->users, lifeline->user, BUDGET_REQUESTS, -1);
    if (user)
        budget_charge(&lifeline->server->users, user, BUDGET_REQUESTS, 1);
    lifeline->user = user;
}

/* It has no lease, and nobody holds it. */
static void lifeline_recycle(struct lifeline *lifeline)
{
    struct lifelines *lifelines = &lifeline->server->lifelines;
    lifeline_assign(lifeline, NULL);
    if (lifeline->unknown && --lifelines->unknown == 0)
        log_line("the last lifeline with a damaged record has closed");
    if (lifeline->unknown || lifeline->unlinked || lifelines->spare_count == SPARE_MAX) {
        lifeline_free(lifeline, true);
        return;
    }
    lifeline->spare = true;
    lifeline->farewell = false;
    lifeline->cancelled = 0;
    lifelines->spare_count++;
    LIST_REMOVE(lifeline, link);
    LIST_INSERT_HEAD(&lifelines->spare, lifeline, link);
}

/* Only a read tells: a reopened FIFO raises no hang-up for writers that left before. */
static void lifeline_check(struct lifeline *lifeline)
{
    char bytes[PAGE];
    for (int round = 0; round < 16; round++) {
        ssize_t got = read(event_get_fd(lifeline->event), bytes, sizeof(bytes));
        if (got <= 0) {
            lifeline->open = got < 0 || lifeline->former_inode;
            return;
        }
        lifeline->farewell |= memmem(bytes, (size_t)got, FAREWELL, strlen(FAREWELL)) != NULL;
    }
    lifeline->open = true;
    timer_arm(lifeline->event, 1); /* a holder that floods it must not keep the loop here */
}

static void on_lifeline(int fd, short what, void *context)
{
    struct lifeline *lifeline = context;
    if (what & EV_TIMEOUT)
        event_remove_timer(lifeline->event);
    if (lifeline->spare)
        return;
    lifeline_check(lifeline);
    if (lifeline->lease)
        lease_review(lifeline->lease);
    else if (!lifeline->open)
        lifeline_recycle(lifeline);
}

int lifeline_adopt(struct server *server, uint32_t number, struct lifeline **result)
{
    int dir = server->runtime.leases_dir;
    struct figure name = file_name(number, "fifo");
    struct stat status;
    if (mkfifoat(dir, name.text, 0600) < 0 && errno != EEXIST)
        return -errno;
    AUTO_CLOSE int fd = openat(dir, name.text, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISFIFO(status.st_mode))
        return unlinkat(dir, name.text, 0) < 0 ? -errno : lifeline_adopt(server, number, result);

    struct lifeline *lifeline = xcalloc(1, sizeof(*lifeline));
    *lifeline = (struct lifeline){.server = server,
                                  .number = number,
                                  .record = -1,
                                  .device = status.st_dev,
                                  .inode = status.st_ino};
    LIST_INSERT_HEAD(&server->lifelines.used, lifeline, link);
    server->lifelines.next_number = GREATER(server->lifelines.next_number, number + 1);
    /* Edge-triggered, so that it can stay in the loop while nobody holds it. */
    lifeline->event = must(
        event_new(server->base, fd_take(&fd), EV_READ | EV_ET | EV_PERSIST, on_lifeline, lifeline));
    event_add(lifeline->event, NULL);
    lifeline_check(lifeline);
    *result = lifeline;
    return 0;
}

int lifeline_new(struct server *server, struct lifeline **result)
{
    struct lifelines *lifelines = &server->lifelines;
    struct lifeline *lifeline = LIST_FIRST(&lifelines->spare);
    if (!lifeline)
        return lifeline_adopt(server, lifelines->next_number, result);
    lifeline->spare = false;
    lifelines->spare_count--;
    LIST_REMOVE(lifeline, link);
    LIST_INSERT_HEAD(&lifelines->used, lifeline, link);
    *result = lifeline;
    return 0;
}

int lifeline_open(struct lifeline *lifeline)
{
    /*
     * For reading too, so that a holder can write its farewell while the daemon is down, and
     * without SIGPIPE. A FIFO that was removed can still be opened through the read end.
     */
    struct figure name = file_name(lifeline->number, "fifo");
    if (lifeline->unlinked)
        snprintf(name.text, sizeof(name.text), "/proc/self/fd/%d", event_get_fd(lifeline->event));
    int fd =
        openat(lifeline->server->runtime.leases_dir, name.text, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    lifeline->open = true;
    ghosts_mark(lifeline->server, fd);
    return fd;
}

int lifeline_record(struct lifeline *lifeline, const struct strbuf *sealed)
{
    struct server *server = lifeline->server;
    if (sealed->length > PAGE) {
        record_close(lifeline);
        return file_replace(server->runtime.leases_dir, file_name(lifeline->number, "lease").text,
                            sealed->data, sealed->length, false);
    }
    if (lifeline->record < 0) {
        lifeline->record =
            openat(server->runtime.leases_dir, file_name(lifeline->number, "lease").text,
                   O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (lifeline->record < 0)
            return -errno;
        server->lifelines.open_records++;
    }
    ssize_t wrote = pwrite(lifeline->record, sealed->data, sealed->length, 0);
    int r = wrote < 0 ? -errno : (size_t)wrote < sealed->length ? -ENOSPC : 0;
    if (server->lifelines.open_records > SPARE_MAX)
        record_close(lifeline);
    return r;
}

void lifeline_retire(struct lifeline *lifeline)
{
    lifeline->lease = NULL;
    AUTO_STRBUF struct strbuf ended = {0};
    Cldev__LeaseRecord no_lease = CLDEV__LEASE_RECORD__INIT;
    no_lease.cancelled = lifeline->cancelled;
    seal_append(&ended, &no_lease.base);
    if (lifeline_record(lifeline, &ended) < 0)
        lifeline_unlink(lifeline);
    if (!lifeline->open)
        lifeline_recycle(lifeline);
}

void lifeline_distrust(struct lifeline *lifeline)
{
    lifeline->unknown = true;
    lifeline->server->lifelines.unknown++;
}

bool lifelines_have_cancelled(const struct server *server, uint64_t id)
{
    const struct lifeline *lifeline;
    LIST_FOREACH (lifeline, &server->lifelines.used, link)
        if (id && lifeline->cancelled == id)
            return true;
    return false;
}

void lifelines_forget_files(struct server *server)
{
    while (!LIST_EMPTY(&server->lifelines.spare))
        lifeline_free(LIST_FIRST(&server->lifelines.spare), true);
    struct lifeline *lifeline;
    LIST_FOREACH (lifeline, &server->lifelines.used, link) {
        record_close(lifeline);
        lifeline->unlinked = true;
    }
}

void lifelines_clear(struct server *server)
{
    while (!LIST_EMPTY(&server->lifelines.spare))
        lifeline_free(LIST_FIRST(&server->lifelines.spare), !server->exit_status);
    while (!LIST_EMPTY(&server->lifelines.used))
        lifeline_free(LIST_FIRST(&server->lifelines.used), false);
}
