#include "daemon/core/reason.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/confine.h"
#include "daemon/core/placement.h"

/* How many devices or holders a line names before it counts the rest. */
enum {
    NAMED_MAX = 4
};

const char *slot_state(const struct slot *slot)
{
    const struct device *device = slot->device;
    return device->lost                  ? "lost"
           : device->drained             ? "drained"
           : slot->exclusive             ? "leased"
           : slot->shares                ? "shared"
           : device_is_unhealthy(device) ? "unhealthy"
           : device->outside             ? "outside"
                                         : "free";
}

static void holder_describe(const struct request *holder, int64_t now, struct strbuf *out)
{
    strbuf_add(out, "%s (lease %" PRIu64, holder->account->name, holder->id);
    if (holder->label)
        strbuf_add(out, " \"%s\"", holder->label);
    if (holder->applicant->pid)
        strbuf_add(out, ", pid %d", holder->applicant->pid);
    if (holder->share)
        strbuf_add(out, ", %s", size_format(holder->share).text);
    strbuf_add(out, ", for %s)", duration_format((now - holder->granted) / SECOND * SECOND).text);
}

void slot_describe(const struct pool *pool, const struct slot *slot, int64_t now,
                   struct strbuf *out)
{
    const struct device *device = slot->device;
    AUTO_STRBUF struct strbuf text = {0};
    if (device->lost)
        strbuf_add(&text, "lost: no driver lists it at present");
    else if (device->drained && !pool->owner)
        strbuf_add(&text, "drained%s%s", *device->drained ? ": " : "", device->drained);
    else if (device_is_unhealthy(device))
        strbuf_add(&text, "unhealthy: %s", view_text(device->views.at[0], PROP_FAULT));
    else if (device->outside && !pool->owner)
        strbuf_add(&text, "in use outside any lease%s%s", *device->outside ? ", by " : "",
                   device->outside);
    else if (device->kept && !pool->owner)
        strbuf_add(&text, "kept for a measurement that another request waits for");

    size_t count = 0;
    const struct hold *hold;
    LIST_FOREACH (hold, &slot->holds, link) {
        if (count++ >= NAMED_MAX)
            continue;
        strbuf_join(&text, ", ", "%s",
                    count > 1         ? ""
                    : slot->exclusive ? "held by "
                                      : "shared by ");
        holder_describe(hold->request, now, &text);
    }
    if (count > NAMED_MAX)
        strbuf_add(&text, " and %zu more", count - NAMED_MAX);
    strbuf_add(out, "%s", text.length ? text.data : "free");
}

void choice_describe(const struct demand *demand, const struct choice *choice,
                     const struct request *request, int64_t now, struct strbuf *out)
{
    const struct slot *slot = demand->pool->slots.at[choice->slot];
    if (!choice->usable && !slot->device->lost && !device_is_unhealthy(slot->device)) {
        if (view_has(choice->view, PROP_FAULT))
            strbuf_add(out, "unhealthy under %s: %s", view_text(choice->view, PROP_PLATFORM),
                       view_text(choice->view, PROP_FAULT));
        else
            strbuf_add(out, "not measured yet");
        return;
    }
    slot_describe(demand->pool, slot, now, out);
    if (demand->share && slot->shares) {
        uint64_t capacity = slot_capacity(slot, choice->view);
        strbuf_add(
            out, ", with %s left",
            size_format(capacity - LESSER(capacity, slot->shared + slot_allowance(slot))).text);
    }
    if (slot_is_claimed(demand->pool, slot) && slot->claimant != request)
        strbuf_add(out, ", but held back for %s (request %" PRIu64 ")",
                   slot->claimant->account->name, slot->claimant->id);
}

