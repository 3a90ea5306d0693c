/*
 * A lifeline is a named FIFO, N.fifo, whose read end the daemon keeps and whose other end the
 * holders keep. Its lease's record is N.lease. Once nobody has it open, the pair is used again.
 *
 * Invariant: whoever has N.fifo open is accounted for by N.lease. So an open FIFO without a sound
 * record may stand for any device, and nothing is granted until it closes.
 */
#pragma once

#include <sys/queue.h>

#include "common/strbuf.h"

struct server;

struct lifeline {
    struct server *server;
    struct lease *lease; /* NULL once that has ended */
    struct user *user;   /* who is charged for it */
    uint32_t number;
    struct event *event;
    int record; /* kept open for the few that are used again and again */
    uint64_t device, inode;
    uint64_t former_inode; /* of the removed FIFO that this one stands in for, while that is open */
    uint64_t cancelled;    /* the id of its waiter, if someone else ended that */
    bool open;             /* someone holds it */
    bool farewell;         /* a holder has written a release into it */
    bool unknown;          /* its record is damaged */
    bool unlinked;         /* its FIFO is not in the folder, so it is not used again */
    bool spare;
    LIST_ENTRY(lifeline) link;
};

struct lifelines {
    LIST_HEAD(, lifeline) used, spare;
    size_t spare_count, open_records, unknown;
    uint32_t next_number;
    uint64_t signature;
    size_t ghosts; /* open lifelines whose FIFOs were removed, or are a personal daemon's */
    struct event *ghost_timer;
};

int lifeline_new(struct server *server, struct lifeline **lifeline);
/* Reopens one that an earlier daemon made. If its FIFO is gone, it gets a new one. */
int lifeline_adopt(struct server *server, uint32_t number, struct lifeline **lifeline);
void lifeline_assign(struct lifeline *lifeline, struct user *user);
/* A new descriptor for a holder. */
int lifeline_open(struct lifeline *lifeline);
/* Replaces the record. If the daemon is killed meanwhile, the old or the new one is whole. */
int lifeline_record(struct lifeline *lifeline, const struct strbuf *sealed);
/* Its lease has ended. The lifeline goes when the last holder has closed it. */
void lifeline_retire(struct lifeline *lifeline);
/* Keeps it, and blocks grants, until it closes. */
void lifeline_distrust(struct lifeline *lifeline);

/* Whether the waiter with this id was cancelled, and still has its lifeline. */
bool lifelines_have_cancelled(const struct server *server, uint64_t id);
/* The folder is new: the FIFOs are gone from it. */
void lifelines_forget_files(struct server *server);
void lifelines_clear(struct server *server);

#define LIFELINES_BLOCK_REASON                                                                     \
    "the record of a running lease is damaged, gone or another daemon's, so nothing is granted "   \
    "until it ends"

static inline bool lifelines_block(const struct lifelines *lifelines)
{
    return lifelines->unknown || lifelines->ghosts;
}
