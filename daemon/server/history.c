#include "daemon/server/history.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/system.h"
#include "daemon/log.h"
#include "daemon/server/describe.h"
#include "daemon/server/seal.h"
#include "daemon/server/server.h"

enum {
    FILE_MAX = 8 << 20,
    PAGE_SIZE = 256 << 10,
    ENTRY_MAX = 2 << 20, /* a lease of every device that a machine may have */
};

/* In a position, this bit selects the current file; the rest is the offset. */
#define CURRENT (UINT64_C(1) << 40)

void history_init(struct history *history)
{
    history->fd = -1;
}

void history_clear(struct history *history)
{
    strbuf_clear(&history->pending);
    fd_close(&history->fd);
}

void history_add(struct server *server, const struct lease *lease)
{
    AUTO_ARENA struct arena arena = {0};
    Cldev__Lease *entry = lease_describe(&arena, lease, DESCRIBE_LISTING);
    entry->state = CLDEV__LEASE__STATE__ENDED;
    entry->ended_at = (uint64_t)(clock_boot_time() + clock_now());
    seal_append(&server->history.pending, &entry->base);
}

void history_flush(struct server *server)
{
    struct history *history = &server->history;
    if (history->pending.length == 0)
        return;
    int dir = server->runtime.state_dir;
    if (history->fd >= 0 && history->size >= FILE_MAX) {
        renameat(dir, "history", dir, "history.old");
        fd_close(&history->fd);
    }
    if (history->fd < 0) {
        history->fd =
            openat(dir, "history", O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        history->size = history->fd < 0 ? 0 : (size_t)lseek(history->fd, 0, SEEK_END);
    }
    int r = history->fd < 0
                ? -errno
                : file_write_all(history->fd, history->pending.data, history->pending.length);
    if (r < 0)
        log_limited("cannot add to the history: %s", strerror(-r));
    else
        history->size += history->pending.length;
    strbuf_clear(&history->pending);
}

Cldev__HistoryPage *history_read(struct server *server, struct arena *arena, uint64_t position)
{
    history_flush(server);
    Cldev__HistoryPage *page = ARENA_NEW(arena, history_page);
    AUTO_CLOSE int fd =
        openat(server->runtime.state_dir, position & CURRENT ? "history" : "history.old",
               O_RDONLY | O_CLOEXEC);
    /* Entries that start within the page are read whole. */
    AUTO_FREE char *bytes = must(malloc(PAGE_SIZE + ENTRY_MAX));
    ssize_t got = fd < 0 ? 0 : pread(fd, bytes, PAGE_SIZE + ENTRY_MAX, (off_t)(position % CURRENT));
    size_t size = (size_t)GREATER(got, 0), at = 0;
    while (at < size && at < PAGE_SIZE) {
        size_t used = 1;
        Cldev__Lease *entry =
            seal_open(arena, &cldev__lease__descriptor, bytes + at, size - at, &used);
        if (entry)
            ARENA_APPEND(arena, page, leases, entry);
        at += used;
    }
    page->next = at < size ? position + at : position & CURRENT ? 0 : CURRENT;
    return page;
}

Cldev__HistoryPage *history_read_latest(struct server *server, struct arena *arena)
{
    struct stat status = {0};
    fstatat(server->runtime.state_dir, "history", &status, 0);
    return history_read(server, arena, CURRENT + (uint64_t)GREATER(status.st_size - PAGE_SIZE, 0));
}
