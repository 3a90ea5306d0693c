#include "daemon/server/listings.h"

#include <errno.h>

#include "common/system.h"
#include "daemon/core/explain.h"
#include "daemon/core/reason.h"
#include "daemon/core/slurm.h"
#include "daemon/server/describe.h"
#include "daemon/server/server.h"
#include "proto/views.h"

static Cldev__Device *device_describe(struct arena *arena, struct server *server,
                                      struct device *device, struct view_series *series)
{
    const struct pool *machine = &server->scheduler.machine;
    const struct slot *slot = machine->slots.at[device->index];
    Cldev__Device *message = ARENA_NEW(arena, device);
    message->id = device->id;
    message->state = (char *)slot_state(slot);
    message->drained = device->drained != NULL;
    AUTO_STRBUF struct strbuf reason = {0};
    slot_describe(machine, slot, clock_now(), &reason);
    message->reason = arena_text(arena, strbuf_text(&reason));
    for (size_t i = 0; i < device->views.count; i++)
        ARENA_APPEND(arena, message, views, view_encode(arena, series, device->views.at[i]));
    const struct hold *hold;
    LIST_FOREACH (hold, &slot->holds, link) {
        ARENA_APPEND(arena, message, leases, hold->request->id);
        message->shared += hold->request->share;
    }
    usage_describe(server, device, message);
    return message;
}

Cldev__DeviceList *device_list_describe(struct arena *arena, struct server *server,
                                        const struct demand *demand)
{
    const struct inventory *inventory = &server->inventory;
    AUTO_FREE bool *covered = xcalloc(inventory->devices.count, sizeof(bool));
    for (size_t i = 0; demand && i < demand->choices.count; i++)
        covered[demand->pool->slots.at[demand->choices.at[i].slot]->device->index] = true;

    Cldev__DeviceList *list = ARENA_NEW(arena, device_list);
    struct view_series series = {.properties = EVERY_PROPERTY}, withheld = series;
    AUTO_FREE uint32_t *lines = slurm_lines(inventory);
    for (size_t i = 0; i < inventory->listed.count; i++) {
        struct device *device = inventory->listed.at[i];
        if (demand ? covered[device->index] : !device->excluded || device->leases) {
            ARENA_APPEND(arena, list, devices, device_describe(arena, server, device, &series));
            list->devices[list->n_devices - 1]->slurm_line = lines[device->index];
        }
        if (device->excluded)
            ARENA_APPEND(arena, list, excluded, device->id);
    }
    for (size_t i = 0; i < inventory->withheld.count; i++)
        ARENA_APPEND(arena, list, withheld,
                     view_encode(arena, &withheld, inventory->withheld.at[i]));
    list->config = (char *)server->options.config;
    if (lifelines_block(&server->lifelines))
        list->blocked = LIFELINES_BLOCK_REASON;
    const struct lifeline *lifeline;
    LIST_FOREACH (lifeline, &server->lifelines.used, link) {
        if (!lifeline->unknown)
            continue;
        Cldev__Lease *blocker = ARENA_NEW(arena, lease);
        blocker->lifeline_device = lifeline->device;
        blocker->lifeline_inode = lifeline->inode;
        ARENA_APPEND(arena, list, blockers, blocker);
    }
    scan_describe(arena, &server->scan, list);
    return list;
}

/* Whether the call must first wait for a look at what the devices are doing. */
static bool call_awaits_look(struct call *call)
{
    if (!call->peer->ticket)
        call->peer->ticket = usage_request(call->server);
    if (call->server->usage.finished < call->peer->ticket)
        return true;
    server_settle(call->server);
    return false;
}

static int devices_match(struct call *call, struct demand **demand)
{
    struct inquirer inquirer;
    int r = inquirer_init(&inquirer, call->peer, call->request->list_devices, &call->why);
    return r < 0 ? r : inquirer_match(call->server, &inquirer, demand, &call->why);
}

int call_list_devices(struct call *call)
{
    if (call_awaits_look(call))
        return DISPATCH_PARKED;
    struct demand *demand = NULL;
    int r = call->request->body_case == CLDEV__REQUEST__BODY_LIST_ALL
                ? 0
                : devices_match(call, &demand);
    if (r < 0)
        return r;
    call->reply.body_case = CLDEV__REPLY__BODY_DEVICES;
    call->reply.devices = device_list_describe(&call->arena, call->server, demand);
    demand_unref(demand);
    return DISPATCH_DONE;
}

