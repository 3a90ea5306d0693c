#include "daemon/server/lease.h"

#include <errno.h>
#include <search.h>
#include <string.h>

#include "common/process.h"
#include "common/system.h"
#include "common/text.h"
#include "daemon/log.h"
#include "daemon/server/describe.h"
#include "daemon/server/record.h"
#include "daemon/server/server.h"
#include "proto/frame.h"

enum {
    WATCHED_AHEAD = 8
};

void leases_init(struct leases *leases)
{
    TAILQ_INIT(&leases->all);
    TAILQ_INIT(&leases->unanswered);
}

/* The tree's keys point to ids, each of which is inside its lease. */
static int by_id(const void *a, const void *b)
{
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

struct lease *lease_find(struct server *server, uint64_t id)
{
    uint64_t **found = tfind(&id, &server->leases.by_id, by_id);
    return found ? CONTAINER_OF(*found, struct lease, request.id) : NULL;
}

struct lease *lease_find_by_token(struct server *server, const struct user *user, uint64_t token)
{
    /* From the newest, which is where it is if anywhere. */
    struct lease *lease = token ? TAILQ_LAST(&server->leases.all, lease_queue) : NULL;
    while (lease && (lease->acquire->token != token || lease->user != user))
        lease = TAILQ_PREV(lease, lease_queue, link);
    return lease;
}

/* Field by field, so that nothing unknown or unchecked is kept. */
static Cldev__Acquire *acquire_copy(struct arena *arena, const Cldev__Acquire *from)
{
    Cldev__Acquire *to = ARENA_NEW(arena, acquire);
    *to = *from;
    to->base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&cldev__acquire__descriptor);
    AUTO_FREE char *label = must(text_clean(from->label));
    to->label = arena_text(arena, label);
    to->want = ARENA_NEW(arena, want);
    if (!from->want)
        return to;
    to->want->parent = from->want->parent;
    for (size_t i = 0; i < from->want->n_requirements; i++)
        ARENA_APPEND(arena, to->want, requirements, arena_text(arena, from->want->requirements[i]));
    for (size_t i = 0; i < from->want->n_masks; i++)
        ARENA_APPEND(arena, to->want, masks,
                     variable_new(arena, from->want->masks[i]->name, from->want->masks[i]->value));
    return to;
}

struct lease *lease_new(struct server *server, const struct lease_origin *origin)
{
    struct lease *lease = xcalloc(1, sizeof(*lease));
    lease->server = server;
    lease->user = origin->user;
    lease->process = origin->process;
    lease->process->references++;
    lease->acquire = acquire_copy(&lease->arena, origin->acquire);
    lease->groups = arena_array(&lease->arena, origin->group_count);
    for (; lease->group_count < origin->group_count; lease->group_count++)
        lease->groups[lease->group_count] = origin->groups[lease->group_count];
    lease->requested = clock_now();
    lease->request = (struct request){
        .id = origin->id,
        .account = &origin->user->account,
        .applicant = &origin->process->applicant,
        .priority = origin->acquire->priority,
        .label = *lease->acquire->label ? lease->acquire->label : NULL,
        .parent = origin->parent ? &origin->parent->request : NULL,
    };

    must(tsearch(&lease->request.id, &server->leases.by_id, by_id));
    TAILQ_INSERT_TAIL(&server->leases.all, lease, link);
    TAILQ_INSERT_TAIL(&server->leases.unanswered, lease, unanswered_link);
    LIST_INSERT_HEAD(&origin->process->leases, lease, process_link);
    if (origin->parent)
        LIST_INSERT_HEAD(&origin->parent->children, lease, sibling_link);
    budget_charge(&server->users, lease->user, BUDGET_REQUESTS, 1);
    return lease;
}

/* From here on it is the lifeline that is charged, since that can outlast the lease. */
static void lease_leave_unanswered(struct lease *lease)
{
    TAILQ_REMOVE(&lease->server->leases.unanswered, lease, unanswered_link);
    budget_charge(&lease->server->users, lease->user, BUDGET_REQUESTS, -1);
}

