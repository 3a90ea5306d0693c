#include "daemon/server/describe.h"

#include <errno.h>

#include "common/process.h"
#include "common/system.h"
#include "common/text.h"
#include "daemon/core/confine.h"
#include "daemon/core/queue.h"
#include "daemon/core/reason.h"
#include "daemon/server/environment.h"
#include "daemon/server/server.h"
#include "proto/views.h"

static uint64_t wall_time(int64_t since_boot)
{
    return since_boot ? (uint64_t)(since_boot + clock_boot_time()) : 0;
}

void lease_describe_wait(const struct lease *lease, struct strbuf *out)
{
    const struct server *server = lease->server;
    const struct request *request = &lease->request;
    AUTO_STRBUF struct strbuf text = {0};
    if (lifelines_block(&server->lifelines))
        strbuf_add(&text, LIFELINES_BLOCK_REASON);
    else if (request->lane)
        wait_describe(&server->scheduler, request, request->lane->demand, clock_now(), &text);
    else
        strbuf_add(&text, "the daemon is still looking for devices");
    struct masks masks = want_masks(lease->acquire->want);
    if (!request->parent)
        masks_describe(&server->inventory, &masks, &text);
    strbuf_add(out, "%s", strbuf_text(&text));
}

static void wait_add(struct arena *arena, const struct lease *lease, Cldev__Lease *message)
{
    AUTO_STRBUF struct strbuf reason = {0};
    lease_describe_wait(lease, &reason);
    message->reason = arena_text(arena, strbuf_text(&reason));
    message->place = lease->request.lane ? (uint32_t)request_place(&lease->request) : 0;
}

static void grant_add(struct arena *arena, const struct lease *lease, bool confined,
                      Cldev__Lease *message)
{
    struct server *server = lease->server;
    const struct request *request = &lease->request;
    struct masks masks = want_masks(lease->acquire->want);
    AUTO_FREE struct sighting *sightings =
        confined
            ? holds_sight_confined(request->holds, request->hold_count)
            : holds_sight(&server->inventory, scheduler_pool(&server->scheduler, request->parent),
                          &masks, request->holds, request->hold_count);
    struct view_series series = {.properties = IDENTIFYING_PROPERTIES};
    for (size_t i = 0; i < request->hold_count; i++) {
        Cldev__GrantedDevice *granted = ARENA_NEW(arena, granted_device);
        granted->view = view_encode(arena, &series, request->holds[i].view);
        granted->narrowed_position = sightings[i].position;
        granted->narrowed_alike = sightings[i].alike;
        ARENA_APPEND(arena, message, granted, granted);
    }
}

static void listing_add(struct arena *arena, const struct lease *lease, Cldev__Lease *message)
{
    const struct request *request = &lease->request;
    for (size_t i = 0; request_is_held(request) && i < request->hold_count; i++)
        ARENA_APPEND(arena, message, devices, request->holds[i].device->id);
    message->uid = request->account->uid;
    message->user = request->account->name;
    message->pid = (uint32_t)request->applicant->pid;
    message->label = lease->acquire->label;
    message->priority = request->priority;
    message->requested_at = wall_time(lease->requested);
    message->granted_at = wall_time(request->granted);

    AUTO_STRBUF struct strbuf requirement = {0};
    for (size_t i = 0; i < lease->acquire->want->n_requirements; i++) {
        strbuf_append(&requirement, " ", i > 0);
        text_add_clean(&requirement, lease->acquire->want->requirements[i]);
    }
    message->requirement = arena_text(arena, strbuf_text(&requirement));
}

static void holders_add(const struct lease *lease, Cldev__Lease *message)
{
    const struct process *process = lease->process;
    message->pid_started = process->started;
    message->pid_namespace = lease->server->runtime.pid_namespace;
    message->lifeline_device = lease->lifeline->device;
    message->lifeline_inode = lease->lifeline->inode;
    if (lease->acquire->reservation) {
        message->pid = 0;
    } else if (process->applicant.pid) {
        AUTO_CLOSE int fd = process_open(process->applicant.pid, process->started);
        message->lingering = fd == -ESRCH;
    }
}

unsigned describe_for(const struct lease *lease)
{
    return DESCRIBE_GRANT | (lease->acquire->environment ? DESCRIBE_ENVIRONMENT : 0);
}

Cldev__Lease *lease_describe(struct arena *arena, const struct lease *lease, unsigned parts)
{
    const struct request *request = &lease->request;
    bool held = request_is_held(request);
    Cldev__Lease *message = ARENA_NEW(arena, lease);
    message->id = request->id;
    message->state = held ? CLDEV__LEASE__STATE__HELD : CLDEV__LEASE__STATE__WAITING;
    message->notice = lease->notice;
    message->share = held || !request->lane ? request_share(request) : request->lane->demand->share;
    message->expires_at = wall_time(lease->expires);
    message->parent = request->parent ? request->parent->id : 0;
    message->reservation = lease->acquire->reservation;

    if (parts & DESCRIBE_LISTING)
        listing_add(arena, lease, message);
    if (!held && (parts & (DESCRIBE_GRANT | DESCRIBE_LIVE)))
        wait_add(arena, lease, message);
    if (request->lane && (parts & DESCRIBE_LIVE) && !lifelines_block(&lease->server->lifelines)) {
        AUTO_STRBUF struct strbuf brief = {0};
        wait_summarise(&lease->server->scheduler, request, &brief);
        message->brief = arena_text(arena, strbuf_text(&brief));
    }
    if (held && (parts & (DESCRIBE_GRANT | DESCRIBE_CONFINED)))
        grant_add(arena, lease, parts & DESCRIBE_CONFINED, message);
    if (held && (parts & DESCRIBE_ENVIRONMENT))
        environment_add(arena, lease, message);
    if (held && (parts & DESCRIBE_LIVE))
        holders_add(lease, message);
    return message;
}

void peer_send_lease(struct peer *peer, uint32_t serial, Cldev__Lease *lease, int lifeline)
{
    Cldev__Reply reply = CLDEV__REPLY__INIT;
    reply.serial = serial;
    reply.body_case = CLDEV__REPLY__BODY_LEASE;
    reply.lease = lease;
    peer_send(peer, &reply, lifeline);
}