static int by_state_and_place(const void *left, const void *right)
{
    const Cldev__Lease *a = *(Cldev__Lease *const *)left, *b = *(Cldev__Lease *const *)right;
    int order = ORDER(b->state, a->state);
    if (order == 0)
        order = ORDER(a->place, b->place);
    return order ? order : ORDER(a->id, b->id);
}

int call_list_leases(struct call *call)
{
    server_settle(call->server);
    Cldev__LeaseList *list = ARENA_NEW(&call->arena, lease_list);
    const struct lease *lease;
    TAILQ_FOREACH (lease, &call->server->leases.all, link)
        if (lease->lifeline)
            ARENA_APPEND(&call->arena, list, leases,
                         lease_describe(&call->arena, lease, DESCRIBE_LISTING | DESCRIBE_LIVE));
    if (list->n_leases)
        qsort(list->leases, list->n_leases, sizeof(Cldev__Lease *), by_state_and_place);
    call->reply.body_case = CLDEV__REPLY__BODY_LEASES;
    call->reply.leases = list;
    return DISPATCH_DONE;
}

static Cldev__Explanation *explanation_encode(struct arena *arena,
                                              const struct explanation *explanation)
{
    Cldev__Explanation *message = ARENA_NEW(arena, explanation);
    message->outcome = explanation->outcome == 0         ? CLDEV__EXPLANATION__OUTCOME__GRANT
                       : explanation->outcome == -EBUSY  ? CLDEV__EXPLANATION__OUTCOME__WAIT
                       : explanation->outcome == -ENODEV ? CLDEV__EXPLANATION__OUTCOME__NEVER
                                                         : CLDEV__EXPLANATION__OUTCOME__DENIED;
    message->summary = arena_text(arena, strbuf_text(&explanation->summary));
    for (size_t i = 0; i < explanation->devices.count; i++)
        ARENA_APPEND(arena, message, devices, (char *)explanation->devices.at[i]->id);
    for (size_t i = 0; i < explanation->hints.count; i++)
        ARENA_APPEND(arena, message, hints, arena_text(arena, explanation->hints.at[i]));
    for (size_t i = 0; i < explanation->verdicts.count; i++) {
        const struct verdict *from = &explanation->verdicts.at[i];
        Cldev__Verdict *to = ARENA_NEW(arena, verdict);
        to->device = (char *)from->device->id;
        to->name = (char *)view_title(from->device->views.at[0]);
        to->matches = from->matches;
        to->text = arena_text(arena, from->text);
        ARENA_APPEND(arena, message, verdicts, to);
    }
    return message;
}

int call_explain(struct call *call)
{
    if (call_awaits_look(call))
        return DISPATCH_PARKED;
    struct inquirer inquirer;
    CLEANUP(requirement_clear) struct requirement requirement = {0};
    const Cldev__Want *want = call->request->explain;
    int r = inquirer_init(&inquirer, call->peer, want, &call->why);
    if (r == 0)
        r = requirement_parse(&requirement, want->requirements, want->n_requirements, &call->why);
    if (r < 0)
        return r;
    CLEANUP(explanation_clear) struct explanation explanation = {0};
    explanation_make(&explanation, &call->server->scheduler, &inquirer.request, &requirement,
                     &inquirer.asker, clock_now());
    if (explanation.outcome == 0 && lifelines_block(&call->server->lifelines)) {
        explanation.devices.count = 0;
        explanation.outcome =
            strbuf_fail(&explanation.summary, -EBUSY, "it would wait: " LIFELINES_BLOCK_REASON);
    }
    call->reply.body_case = CLDEV__REPLY__BODY_EXPLANATION;
    call->reply.explanation = explanation_encode(&call->arena, &explanation);
    return DISPATCH_DONE;
}

int call_read_history(struct call *call)
{
    call->reply.body_case = CLDEV__REPLY__BODY_HISTORY;
    call->reply.history =
        history_read(call->server, &call->arena, call->request->read_history->position);
    return DISPATCH_DONE;
}
