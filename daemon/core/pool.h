/*
 * A pool is a set of devices that requests compete for: the machine, or the devices of one lease.
 * A demand is a requirement matched against a pool. Demands of equal content are one object, so
 * that the scheduler's work follows the number of different needs and not the number of waiters.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/core/inventory.h"

/* One device of one lease. */
struct hold {
    struct request *request;
    struct device *device;
    uint32_t slot;
    struct view *view;
    uint64_t charge; /* a share's bytes, with the allowance */
    LIST_ENTRY(hold) link;
};

struct slot {
    struct device *device;
    struct view *view; /* in a lease's pool the only view; in the machine's, NULL */
    bool in_share;     /* the view's memory is a share, whose allowance is paid already */
    LIST_HEAD(, hold) holds;
    bool exclusive;
    unsigned shares;
    uint64_t shared;          /* bytes, with the allowances */
    uint64_t claim_round;     /* held back, if this is the pool's round */
    struct request *claimant; /* for whom; good only in that round */
};

struct pool {
    struct request *owner;       /* NULL for the machine */
    VECTOR(struct slot *) slots; /* in the machine's pool, by device index */
    void *demands;               /* a search tree */
    VECTOR(struct lane *) lanes; /* the waiters */
    size_t requests;             /* waiting and held */
    size_t shared_slots;
    uint64_t round;
    bool dirty;
    LIST_ENTRY(pool) dirty_link;
};

struct choice {
    struct view *view;
    uint32_t slot;
    bool usable; /* false while the view is unhealthy, or lacks a measurement that is asked for */
    bool ends_group;
};

struct demand {
    unsigned references;
    struct pool *pool;
    uint64_t count; /* or COUNT_ALL */
    uint64_t share;
    /* Groups of choices, best first. A lease's devices all come from one group. */
    VECTOR(struct choice) choices;
    bool has_unusable;
    uint64_t *slot_bits;
    size_t slot_words;
    LIST_HEAD(, lane) lanes;
};

struct slot *pool_add_slot(struct pool *pool, struct device *device);
void pool_clear(struct pool *pool);

/* What a context costs a device besides its buffers; each share is charged with it. */
uint64_t slot_allowance(const struct slot *slot);
/* The bytes that shares, with their allowances, may take. */
uint64_t slot_capacity(const struct slot *slot, const struct view *view);

/* Takes over `draft`, whose pool, count, share and choices are set. Returns a reference. */
struct demand *demand_intern(struct demand *draft);
struct demand *demand_ref(struct demand *demand);
void demand_unref(struct demand *demand);
bool demand_covers(const struct demand *demand, uint32_t slot);
bool demands_overlap(const struct demand *a, const struct demand *b);
/* The index after the group that starts at `start`. */
size_t demand_group_end(const struct demand *demand, size_t start);