void lease_adopt(struct lease *lease, struct lifeline *lifeline)
{
    lease_leave_unanswered(lease);
    lease->lifeline = lifeline;
    lifeline->lease = lease;
    lifeline_assign(lifeline, lease->user);
}

void lease_attach(struct lease *lease, struct peer *peer)
{
    if (lease->peer)
        LIST_REMOVE(lease, peer_link);
    lease->peer = peer;
    lease->request.handle = peer;
    if (peer)
        LIST_INSERT_HEAD(&peer->leases, lease, peer_link);
}

void lease_observe(struct lease *lease, struct peer *peer)
{
    if (peer->observed)
        LIST_REMOVE(peer, observer_link);
    peer->observed = lease;
    if (lease)
        LIST_INSERT_HEAD(&lease->observers, peer, observer_link);
}

static void lease_free(struct lease *lease)
{
    struct server *server = lease->server;
    scheduler_remove(&server->scheduler, &lease->request);
    if (!lease->lifeline)
        lease_leave_unanswered(lease);
    lease_attach(lease, NULL);
    while (!LIST_EMPTY(&lease->observers))
        lease_observe(NULL, LIST_FIRST(&lease->observers));
    if (lease->request.parent)
        LIST_REMOVE(lease, sibling_link);
    if (lease->expiry_timer)
        event_free(lease->expiry_timer);
    tdelete(&lease->request.id, &server->leases.by_id, by_id);
    TAILQ_REMOVE(&server->leases.all, lease, link);
    LIST_REMOVE(lease, process_link);
    process_unref(lease->process);
    arena_clear(&lease->arena);
    free(lease);
}

static void lease_broadcast(struct lease *lease, Cldev__Lease *message)
{
    if (lease->peer)
        peer_send_lease(lease->peer, 0, message, -1);
    struct peer *observer;
    LIST_FOREACH (observer, &lease->observers, observer_link)
        peer_send_lease(observer, 0, message, -1);
}

void lease_tell(struct lease *lease)
{
    AUTO_ARENA struct arena arena = {0};
    lease_broadcast(lease, lease_describe(&arena, lease, 0));
}

static void lease_tell_end(struct lease *lease, int error, const char *why)
{
    if (!lease->lifeline && lease->peer)
        peer_send_error(lease->peer, lease->serial, error ? error : -ECANCELED,
                        why ? why : "the request was cancelled");
    if (!lease->lifeline || !error)
        lease_attach(lease, NULL);
    if (!lease->peer && LIST_EMPTY(&lease->observers))
        return;
    AUTO_ARENA struct arena arena = {0};
    Cldev__Lease *message = lease_describe(&arena, lease, 0);
    message->state = CLDEV__LEASE__STATE__ENDED;
    message->refusal = ARENA_NEW(&arena, error);
    message->refusal->code = code_from_errno(error ? error : -ESTALE);
    message->refusal->message = (char *)(why ? why : "the lease has ended");
    lease_broadcast(lease, message);
}

/* As lease_end(), but the caller reviews the parent. */
static void lease_finish(struct lease *lease, int error, const char *why)
{
    while (!LIST_EMPTY(&lease->children))
        lease_finish(LIST_FIRST(&lease->children), -ECANCELED, "the lease around it has ended");
    struct server *server = lease->server;
    if (lease->lifeline && request_is_held(&lease->request)) {
        history_add(server, lease);
        calibration_lease_ended(server, lease);
        if (!lease->request.parent)
            usage_lease_ended(server, lease);
        if (server->inventory.withheld_for_lease)
            scan_request(server);
    }
    lease_tell_end(lease, error, why);
    if (lease->lifeline && error)
        lease->lifeline->cancelled = lease->request.id;
    if (lease->lifeline)
        lifeline_retire(lease->lifeline);
    lease_free(lease);
}

void lease_end(struct lease *lease, int error, const char *why)
{
    struct lease *parent = lease_of(lease->request.parent);
    lease_finish(lease, error, why);
    if (parent)
        lease_review(parent);
}

