/*
 * The scheduler: who gets which devices, and when. It is pure: the caller gives it the time, tells
 * it of requests, and collects grants with scheduler_next().
 *
 * Invariants: a slot has one exclusive hold, or shares within its capacity, or nothing. A request
 * gets all its devices or none. A request with requests inside it is not removed.
 */
#pragma once

#include "daemon/core/pool.h"

enum {
    PASSED_OVER_MAX = 64
};

struct policy {
    uint64_t max_devices_per_user; /* 0 for no limit */
    uint64_t max_shares;
    int64_t max_holdback;
};

struct account {
    uint32_t uid;
    char *name;
    size_t devices;  /* of the machine, whole or shared */
    uint64_t served; /* the number of its last grant */
    /* In this round of the machine's pool, a waiter holds back its room under the device limit. */
    uint64_t claim_round;
    const struct request *claimant;
};

/* A process that makes requests. */
struct applicant {
    int32_t pid;
    size_t held;
    TAILQ_HEAD(, request) waiters;
    bool hungry; /* it both holds and waits */
    LIST_ENTRY(applicant) hungry_link;
};

struct request {
    /* Set by the caller. */
    uint64_t id; /* rises with arrival */
    struct account *account;
    struct applicant *applicant;
    const void *handle; /* the client's connection, if it has one */
    int priority;
    char *label;
    struct request *parent;

    /* While it waits. */
    struct lane *lane;
    TAILQ_ENTRY(request) applicant_link;
    unsigned passed_over;
    struct {
        int64_t idled;      /* how long it has kept devices idle */
        int64_t since;      /* NEVER while it keeps none */
        unsigned lapses;    /* each doubles its length */
        uint64_t lapsed_at; /* the number of the next grant at the time; 0 while in force */
    } holdback;

    /* Once granted. */
    struct hold *holds;
    size_t hold_count;
    uint64_t share;
    uint64_t grant_number;
    int64_t granted;
    struct pool *inner; /* made when first needed */
};

/* The waiters of one user, at one priority, with one demand. Only the first can be next. */
struct lane {
    struct demand *demand;
    struct account *account;
    int priority;
    VECTOR(struct request *) queue; /* by id, from `first` on */
    size_t first;
    size_t index; /* in its pool's lanes */
    LIST_ENTRY(lane) demand_link;
};

struct scheduler {
    struct inventory *inventory;
    struct policy policy;
    struct pool machine;
    LIST_HEAD(, pool) dirty;
    LIST_HEAD(, applicant) hungry;
    uint64_t grants;
    /* From the last look at the machine's queue: the errands that put a grant off. */
    unsigned errands;
    int64_t next_lapse; /* when to call scheduler_touch(), or NEVER */
    VECTOR(const struct choice *) picked;
    VECTOR(struct lane *) ranked;
};

void scheduler_init(struct scheduler *scheduler, struct inventory *inventory, struct policy policy);
void scheduler_clear(struct scheduler *scheduler);
/* Call it after any change to the inventory, a device's state or the policy. */
void scheduler_touch(struct scheduler *scheduler);
/* An errand is done. */
void scheduler_wake(struct scheduler *scheduler);
/* A device's use without a lease has ended, which counts as the end of a lease that blocked. */
void scheduler_unblock(struct scheduler *scheduler, const struct device *device);

void applicant_init(struct applicant *applicant, int32_t pid);
/* The pool of the requests inside `parent`, which is held; for NULL, the machine. */
struct pool *scheduler_pool(struct scheduler *scheduler, struct request *parent);

/* Queues a request, or gives a waiting one a new demand without changing its place. */
void scheduler_submit(struct scheduler *scheduler, struct request *request, struct demand *demand);
/* Makes a request hold `choices` whatever the rules, since a record says that it does. */
void scheduler_restore(struct scheduler *scheduler, struct request *request,
                       const struct choice *choices, size_t count, uint64_t share);
void scheduler_remove(struct scheduler *scheduler, struct request *request);
/* Makes the next grant that is due and returns its request, or NULL. */
struct request *scheduler_next(struct scheduler *scheduler, int64_t now);

static inline bool request_is_held(const struct request *request)
{
    return request->holds;
}

/* How many requests are inside it. */
static inline size_t request_inner_count(const struct request *request)
{
    return request->inner ? request->inner->requests : 0;
}

/* The share that its holder may use: its own, or that of the lease around it. 0 for the whole. */
uint64_t request_share(const struct request *request);
/* Whether the demand could use any of the holder's devices. Both are of one pool. */
bool demand_meets(const struct demand *demand, const struct request *holder);
