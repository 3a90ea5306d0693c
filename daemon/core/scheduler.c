#include "daemon/core/scheduler.h"

#include <assert.h>

#include "daemon/core/placement.h"
#include "daemon/core/queue.h"

void scheduler_init(struct scheduler *scheduler, struct inventory *inventory, struct policy policy)
{
    *scheduler = (struct scheduler){.inventory = inventory, .policy = policy, .next_lapse = NEVER};
    scheduler_touch(scheduler);
}

void scheduler_clear(struct scheduler *scheduler)
{
    assert(scheduler->machine.requests == 0);
    pool_clear(&scheduler->machine);
    free(scheduler->picked.at);
    free(scheduler->ranked.at);
}

static void pool_mark(struct scheduler *scheduler, struct pool *pool, bool dirty)
{
    if (dirty && !pool->dirty)
        LIST_INSERT_HEAD(&scheduler->dirty, pool, dirty_link);
    if (!dirty && pool->dirty)
        LIST_REMOVE(pool, dirty_link);
    pool->dirty = dirty;
}

static void pool_touch(struct scheduler *scheduler, struct pool *pool)
{
    pool_mark(scheduler, pool, true);
    for (size_t i = 0; i < pool->slots.count; i++) {
        const struct hold *hold;
        LIST_FOREACH (hold, &pool->slots.at[i]->holds, link)
            if (hold == hold->request->holds && request_inner_count(hold->request))
                pool_touch(scheduler, hold->request->inner);
    }
}

void scheduler_touch(struct scheduler *scheduler)
{
    struct pool *machine = &scheduler->machine;
    while (machine->slots.count < scheduler->inventory->devices.count)
        pool_add_slot(machine, scheduler->inventory->devices.at[machine->slots.count]);
    scheduler->next_lapse = NEVER;
    pool_touch(scheduler, machine);
}

void scheduler_wake(struct scheduler *scheduler)
{
    pool_mark(scheduler, &scheduler->machine, true);
}

void applicant_init(struct applicant *applicant, int32_t pid)
{
    *applicant = (struct applicant){.pid = pid};
    TAILQ_INIT(&applicant->waiters);
}

static void applicant_update(struct scheduler *scheduler, struct applicant *applicant)
{
    bool hungry = applicant->held && !TAILQ_EMPTY(&applicant->waiters);
    if (hungry && !applicant->hungry)
        LIST_INSERT_HEAD(&scheduler->hungry, applicant, hungry_link);
    if (!hungry && applicant->hungry)
        LIST_REMOVE(applicant, hungry_link);
    applicant->hungry = hungry;
}

uint64_t request_share(const struct request *request)
{
    while (!request->share && request->parent)
        request = request->parent;
    return request->share;
}

struct pool *scheduler_pool(struct scheduler *scheduler, struct request *parent)
{
    if (!parent)
        return &scheduler->machine;
    if (parent->inner)
        return parent->inner;

    parent->inner = xcalloc(1, sizeof(struct pool));
    parent->inner->owner = parent;
    uint64_t share = request_share(parent);
    for (size_t i = 0; i < parent->hold_count; i++) {
        struct slot *slot = pool_add_slot(parent->inner, parent->holds[i].device);
        slot->view = must(view_new(parent->holds[i].view));
        slot->in_share = share;
        if (share)
            view_set_number(slot->view, PROP_MEMORY, share);
        /* Nothing is measured while it is leased, so a request inside must not wait for that. */
        view_set_number(slot->view, PROP_MEASURED, view_number(slot->view, PROP_MEASURED));
    }
    return parent->inner;
}

void scheduler_submit(struct scheduler *scheduler, struct request *request, struct demand *demand)
{
    if (request->lane) {
        queue_remove(request);
    } else {
        demand->pool->requests++;
        request->holdback.since = NEVER;
        TAILQ_INSERT_TAIL(&request->applicant->waiters, request, applicant_link);
        applicant_update(scheduler, request->applicant);
    }
    queue_add(request, demand);
    pool_mark(scheduler, demand->pool, true);
}

static void waiter_leave(struct scheduler *scheduler, struct request *request)
{
    queue_remove(request);
    TAILQ_REMOVE(&request->applicant->waiters, request, applicant_link);
    applicant_update(scheduler, request->applicant);
}

static void hold_take(struct pool *pool, struct request *request, const struct choice *choice)
{
    struct slot *slot = pool->slots.at[choice->slot];
    struct hold *hold = &request->holds[request->hold_count++];
    *hold = (struct hold){request, slot->device, choice->slot, view_ref(choice->view), 0, {0}};
    if (!pool->owner) {
        request->account->devices += !slot_is_held_by(slot, request->account);
        slot->device->leases++;
        slot->device->blind_leases += !view_has(hold->view, PROP_PCI);
    }
    LIST_INSERT_HEAD(&slot->holds, hold, link);
    if (request->share) {
        pool->shared_slots += slot->shares++ == 0;
        hold->charge = request->share + slot_allowance(slot);
        slot->shared += hold->charge;
    } else {
        slot->exclusive = true;
    }
}

