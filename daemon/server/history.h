/* Past leases, in two files of bounded size: when `history` is full it replaces `history.old`. */
#pragma once

#include "daemon/server/lease.h"

struct history {
    int fd;
    size_t size;
    struct strbuf pending;
};

void history_init(struct history *history);
void history_add(struct server *server, const struct lease *lease);
/* Writes what was added. It comes last in a turn of the loop, so that no grant waits for the disk.
 */
void history_flush(struct server *server);
/* Damaged entries are passed over. */
Cldev__HistoryPage *history_read(struct server *server, struct arena *arena, uint64_t position);
Cldev__HistoryPage *history_read_latest(struct server *server, struct arena *arena);
void history_clear(struct history *history);
