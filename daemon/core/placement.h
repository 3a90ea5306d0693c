/* Chooses devices for one request, given what is held and held back. It commits nothing. */
#pragma once

#include "daemon/core/scheduler.h"

/* Whether the device can be counted on: not lost, drained or unhealthy. It may be busy. */
bool choice_in_service(const struct pool *pool, const struct choice *choice);
/* Whether only a measurement that is still to come keeps it from that. */
bool choice_awaits_figure(const struct pool *pool, const struct choice *choice);
/* Whether one more lease of `share` bytes (0: the whole device) fits beside what the slot holds. */
bool slot_has_room(const struct policy *policy, const struct slot *slot, const struct view *view,
                   uint64_t share);
bool slot_is_held_by(const struct slot *slot, const struct account *account);

static inline bool slot_is_claimed(const struct pool *pool, const struct slot *slot)
{
    return pool->round && slot->claim_round == pool->round;
}

/* How many devices the demand takes, going by what is in service. */
size_t demand_size(const struct demand *demand);
/* Whether any of a waiter's devices is in service and without an exclusive holder. */
bool request_has_opening(const struct request *request);
/* Whether the user must give a device back before the request can have all of its own. */
bool request_is_capped(const struct scheduler *scheduler, const struct request *request,
                       const struct demand *demand);

/* The user's earlier request that needs whatever room the device limit leaves, or NULL. */
const struct request *request_yields_to(const struct scheduler *scheduler,
                                        const struct request *request);

/* Fills scheduler->picked and returns true if the request could be granted now. */
bool placement_find(struct scheduler *scheduler, const struct request *request,
                    const struct demand *demand);
/* Holds back, for this round, the devices that bring a blocked request nearest to its grant. */
bool placement_claim(struct scheduler *scheduler, struct request *request);
/* Whether the request cannot be granted until its own handle releases something. */
bool placement_deadlocks(const struct scheduler *scheduler, const struct request *request,
                         const struct demand *demand);