static void hold_drop(struct pool *pool, struct hold *hold)
{
    struct slot *slot = pool->slots.at[hold->slot];
    LIST_REMOVE(hold, link);
    if (!pool->owner) {
        hold->request->account->devices -= !slot_is_held_by(slot, hold->request->account);
        slot->device->leases--;
        slot->device->blind_leases -= !view_has(hold->view, PROP_PCI);
    }
    if (hold->request->share)
        pool->shared_slots -= --slot->shares == 0;
    slot->shared -= hold->charge;
    /* Not simply false: records can put two exclusive holds on a slot, and both then count. */
    slot->exclusive = false;
    const struct hold *other;
    LIST_FOREACH (other, &slot->holds, link)
        slot->exclusive |= !other->request->share;
    view_unref(hold->view);
}

static void request_begin(struct scheduler *scheduler, struct request *request, size_t count,
                          uint64_t share)
{
    request->holds = xcalloc(count, sizeof(struct hold));
    request->share = share;
    request->grant_number = ++scheduler->grants;
    if (!request->parent)
        request->account->served = request->grant_number;
    request->applicant->held++;
    applicant_update(scheduler, request->applicant);
}

void scheduler_restore(struct scheduler *scheduler, struct request *request,
                       const struct choice *choices, size_t count, uint64_t share)
{
    struct pool *pool = scheduler_pool(scheduler, request->parent);
    pool->requests++;
    request_begin(scheduler, request, count, share);
    for (size_t i = 0; i < count; i++)
        hold_take(pool, request, &choices[i]);
}

bool demand_meets(const struct demand *demand, const struct request *holder)
{
    for (size_t i = 0; i < holder->hold_count; i++)
        if (demand_covers(demand, holder->holds[i].slot))
            return true;
    return false;
}

static void holdback_renew(struct request *waiter)
{
    waiter->holdback.lapsed_at = 0;
    waiter->holdback.idled = 0;
}

void scheduler_unblock(struct scheduler *scheduler, const struct device *device)
{
    struct pool *machine = &scheduler->machine;
    for (size_t i = 0; i < machine->lanes.count; i++)
        if (lane_head(machine->lanes.at[i])->holdback.lapsed_at &&
            demand_covers(machine->lanes.at[i]->demand, device->index))
            holdback_renew(lane_head(machine->lanes.at[i]));
    pool_mark(scheduler, machine, true);
}

void scheduler_remove(struct scheduler *scheduler, struct request *request)
{
    assert(request_inner_count(request) == 0);
    if (!request->lane && !request_is_held(request))
        return;
    struct pool *pool = scheduler_pool(scheduler, request->parent);
    pool->requests--;
    pool->round++; /* the claims may point to it */
    pool_mark(scheduler, pool, true);
    if (request->lane) {
        waiter_leave(scheduler, request);
        return;
    }

    for (size_t i = 0; i < pool->lanes.count; i++) {
        struct request *head = lane_head(pool->lanes.at[i]);
        if (request->grant_number < head->holdback.lapsed_at &&
            demand_meets(pool->lanes.at[i]->demand, request))
            holdback_renew(head);
    }
    if (request->inner) {
        pool_mark(scheduler, request->inner, false);
        pool_clear(request->inner);
        free(TAKE(request->inner));
    }
    for (size_t i = 0; i < request->hold_count; i++)
        hold_drop(pool, &request->holds[i]);
    free(TAKE(request->holds));
    request->hold_count = 0;
    request->applicant->held--;
    applicant_update(scheduler, request->applicant);
}

static int by_device(const void *a, const void *b, void *context)
{
    const struct pool *pool = context;
    return device_compare(pool->slots.at[(*(const struct choice *const *)a)->slot]->device,
                          pool->slots.at[(*(const struct choice *const *)b)->slot]->device);
}

/* Gives the request scheduler->picked, in the order of their ids. */
static struct request *request_grant(struct scheduler *scheduler, struct request *request,
                                     int64_t now)
{
    struct demand *demand = request->lane->demand;
    struct pool *pool = demand->pool;
    request_begin(scheduler, request, scheduler->picked.count, demand->share);
    request->granted = now;
    qsort_r(scheduler->picked.at, scheduler->picked.count, sizeof(struct choice *), by_device,
            pool);
    for (size_t i = 0; i < scheduler->picked.count; i++)
        hold_take(pool, request, scheduler->picked.at[i]);
    waiter_leave(scheduler, request);
    pool->round++;

    for (size_t i = 0; i < pool->lanes.count; i++) {
        struct request *head = lane_head(pool->lanes.at[i]);
        if (head->id < request->id && head->passed_over < PASSED_OVER_MAX)
            head->passed_over += demand_meets(pool->lanes.at[i]->demand, request);
    }
    return request;
}

