#include "daemon/core/confine.h"

#include <string.h>

#include "common/identity.h"
#include "daemon/core/merge.h"
#include "daemon/core/slurm.h"

static struct mask_card *cards_copy(const struct inventory *inventory, size_t vendor)
{
    size_t count = inventory->cards[vendor].count;
    return memcpy(xcalloc(count, sizeof(struct mask_card)), inventory->described[vendor],
                  count * sizeof(struct mask_card));
}

/* The vendors' masks are Slurm's work then, and under a device cgroup their numbers mislead. */
static struct visibility *job_visibility(const struct inventory *inventory,
                                         const struct masks *masks)
{
    struct visibility *visibility = xcalloc(inventory->devices.count, sizeof(*visibility));
    AUTO_FREE uint32_t *lines = slurm_lines(inventory);
    for (size_t i = 0; i < inventory->devices.count; i++) {
        bool hidden =
            inventory->devices.at[i]->kind <= KIND_INTEGRATED && !slurm_job_has(masks, lines[i]);
        visibility[i] = (struct visibility){hidden ? MASK_SLURM : MASK_COUNT, lines[i]};
    }
    return visibility;
}

struct visibility *masks_visibility(const struct inventory *inventory, const struct masks *masks)
{
    if (masks->values[MASK_SLURM])
        return job_visibility(inventory, masks);
    bool any = false;
    for (enum mask mask = 0; mask < MASK_COUNT; mask++)
        any |= masks->values[mask] != NULL;
    if (!any)
        return NULL;

    struct visibility *visibility = xcalloc(inventory->devices.count, sizeof(*visibility));
    for (size_t i = 0; i < inventory->devices.count; i++)
        visibility[i].hidden_by = MASK_COUNT;
    for (size_t v = 0; v < COUNT(mask_vendors); v++) {
        if (inventory->cards[v].count == 0)
            continue;
        AUTO_FREE struct mask_card *cards = cards_copy(inventory, v);
        masks_apply(masks, mask_vendors[v], cards, inventory->cards[v].count);
        for (size_t i = 0; i < inventory->cards[v].count; i++)
            visibility[inventory->cards[v].at[i]->index] =
                (struct visibility){cards[i].hidden_by, cards[i].place};
    }
    return visibility;
}

void masks_confine(const struct inventory *inventory, const struct masks *caller,
                   const struct hold *holds, size_t count, mask_setter *set, void *context)
{
    AUTO_FREE bool *leased = xcalloc(inventory->devices.count, sizeof(bool));
    for (size_t i = 0; i < count; i++)
        leased[holds[i].device->index] = true;
    AUTO_FREE struct visibility *cgroup =
        slurm_job_renumbers(caller) ? job_visibility(inventory, caller) : NULL;
    for (size_t v = 0; v < COUNT(mask_vendors); v++) {
        if (inventory->cards[v].count == 0)
            continue;
        AUTO_FREE struct mask_card *cards = cards_copy(inventory, v);
        size_t counted = 0;
        for (size_t i = 0; i < inventory->cards[v].count; i++) {
            uint32_t index = inventory->cards[v].at[i]->index;
            cards[i].leased = leased[index];
            if (!cgroup || cgroup[index].hidden_by == MASK_COUNT)
                cards[counted++] = cards[i];
        }
        masks_write(mask_vendors[v], cards, counted, set, context);
    }
}

/* Whether the view's driver is one that obeys a vendor mask. */
static bool view_obeys_masks(const struct view *view)
{
    for (size_t v = 0; v < COUNT(mask_vendors); v++)
        if (view_is(view, PROP_VENDOR, mask_vendors[v]))
            return view_kind(view) <= KIND_INTEGRATED && view_is_native(view);
    return false;
}

/* A view that a process lists, and where. */
struct seen {
    const struct view *view;
    size_t place;
    struct sighting *result; /* NULL unless it is one of the holds */
};

static int kin_compare(const struct seen *a, const struct seen *b)
{
    int order = view_compare_platform(a->view, b->view);
    return order ? order : view_compare_look(a->view, b->view);
}

static int by_listing(const void *left, const void *right)
{
    const struct seen *a = left, *b = right;
    int order = kin_compare(a, b);
    return order ? order : ORDER(a->place, b->place);
}

static void seen_count(struct seen *seen, size_t count)
{
    if (count)
        qsort(seen, count, sizeof(*seen), by_listing);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && kin_compare(&seen[start], &seen[end]) == 0)
            end++;
        for (size_t i = start; i < end; i++)
            if (seen[i].result)
                *seen[i].result = (struct sighting){(uint32_t)(i - start), (uint32_t)(end - start)};
    }
}

static struct sighting *holds_sight_plainly(const struct hold *holds, size_t count)
{
    struct sighting *sightings = xcalloc(count, sizeof(*sightings));
    for (size_t i = 0; i < count; i++)
        sightings[i] = (struct sighting){(uint32_t)view_number(holds[i].view, PROP_POSITION),
                                         (uint32_t)view_number(holds[i].view, PROP_ALIKE)};
    return sightings;
}

struct sighting *holds_sight(const struct inventory *inventory, const struct pool *pool,
                             const struct masks *masks, const struct hold *holds, size_t count)
{
    struct sighting *sightings = holds_sight_plainly(holds, count);
    AUTO_FREE struct visibility *visibility = masks_visibility(inventory, masks);
    if (!visibility && !pool->owner)
        return sightings;

    AUTO_FREE size_t *hold_of = xcalloc(pool->slots.count, sizeof(size_t)); /* plus one */
    for (size_t i = 0; i < count; i++)
        hold_of[holds[i].slot] = i + 1;
    VECTOR(struct seen) seen = {0};
    for (size_t s = 0; s < pool->slots.count; s++) {
        const struct slot *slot = pool->slots.at[s];
        const struct view *view = slot->view ? slot->view : slot->device->views.at[0];
        bool masked = visibility && view_obeys_masks(view);
        const struct visibility *own = masked ? &visibility[slot->device->index] : NULL;
        if (slot->device->lost || (own ? own->hidden_by != MASK_COUNT : !pool->owner))
            continue;
        bool held = hold_of[s] && view_compare_platform(holds[hold_of[s] - 1].view, view) == 0;
        VECTOR_PUSH(seen, ((struct seen){view, own ? own->place : view_number(view, PROP_INDEX),
                                         held ? &sightings[hold_of[s] - 1] : NULL}));
    }
    seen_count(seen.at, seen.count);
    free(seen.at);
    return sightings;
}

struct sighting *holds_sight_confined(const struct hold *holds, size_t count)
{
    struct sighting *sightings = holds_sight_plainly(holds, count);
    AUTO_FREE struct seen *seen = xcalloc(count, sizeof(*seen));
    size_t masked = 0;
    for (size_t i = 0; i < count; i++)
        if (view_obeys_masks(holds[i].view))
            seen[masked++] =
                (struct seen){holds[i].view, view_number(holds[i].view, PROP_INDEX), &sightings[i]};
    seen_count(seen, masked);
    return sightings;
}
