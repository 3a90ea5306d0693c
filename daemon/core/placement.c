#include "daemon/core/placement.h"

#include "daemon/core/requirement.h"

bool choice_in_service(const struct pool *pool, const struct choice *choice)
{
    /* A drain lets running leases finish, with the work inside them. */
    const struct device *device = pool->slots.at[choice->slot]->device;
    return choice->usable && !device->lost && (pool->owner || !device->drained);
}

bool choice_awaits_figure(const struct pool *pool, const struct choice *choice)
{
    struct choice measured = {choice->view, choice->slot, .usable = true};
    return !choice->usable && !view_has(choice->view, PROP_FAULT) &&
           choice_in_service(pool, &measured);
}

bool slot_has_room(const struct policy *policy, const struct slot *slot, const struct view *view,
                   uint64_t share)
{
    if (slot->exclusive || share == 0)
        return LIST_EMPTY(&slot->holds);
    return slot->shares < policy->max_shares &&
           slot->shared + share + slot_allowance(slot) <= slot_capacity(slot, view);
}

bool slot_is_held_by(const struct slot *slot, const struct account *account)
{
    const struct hold *hold;
    LIST_FOREACH (hold, &slot->holds, link)
        if (hold->request->account == account)
            return true;
    return false;
}

static size_t group_in_service(const struct demand *demand, size_t start, size_t end)
{
    size_t count = 0;
    for (size_t i = start; i < end; i++)
        count += choice_in_service(demand->pool, &demand->choices.at[i]);
    return count;
}

size_t demand_size(const struct demand *demand)
{
    if (demand->count != COUNT_ALL)
        return demand->count;
    size_t most = 1;
    for (size_t start = 0, end; start < demand->choices.count; start = end) {
        end = demand_group_end(demand, start);
        size_t count = group_in_service(demand, start, end);
        for (size_t i = start; demand->has_unusable && i < end; i++)
            count += choice_awaits_figure(demand->pool, &demand->choices.at[i]);
        most = GREATER(most, count);
    }
    return most;
}

static bool choice_is_open(const struct pool *pool, const struct choice *choice,
                           const struct request *request)
{
    const struct slot *slot = pool->slots.at[choice->slot];
    if (slot->exclusive || !choice_in_service(pool, choice))
        return false;
    const struct device *device = slot->device;
    if (device->kept && !pool->owner && !request->applicant->held)
        return false;
    return pool->owner || !device->outside ||
           (device->outside_pid && device->outside_pid == request->applicant->pid);
}

bool request_has_opening(const struct request *request)
{
    const struct demand *demand = request->lane->demand;
    for (size_t i = 0; i < demand->choices.count; i++)
        if (choice_is_open(demand->pool, &demand->choices.at[i], request))
            return true;
    return false;
}

/* How many more devices the user may take. */
static size_t account_headroom(const struct scheduler *scheduler, const struct request *request)
{
    uint64_t limit = scheduler->policy.max_devices_per_user;
    if (!limit || request->parent)
        return SIZE_MAX;
    return limit - LESSER(limit, request->account->devices);
}

bool request_is_capped(const struct scheduler *scheduler, const struct request *request,
                       const struct demand *demand)
{
    return account_headroom(scheduler, request) < demand_size(demand);
}

const struct request *request_yields_to(const struct scheduler *scheduler,
                                        const struct request *request)
{
    const struct account *account = request->account;
    bool yields = !request->parent && !request->applicant->held &&
                  account->claim_round == scheduler->machine.round;
    return yields && account->claimant != request ? account->claimant : NULL;
}

static enum kind choice_kind(const struct pool *pool, const struct choice *choice)
{
    return pool->slots.at[choice->slot]->device->kind;
}

struct search {
    struct scheduler *scheduler;
    const struct request *request;
    const struct demand *demand;
    size_t wanted, headroom;
};

/* Picks among the choices of one kind: those that are shared already, or those that are free. */
static size_t run_pick(struct search *search, size_t start, size_t end, bool shared)
{
    const struct demand *demand = search->demand;
    const struct pool *pool = demand->pool;
    struct scheduler *scheduler = search->scheduler;
    enum kind kind = choice_kind(pool, &demand->choices.at[start]);
    size_t i = start;
    for (; i < end && scheduler->picked.count < search->wanted; i++) {
        const struct choice *choice = &demand->choices.at[i];
        const struct slot *slot = pool->slots.at[choice->slot];
        if (slot->device->kind != kind)
            break;
        if (!choice_is_open(pool, choice, search->request) || shared != (slot->shares > 0) ||
            !slot_has_room(&scheduler->policy, slot, choice->view, demand->share))
            continue;
        /* A process that holds a lease passes hold-backs, or the two could wait for each other. */
        if (slot_is_claimed(pool, slot) && !search->request->applicant->held)
            continue;
        if (!slot_is_held_by(slot, search->request->account)) {
            if (search->headroom == 0)
                continue;
            search->headroom--;
        }
        VECTOR_PUSH(scheduler->picked, choice);
    }
    return i;
}