/* Whether the picked devices need an errand first. If so they are kept for the request. */
static bool picked_need_errands(struct scheduler *scheduler, struct request *request)
{
    struct pool *pool = request->lane->demand->pool;
    unsigned errands = 0;
    for (size_t i = 0; i < scheduler->picked.count; i++) {
        const struct device *device = pool->slots.at[scheduler->picked.at[i]->slot]->device;
        if (!device->leases)
            errands |= device->errands;
    }
    for (size_t i = 0; errands && i < scheduler->picked.count; i++) {
        struct slot *slot = pool->slots.at[scheduler->picked.at[i]->slot];
        slot->claim_round = pool->round;
        slot->claimant = request;
    }
    scheduler->errands |= errands;
    return errands;
}

static void holdback_pause(struct request *waiter, int64_t now)
{
    if (waiter->holdback.since != NEVER)
        waiter->holdback.idled += now - waiter->holdback.since;
    waiter->holdback.since = NEVER;
}

/* Lets a blocked waiter hold devices back, unless it has idled them for too long. */
static bool holdback_apply(struct scheduler *scheduler, struct request *waiter, int64_t now)
{
    if (waiter->holdback.lapsed_at)
        return false;
    int64_t length = scheduler->policy.max_holdback << LESSER(waiter->holdback.lapses, 16);
    if (waiter->holdback.idled >= length) {
        waiter->holdback.lapsed_at = scheduler->grants + 1;
        waiter->holdback.lapses++;
        return false;
    }
    if (!placement_claim(scheduler, waiter))
        return false;
    waiter->holdback.since = now;
    scheduler->next_lapse = LESSER(scheduler->next_lapse, now + length - waiter->holdback.idled);
    return true;
}

static int by_turn(const void *a, const void *b)
{
    return request_compare(lane_head(*(struct lane *const *)a),
                           lane_head(*(struct lane *const *)b));
}

/* A waiter whose process holds a lease may pass hold-backs even from the middle of its lane. */
static struct request *hungry_find(struct scheduler *scheduler, const struct pool *pool)
{
    struct request *best = NULL, *waiter;
    const struct applicant *applicant;
    LIST_FOREACH (applicant, &scheduler->hungry, hungry_link) {
        const struct lane *tried = NULL;
        TAILQ_FOREACH (waiter, &applicant->waiters, applicant_link) {
            if (waiter->lane != tried && waiter->lane->demand->pool == pool &&
                (!best || request_compare(waiter, best) < 0) &&
                placement_find(scheduler, waiter, waiter->lane->demand))
                best = waiter;
            tried = waiter->lane;
        }
    }
    return best && placement_find(scheduler, best, best->lane->demand) ? best : NULL;
}

/* The first of a lane may be waiting for a device's outsider, which is further back in that lane.
 */
static struct request *outsider_find(struct scheduler *scheduler, const struct pool *pool)
{
    for (size_t l = 0; l < pool->lanes.count; l++) {
        const struct lane *lane = pool->lanes.at[l];
        for (size_t c = 0; c < lane->demand->choices.count; c++) {
            int32_t pid = pool->slots.at[lane->demand->choices.at[c].slot]->device->outside_pid;
            for (size_t i = lane->first + 1; pid && i < lane->queue.count; i++)
                if (lane->queue.at[i]->applicant->pid == pid &&
                    placement_find(scheduler, lane->queue.at[i], lane->demand))
                    return lane->queue.at[i];
        }
    }
    return NULL;
}

static struct request *pool_next(struct scheduler *scheduler, struct pool *pool, int64_t now)
{
    pool->round++;
    if (!pool->owner)
        scheduler->errands = 0;
    scheduler->ranked.count = 0;
    for (size_t i = 0; i < pool->lanes.count; i++) {
        holdback_pause(lane_head(pool->lanes.at[i]), now);
        if (request_has_opening(lane_head(pool->lanes.at[i])))
            VECTOR_PUSH(scheduler->ranked, pool->lanes.at[i]);
    }
    VECTOR_SORT(scheduler->ranked, by_turn);

    bool held_back = false;
    for (size_t i = 0; i < scheduler->ranked.count; i++) {
        struct request *head = lane_head(scheduler->ranked.at[i]);
        if (!placement_find(scheduler, head, head->lane->demand))
            held_back |= holdback_apply(scheduler, head, now);
        else if (!picked_need_errands(scheduler, head))
            return request_grant(scheduler, head, now);
    }
    struct request *hungry = held_back ? hungry_find(scheduler, pool) : NULL;
    if (!hungry && !pool->owner && scheduler->inventory->sole_outsiders)
        hungry = outsider_find(scheduler, pool);
    return hungry && !picked_need_errands(scheduler, hungry) ? request_grant(scheduler, hungry, now)
                                                             : NULL;
}

struct request *scheduler_next(struct scheduler *scheduler, int64_t now)
{
    for (struct pool *pool; (pool = LIST_FIRST(&scheduler->dirty));) {
        struct request *granted = pool_next(scheduler, pool, now);
        if (granted)
            return granted;
        pool_mark(scheduler, pool, false);
    }
    return NULL;
}
