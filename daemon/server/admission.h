/* Turns what a client wants into a demand, or into a refusal that says why. */
#pragma once

#include "daemon/core/match.h"
#include "daemon/server/lease.h"

enum {
    LABEL_MAX = 256,  /* bytes */
    MASKS_MAX = 8192, /* bytes, over all masks */
    NESTING_MAX = 16,
};

/* The demands of the latest requirements, since most requests repeat an earlier one. */
struct admission {
    struct {
        struct strbuf key;
        struct demand *demand;
    } cache[64];
};

/* A Want, checked, with its sender. It points into both. */
struct inquirer {
    const Cldev__Want *want;
    struct asker asker;
    struct lease *parent;
    struct request request; /* as a new one would be */
};

int inquirer_init(struct inquirer *inquirer, struct peer *peer, const Cldev__Want *want,
                  struct strbuf *why);
/* Gives a reference to its demand; or returns an error, with the words for why nothing matches. */
int inquirer_match(struct server *server, struct inquirer *inquirer, struct demand **demand,
                   struct strbuf *why);
struct masks want_masks(const Cldev__Want *want);

/* Makes a lease, which server_settle() answers. */
int admission_acquire(struct peer *peer, uint32_t serial, const Cldev__Acquire *acquire,
                      struct strbuf *why);
/* Returns -EDQUOT if the configuration allows no lease that long. */
int admission_check_time(const struct server *server, uint64_t time_limit, struct strbuf *why);
/* Matches every waiter again, and ends those that can no longer be satisfied. */
void admission_rematch(struct server *server);
void admission_clear(struct admission *admission);