static void lease_fail(struct lease *lease, int error)
{
    AUTO_FREE char *why = xformat("cldevd cannot record the lease in %s.d: %s",
                                  lease->server->options.socket, strerror(-error));
    log_limited("%s", why);
    lease_end(lease, error == -EMFILE || error == -ENFILE ? -EDQUOT : -EIO, why);
}

void lease_answer(struct lease *lease, uint32_t serial)
{
    struct lifeline *lifeline = lease->lifeline;
    int r = lifeline ? 0 : lifeline_new(lease->server, &lifeline);
    if (r == 0 && !lease->lifeline)
        r = record_write(lease, lifeline);
    int fd = r < 0 ? r : lifeline_open(lifeline);
    if (fd < 0 && lease->lifeline) {
        peer_send_error(lease->peer, serial, -EIO, "cldevd cannot open the lifeline");
    } else if (fd < 0) {
        if (lifeline)
            lifeline_retire(lifeline);
        lease_fail(lease, fd);
    } else {
        if (!lease->lifeline)
            lease_adopt(lease, lifeline);
        AUTO_ARENA struct arena arena = {0};
        peer_send_lease(lease->peer, serial, lease_describe(&arena, lease, describe_for(lease)),
                        fd);
        lease->peer->last_answer = lease->request.id;
        if (lease->peer->deaf)
            lease_end(lease, 0, NULL);
    }
}

static void waiters_inside_cancel(struct lease *lease, const char *why)
{
    for (struct lease *child = LIST_FIRST(&lease->children), *next; child; child = next) {
        next = LIST_NEXT(child, sibling_link);
        if (!request_is_held(&child->request))
            lease_finish(child, -ECANCELED, why);
    }
}

void lease_notice(struct lease *lease, Cldev__Lease__Notice notice)
{
    if (notice <= lease->notice || !request_is_held(&lease->request) || !lease->lifeline)
        return;
    lease->notice = notice;
    bool final = notice != CLDEV__LEASE__NOTICE__LOST;
    lease->released |= final && lease->acquire->reservation;
    record_write(lease, lease->lifeline);
    lease_tell(lease);
    if (!final)
        return;

    waiters_inside_cancel(lease, notice == CLDEV__LEASE__NOTICE__EXPIRED
                                     ? "the time of the lease around it is up"
                                     : "the lease around it is revoked");
    /* Work that runs in a reservation may finish after its time. */
    struct lease *child;
    if (notice == CLDEV__LEASE__NOTICE__REVOKED || !lease->acquire->reservation)
        LIST_FOREACH (child, &lease->children, sibling_link)
            lease_notice(child, notice);
}

static void on_expiry(int fd, short what, void *context)
{
    struct lease *lease = context;
    if (clock_now() < lease->expires) {
        timer_arm(lease->expiry_timer, lease->expires - clock_now());
        return;
    }
    /* A `run` that was suspended as it waited has started neither its command nor its timekeeper.
     */
    if (lease->acquire->environment &&
        (lease->untold || (lease->peer && peer_is_behind(lease->peer)))) {
        lease_end(lease, -ECANCELED, "its time was up before it took its turn");
        return;
    }
    lease_notice(lease, CLDEV__LEASE__NOTICE__EXPIRED);
    lease_review(lease);
}

void lease_set_expiry(struct lease *lease, int64_t expires)
{
    lease->expires = expires;
    if (!expires)
        return;
    if (!lease->expiry_timer)
        lease->expiry_timer = must(evtimer_new(lease->server->base, on_expiry, lease));
    timer_arm(lease->expiry_timer, expires - clock_now());
}

