#include "daemon/core/queue.h"

#include <string.h>

/* The index in the queue of the first waiter whose id is `id` or higher. */
static size_t lane_seek(const struct lane *lane, uint64_t id)
{
    size_t low = lane->first;
    for (size_t high = lane->queue.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (lane->queue.at[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct lane *lane_get(struct demand *demand, struct account *account, int priority)
{
    struct lane *lane;
    LIST_FOREACH (lane, &demand->lanes, demand_link)
        if (lane->account == account && lane->priority == priority)
            return lane;
    lane = xcalloc(1, sizeof(*lane));
    lane->demand = demand_ref(demand);
    lane->account = account;
    lane->priority = priority;
    lane->index = demand->pool->lanes.count;
    VECTOR_PUSH(demand->pool->lanes, lane);
    LIST_INSERT_HEAD(&demand->lanes, lane, demand_link);
    return lane;
}

void queue_add(struct request *request, struct demand *demand)
{
    struct lane *lane = lane_get(demand, request->account, request->priority);
    size_t at = lane_seek(lane, request->id);
    VECTOR_PUSH(lane->queue, request);
    memmove(&lane->queue.at[at + 1], &lane->queue.at[at],
            (lane->queue.count - 1 - at) * sizeof(struct request *));
    lane->queue.at[at] = request;
    request->lane = lane;
}

void queue_remove(struct request *request)
{
    struct lane *lane = TAKE(request->lane);
    struct request **queue = lane->queue.at;
    size_t at = lane_seek(lane, request->id);
    if (at == lane->first)
        lane->first++;
    else
        memmove(&queue[at], &queue[at + 1], (--lane->queue.count - at) * sizeof(struct request *));

    size_t left = lane->queue.count - lane->first;
    if (left && lane->first > left) {
        memmove(queue, &queue[lane->first], left * sizeof(struct request *));
        lane->queue.count = left;
        lane->first = 0;
    } else if (!left) {
        struct pool *pool = lane->demand->pool;
        pool->lanes.at[lane->index] = pool->lanes.at[--pool->lanes.count];
        pool->lanes.at[lane->index]->index = lane->index;
        LIST_REMOVE(lane, demand_link);
        demand_unref(lane->demand);
        free(queue);
        free(lane);
    }
}

static int account_compare(const struct account *a, const struct account *b)
{
    return a->devices != b->devices ? ORDER(a->devices, b->devices) : ORDER(a->served, b->served);
}

int request_compare(const struct request *a, const struct request *b)
{
    bool a_overdue = a->passed_over >= PASSED_OVER_MAX,
         b_overdue = b->passed_over >= PASSED_OVER_MAX;
    int order = ORDER(b->priority, a->priority);
    if (order == 0)
        order = ORDER(b_overdue, a_overdue);
    if (order == 0 && !a_overdue)
        order = account_compare(a->account, b->account);
    return order ? order : ORDER(a->id, b->id);
}

size_t request_place(const struct request *request)
{
    const struct lane *own = request->lane;
    const struct pool *pool = own->demand->pool;
    size_t own_ahead = 0, place = 1;
    for (int others = 0; others < 2; others++)
        for (size_t i = 0; i < pool->lanes.count; i++) {
            const struct lane *lane = pool->lanes.at[i];
            bool is_own = lane->account == own->account && lane->priority == own->priority;
            if (is_own == others || lane->priority < own->priority ||
                (lane->demand != own->demand && !demands_overlap(lane->demand, own->demand)))
                continue;
            size_t length = lane->queue.count - lane->first;
            if (is_own)
                own_ahead += lane_seek(lane, request->id) - lane->first;
            else if (lane->priority > own->priority)
                place += length;
            else
                place += LESSER(length,
                                own_ahead + (request_compare(lane_head(lane), lane_head(own)) < 0));
        }
    return place + own_ahead;
}