bool placement_find(struct scheduler *scheduler, const struct request *request,
                    const struct demand *demand)
{
    if (request_yields_to(scheduler, request))
        return false;
    struct search search = {scheduler, request, demand, demand_size(demand), 0};
    for (size_t start = 0, end; start < demand->choices.count; start = end) {
        end = demand_group_end(demand, start);
        scheduler->picked.count = 0;
        search.headroom = account_headroom(scheduler, request);
        for (size_t at = start; at < end && scheduler->picked.count < search.wanted;) {
            if (demand->share && demand->pool->shared_slots)
                run_pick(&search, at, end, true);
            at = run_pick(&search, at, end, false);
        }
        if (scheduler->picked.count == search.wanted)
            return true;
    }
    return false;
}

static bool choice_is_claimable(const struct pool *pool, const struct choice *choice,
                                const struct request *request)
{
    return choice_is_open(pool, choice, request) &&
           !slot_is_claimed(pool, pool->slots.at[choice->slot]);
}

/* The emptiest first. No share joins a claimed slot, so the choice stays the same as it drains. */
static int by_load(const void *left, const void *right, void *context)
{
    const struct choice *a = *(const struct choice *const *)left;
    const struct choice *b = *(const struct choice *const *)right;
    const struct pool *pool = context;
    int order = ORDER(pool->slots.at[a->slot]->shared, pool->slots.at[b->slot]->shared);
    return order ? order : ORDER(a, b);
}

bool placement_claim(struct scheduler *scheduler, struct request *request)
{
    const struct demand *demand = request->lane->demand;
    struct pool *pool = demand->pool;
    if (request_yields_to(scheduler, request))
        return false;
    /* It may keep no device from others, but its user's own later requests must not starve it. */
    if (request_is_capped(scheduler, request, demand)) {
        request->account->claim_round = pool->round;
        request->account->claimant = request;
        return true;
    }

    size_t wanted = demand_size(demand), most = 0, best_start = 0, best_end = 0;
    for (size_t start = 0, end; start < demand->choices.count; start = end) {
        end = demand_group_end(demand, start);
        size_t open = 0;
        for (size_t i = start; i < end; i++)
            open += choice_is_claimable(pool, &demand->choices.at[i], request);
        if (open > most && group_in_service(demand, start, end) >= wanted) {
            most = open;
            best_start = start;
            best_end = end;
        }
    }
    if (most == 0)
        return false;

    scheduler->picked.count = 0;
    for (size_t i = best_start; i < best_end; i++)
        if (choice_is_claimable(pool, &demand->choices.at[i], request))
            VECTOR_PUSH(scheduler->picked, &demand->choices.at[i]);
    if (most > wanted)
        qsort_r(scheduler->picked.at, most, sizeof(*scheduler->picked.at), by_load, pool);
    for (size_t i = 0; i < most && i < wanted; i++) {
        struct slot *slot = pool->slots.at[scheduler->picked.at[i]->slot];
        slot->claim_round = pool->round;
        slot->claimant = request;
    }
    return true;
}

/* The slot as it would be if everyone but `handle` left. It has a hold only if it would be busy. */
static struct slot slot_reduce(const struct slot *slot, const void *handle)
{
    struct slot reduced = {.device = slot->device, .in_share = slot->in_share};
    struct hold *hold;
    LIST_FOREACH (hold, &slot->holds, link) {
        if (hold->request->handle != handle)
            continue;
        LIST_FIRST(&reduced.holds) = hold;
        reduced.exclusive = slot->exclusive;
        reduced.shares++;
        reduced.shared += hold->charge;
    }
    return reduced;
}

bool placement_deadlocks(const struct scheduler *scheduler, const struct request *request,
                         const struct demand *demand)
{
    const struct pool *pool = demand->pool;
    if (!request->applicant->held)
        return false;

    size_t headroom = SIZE_MAX, wanted = demand_size(demand);
    if (scheduler->policy.max_devices_per_user && !pool->owner) {
        headroom = scheduler->policy.max_devices_per_user;
        for (size_t i = 0; i < pool->slots.count && headroom; i++)
            headroom -= slot_reduce(pool->slots.at[i], request->handle).shares > 0;
    }
    for (size_t start = 0, end; start < demand->choices.count; start = end) {
        end = demand_group_end(demand, start);
        size_t own = 0, others = 0;
        for (size_t i = start; i < end && own + LESSER(others, headroom) < wanted; i++) {
            const struct choice *choice = &demand->choices.at[i];
            struct slot reduced = slot_reduce(pool->slots.at[choice->slot], request->handle);
            if (slot_has_room(&scheduler->policy, &reduced, choice->view, demand->share))
                ++*(reduced.shares ? &own : &others);
        }
        if (own + LESSER(others, headroom) >= wanted)
            return false;
    }
    return true;
}