void lease_granted(struct lease *lease)
{
    if (lease->acquire->time_limit)
        lease_set_expiry(lease, lease->request.granted + (int64_t)lease->acquire->time_limit);
    if (!lease->lifeline) {
        lease_answer(lease, lease->serial);
        return;
    }
    /* A forked child keeps the connection of a waiter open, but cannot use its request. */
    const struct applicant *applicant = lease->request.applicant;
    AUTO_CLOSE int process =
        applicant->pid && !lease->acquire->environment ? process_open(applicant->pid, 0) : -1;
    if (process == -ESRCH) {
        lease_end(lease, 0, NULL);
        return;
    }
    lease->untold = !lease->peer;
    int r = record_write(lease, lease->lifeline);
    if (r < 0) {
        lease_fail(lease, r);
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    lease_broadcast(lease, lease_describe(&arena, lease, describe_for(lease)));
}

void lease_review(struct lease *lease)
{
    const struct lifeline *lifeline = lease->lifeline;
    if (!lifeline)
        return;
    if (!request_is_held(&lease->request)) {
        /* A waiter without its connection is one that has yet to come back after a restart. */
        if (!lifeline->open || lifeline->farewell ||
            (!lease->peer && lease->process->applicant.pid && process_await(lease->process)))
            lease_end(lease, 0, NULL);
        return;
    }
    if (lifeline->farewell && !lease->released) {
        lease_release(lease);
        return;
    }
    if (LIST_EMPTY(&lease->children) &&
        (lease->released ||
         (!lease->acquire->reservation && !lifeline->open && process_await(lease->process))))
        lease_end(lease, lease->notice > CLDEV__LEASE__NOTICE__LOST ? -ECANCELED : 0, NULL);
}

void lease_release(struct lease *lease)
{
    lease->released = true;
    if (lease->acquire->reservation)
        waiters_inside_cancel(lease, "the reservation around it is released");
    if (LIST_EMPTY(&lease->children))
        lease_end(lease, 0, NULL);
    else
        record_write(lease, lease->lifeline);
}

/* Starts to watch the commands that a waiter waits for now, and not when every microsecond counts.
 */
static void blockers_watch(const struct demand *demand)
{
    for (size_t i = 0; i < demand->choices.count && i < WATCHED_AHEAD; i++) {
        const struct hold *hold =
            LIST_FIRST(&demand->pool->slots.at[demand->choices.at[i].slot]->holds);
        struct lease *holder = hold ? lease_of(hold->request) : NULL;
        if (holder && holder->acquire->environment)
            process_await(holder->process);
    }
}

bool leases_answer_waiters(struct server *server)
{
    bool any = !TAILQ_EMPTY(&server->leases.unanswered);
    for (struct lease *lease; (lease = TAILQ_FIRST(&server->leases.unanswered));) {
        if (lease->acquire->wait != CLDEV__ACQUIRE__WAIT__NO_WAIT) {
            blockers_watch(lease->request.lane->demand);
            lease_answer(lease, lease->serial);
            continue;
        }
        AUTO_STRBUF struct strbuf why = {0};
        strbuf_add(&why, "busy: ");
        lease_describe_wait(lease, &why);
        lease_end(lease, -EBUSY, strbuf_text(&why));
    }
    return any;
}

void leases_notice_lost(struct server *server)
{
    struct lease *lease;
    TAILQ_FOREACH (lease, &server->leases.all, link) {
        bool lost = false;
        for (size_t i = 0; i < lease->request.hold_count; i++)
            lost |= lease->request.holds[i].device->lost;
        if (lost) {
            lease_notice(lease, CLDEV__LEASE__NOTICE__LOST);
        } else if (lease->notice == CLDEV__LEASE__NOTICE__LOST) {
            lease->notice = CLDEV__LEASE__NOTICE__NONE;
            record_write(lease, lease->lifeline);
            lease_tell(lease);
        }
    }
}

void leases_detach(struct peer *peer)
{
    lease_observe(NULL, peer);
    for (struct lease *lease; (lease = LIST_FIRST(&peer->leases));) {
        lease_attach(lease, NULL);
        /* No lifeline received, no lease. */
        if (!request_is_held(&lease->request) ||
            (peer->deaf && peer->last_answer == lease->request.id))
            lease_end(lease, 0, NULL);
    }
}

void leases_abandon(struct server *server)
{
    /* Newest first, so that what is inside a lease goes before it. */
    while (!TAILQ_EMPTY(&server->leases.all))
        lease_free(TAILQ_LAST(&server->leases.all, lease_queue));
}