void wait_describe(const struct scheduler *scheduler, const struct request *request,
                   const struct demand *demand, int64_t now, struct strbuf *out)
{
    AUTO_STRBUF struct strbuf text = {0};
    if (request_is_capped(scheduler, request, demand))
        strbuf_add(&text, "%s holds %zu devices, and max_devices_per_user is %" PRIu64,
                   request->account->name, request->account->devices,
                   scheduler->policy.max_devices_per_user);
    else if (request_yields_to(scheduler, request))
        strbuf_add(&text,
                   "request %" PRIu64
                   " of the same user needs the room that max_devices_per_user leaves",
                   request_yields_to(scheduler, request)->id);
    if (demand_size(demand) > 1)
        strbuf_join(&text, "; ", "it needs %zu devices at once", demand_size(demand));

    /* What is in the way comes before what is free. */
    size_t end = demand_group_end(demand, 0), named = 0;
    for (int free_ones = 0; free_ones < 2; free_ones++)
        for (size_t i = 0; i < end && named < NAMED_MAX; i++) {
            const struct choice *choice = &demand->choices.at[i];
            const struct slot *slot = demand->pool->slots.at[choice->slot];
            if (free_ones != (LIST_EMPTY(&slot->holds) && !slot->device->outside &&
                              choice_in_service(demand->pool, choice)))
                continue;
            strbuf_join(&text, "; ", "%s is ", slot->device->id);
            choice_describe(demand, choice, request, now, &text);
            named++;
        }
    if (end > named)
        strbuf_add(&text, "; and %zu more devices", end - named);
    strbuf_add(out, "%s", strbuf_text(&text));
}

void wait_summarise(const struct scheduler *scheduler, const struct request *request,
                    struct strbuf *out)
{
    const struct demand *demand = request->lane->demand;
    if (request_is_capped(scheduler, request, demand) || request_yields_to(scheduler, request))
        strbuf_add(out, "at max_devices_per_user");
    if (demand_size(demand) > 1)
        strbuf_join(out, "; ", "needs %zu at once", demand_size(demand));

    const struct slot *held_back = NULL, *withheld = NULL, *busy = NULL;
    size_t busy_count = 0, end = demand_group_end(demand, 0);
    bool unusable = false;
    for (size_t i = 0; i < end; i++) {
        const struct slot *slot = demand->pool->slots.at[demand->choices.at[i].slot];
        if (slot_is_claimed(demand->pool, slot) && slot->claimant != request &&
            slot->claimant->lane != request->lane)
            held_back = held_back ? held_back : slot;
        else if (!LIST_EMPTY(&slot->holds) && busy_count++ == 0)
            busy = slot;
        else if (LIST_EMPTY(&slot->holds) && !withheld && strcmp(slot_state(slot), "free") != 0)
            withheld = slot;
        else
            unusable |= !demand->choices.at[i].usable;
    }
    if (held_back)
        strbuf_join(out, "; ", "%s held back for %s", held_back->device->id,
                    held_back->claimant->account->name);
    if (busy_count == 1)
        strbuf_join(out, "; ", "%s has %s", LIST_FIRST(&busy->holds)->request->account->name,
                    busy->device->id);
    else if (busy_count)
        strbuf_join(out, "; ", "%zu busy", busy_count);
    if (withheld)
        strbuf_join(out, "; ", "%s %s", withheld->device->id, slot_state(withheld));
    if (unusable)
        strbuf_join(out, "; ", "awaits a test");
}

void masks_describe(const struct inventory *inventory, const struct masks *masks,
                    struct strbuf *out)
{
    AUTO_FREE struct visibility *visibility = masks_visibility(inventory, masks);
    bool hides[MASK_COUNT + 1] = {false};
    for (size_t i = 0; visibility && i < inventory->devices.count; i++)
        hides[visibility[i].hidden_by] = true;
    for (enum mask mask = 0; mask < MASK_COUNT; mask++) {
        if (!hides[mask])
            continue;
        AUTO_FREE char *value = must(text_clean(masks->values[mask]));
        if (mask != MASK_SLURM)
            strbuf_join(out, "; ", "%s=%.200s in your environment narrows the request",
                        mask_names[mask], value);
        else if (*value)
            strbuf_join(out, "; ", "the request is narrowed to your Slurm job's GPUs (%.200s)",
                        value);
        else
            strbuf_join(out, "; ",
                        "your Slurm job has no GPU here; ask Slurm for one, as with --gres=gpu:1");
    }
}

int demand_check_limit(const struct scheduler *scheduler, const struct demand *demand,
                       struct strbuf *why)
{
    uint64_t limit = scheduler->policy.max_devices_per_user;
    if (!limit || demand->pool->owner || demand_size(demand) <= limit)
        return 0;
    return strbuf_fail(why, -EDQUOT,
                       "the request is for %zu devices, and max_devices_per_user is %" PRIu64,
                       demand_size(demand), limit);
}
