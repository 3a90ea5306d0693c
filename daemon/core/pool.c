#include "daemon/core/pool.h"

#include <search.h>

/* A context on an H100 takes about 550 MB. Smaller cards have smaller ones. */
#define ALLOWANCE_MAX UINT64_C(600000000)

struct slot *pool_add_slot(struct pool *pool, struct device *device)
{
    struct slot *slot = xcalloc(1, sizeof(*slot));
    slot->device = device;
    VECTOR_PUSH(pool->slots, slot);
    return slot;
}

void pool_clear(struct pool *pool)
{
    for (size_t i = 0; i < pool->slots.count; i++) {
        view_unref(pool->slots.at[i]->view);
        free(pool->slots.at[i]);
    }
    free(pool->slots.at);
    free(pool->lanes.at);
}

uint64_t slot_allowance(const struct slot *slot)
{
    return LESSER(ALLOWANCE_MAX, view_number(slot->device->views.at[0], PROP_MEMORY) / 16);
}

uint64_t slot_capacity(const struct slot *slot, const struct view *view)
{
    return view_number(view, PROP_MEMORY) + (slot->in_share ? slot_allowance(slot) : 0);
}

static int demand_compare(const void *left, const void *right)
{
    const struct demand *a = left, *b = right;
    if (a == b)
        return 0;
    int order = ORDER(a->count, b->count);
    if (order == 0)
        order = ORDER(a->share, b->share);
    if (order == 0)
        order = ORDER(a->choices.count, b->choices.count);
    for (size_t i = 0; order == 0 && i < a->choices.count; i++) {
        const struct choice *x = &a->choices.at[i], *y = &b->choices.at[i];
        order = ORDER((uintptr_t)x->view, (uintptr_t)y->view);
        if (order == 0)
            order = ORDER(x->usable * 2 + x->ends_group, y->usable * 2 + y->ends_group);
    }
    return order;
}

struct demand *demand_intern(struct demand *draft)
{
    struct demand **known = must(tsearch(draft, &draft->pool->demands, demand_compare));
    if (*known != draft) {
        free(draft->choices.at);
        free(draft);
        return demand_ref(*known);
    }
    draft->slot_words = (draft->pool->slots.count + 63) / 64;
    draft->slot_bits = xcalloc(draft->slot_words, sizeof(uint64_t));
    for (size_t i = 0; i < draft->choices.count; i++) {
        const struct choice *choice = &draft->choices.at[i];
        view_ref(choice->view);
        draft->has_unusable |= !choice->usable;
        draft->slot_bits[choice->slot / 64] |= UINT64_C(1) << choice->slot % 64;
    }
    return demand_ref(draft);
}

struct demand *demand_ref(struct demand *demand)
{
    demand->references++;
    return demand;
}

void demand_unref(struct demand *demand)
{
    if (!demand || --demand->references)
        return;
    tdelete(demand, &demand->pool->demands, demand_compare);
    for (size_t i = 0; i < demand->choices.count; i++)
        view_unref(demand->choices.at[i].view);
    free(demand->choices.at);
    free(demand->slot_bits);
    free(demand);
}

bool demand_covers(const struct demand *demand, uint32_t slot)
{
    return slot / 64 < demand->slot_words && demand->slot_bits[slot / 64] >> slot % 64 & 1;
}

bool demands_overlap(const struct demand *a, const struct demand *b)
{
    for (size_t i = 0; i < a->slot_words && i < b->slot_words; i++)
        if (a->slot_bits[i] & b->slot_bits[i])
            return true;
    return false;
}

size_t demand_group_end(const struct demand *demand, size_t start)
{
    if (demand->count == 1)
        return demand->choices.count;
    while (!demand->choices.at[start].ends_group)
        start++;
    return start + 1;
}
