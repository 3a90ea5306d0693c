#include "daemon/server/control.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/system.h"
#include "common/text.h"
#include "daemon/core/queue.h"
#include "daemon/log.h"
#include "daemon/server/credentials.h"
#include "daemon/server/describe.h"
#include "daemon/server/server.h"

static int reply_lease(struct call *call, const struct lease *lease, unsigned parts)
{
    call->reply.body_case = CLDEV__REPLY__BODY_LEASE;
    call->reply.lease = lease_describe(&call->arena, lease, parts);
    return DISPATCH_DONE;
}

int call_acquire(struct call *call)
{
    int r =
        admission_acquire(call->peer, call->request->serial, call->request->acquire, &call->why);
    return r < 0 ? r : DISPATCH_ANSWERED;
}

static int attach_holder(struct call *call, struct lease *lease)
{
    if (!request_is_held(&lease->request))
        return strbuf_fail(&call->why, -ESTALE, "lease %" PRIu64 " is not granted yet",
                           lease->request.id);
    int r = peer_check_unread(call->peer, &call->why);
    if (r < 0)
        return r;
    int fd = lifeline_open(lease->lifeline);
    if (fd < 0)
        return strbuf_fail(&call->why, -EIO, "cldevd cannot open the lifeline: %s", strerror(-fd));
    reply_lease(call, lease,
                DESCRIBE_CONFINED |
                    (call->request->attach->environment ? DESCRIBE_ENVIRONMENT : 0));
    peer_send(call->peer, &call->reply, fd);
    return DISPATCH_ANSWERED;
}

int call_attach(struct call *call)
{
    const Cldev__Attach *attach = call->request->attach;
    struct lease *lease;
    int r = peer_find_lease(call->peer, attach->id, &lease, &call->why);
    if (r == -ESTALE && attach->role == CLDEV__ATTACH__ROLE__RESUME &&
        lifelines_have_cancelled(call->server, attach->id))
        return strbuf_fail(&call->why, -ECANCELED, "the request was cancelled");
    if (r < 0)
        return r;
    if (attach->role == CLDEV__ATTACH__ROLE__HOLD)
        return attach_holder(call, lease);
    if (attach->role == CLDEV__ATTACH__ROLE__RESUME) {
        lease_attach(lease, call->peer);
        lease->untold = false;
        /* For a waiter the connection tells again; this saves a descriptor for each. */
        if (!lease->process->applicant.held)
            process_unwatch(lease->process);
        return reply_lease(call, lease, describe_for(lease));
    }
    if (attach->role == CLDEV__ATTACH__ROLE__OBSERVE)
        lease_observe(lease, call->peer);
    return reply_lease(call, lease,
                       DESCRIBE_LISTING | DESCRIBE_LIVE |
                           (attach->environment ? DESCRIBE_GRANT | DESCRIBE_ENVIRONMENT : 0));
}

int call_release(struct call *call)
{
    const Cldev__Release *release = call->request->release;
    struct lease *lease = lease_find_by_token(call->server, call->peer->user, release->token);
    int r = lease ? 0 : peer_find_lease(call->peer, release->id, &lease, &call->why);
    if (r < 0)
        return r;
    if (!request_is_held(&lease->request)) {
        AUTO_FREE char *why =
            xformat("the request was cancelled by %s", call->peer->user->account.name);
        lease_end(lease, lease->peer == call->peer ? 0 : -ECANCELED, why);
    } else if (release->holder || lease->acquire->reservation) {
        lease_release(lease);
    } else {
        /* Freeing the devices under a running job would be a double grant. */
        return strbuf_fail(&call->why, -EPERM,
                           "lease %" PRIu64 " is in use, and ends when its processes do; to end "
                           "them: cldevctl revoke %" PRIu64,
                           release->id, release->id);
    }
    return DISPATCH_DONE;
}

/* A waiter that wants a device of the lease, or of one around it that would then last longer. */
static const struct request *rival_find(struct server *server, const struct request *holder,
                                        int64_t expires)
{
    for (; holder && lease_of(holder)->expires && lease_of(holder)->expires < expires;
         holder = holder->parent) {
        const struct pool *pool = scheduler_pool(&server->scheduler, holder->parent);
        for (size_t i = 0; i < pool->lanes.count; i++)
            if (demand_meets(pool->lanes.at[i]->demand, holder))
                return lane_head(pool->lanes.at[i]);
    }
    return NULL;
}

int call_renew(struct call *call)
{
    const Cldev__Renew *renew = call->request->renew;
    struct lease *lease;
    int r = peer_find_lease(call->peer, renew->id, &lease, &call->why);
    if (r == 0)
        r = admission_check_time(call->server, renew->time_limit, &call->why);
    if (r < 0)
        return r;
    if (!lease->expires || !renew->time_limit)
        return strbuf_fail(&call->why, -EINVAL, "lease %" PRIu64 " %s", renew->id,
                           !renew->time_limit                 ? "cannot be renewed for no time"
                           : request_is_held(&lease->request) ? "has no time limit"
                                                              : "is not granted yet");
    if (lease->released || lease->notice > CLDEV__LEASE__NOTICE__LOST)
        return strbuf_fail(&call->why, -ESTALE, "lease %" PRIu64 " is ending already", renew->id);

    int64_t before = lease->expires, expires = clock_now() + (int64_t)renew->time_limit;
    const struct request *rival = rival_find(call->server, &lease->request, expires);
    if (rival)
        return strbuf_fail(&call->why, -EBUSY,
                           "lease %" PRIu64
                           " cannot be extended: %s is waiting for its devices (request %" PRIu64
                           ")",
                           renew->id, rival->account->name, rival->id);
    lease_set_expiry(lease, expires);
    r = record_write(lease, lease->lifeline);
    if (r < 0) {
        lease_set_expiry(lease, before);
        return strbuf_fail(&call->why, -EIO, "cldevd cannot record the new time: %s", strerror(-r));
    }
    lease_tell(lease);
    return reply_lease(call, lease, DESCRIBE_LISTING);
}

int call_revoke(struct call *call)
{
    const Cldev__Revoke *revoke = call->request->revoke;
    struct lease *lease;
    int r = peer_find_lease(call->peer, revoke->id, &lease, &call->why);
    if (r < 0)
        return r;
    const char *user = call->peer->user->account.name;
    log_limited("%s revoked lease %" PRIu64 " of %s%s", user, revoke->id, lease->user->account.name,
                revoke->force ? ", by force" : "");
    lease_notice(lease, CLDEV__LEASE__NOTICE__REVOKED);
    /* Sent first, since it points into the lease. */
    reply_lease(call, lease, DESCRIBE_LISTING | DESCRIBE_LIVE);
    peer_send(call->peer, &call->reply, -1);
    AUTO_FREE char *why = xformat("the lease was revoked by %s", user);
    if (revoke->force || !request_is_held(&lease->request))
        lease_end(lease, -ECANCELED, why);
    else
        lease_review(lease);
    return DISPATCH_ANSWERED;
}

int call_drain(struct call *call)
{
    const Cldev__Drain *drain = call->request->drain;
    int r = peer_check_administrator(call->peer, "drain or undrain a device", &call->why);
    if (r < 0)
        return r;
    if (strlen(drain->reason) > LABEL_MAX)
        return strbuf_fail(&call->why, -EDQUOT, "the reason is over the limit of %d bytes",
                           LABEL_MAX);
    const struct device *device = inventory_find(&call->server->inventory, drain->device);
    AUTO_FREE char *name = must(text_clean(drain->device)),
                   *reason = must(text_clean(drain->reason));
    if (*drain->device && !device)
        return strbuf_fail(&call->why, -EINVAL,
                           "there is no device \"%.64s\"; `cldevctl devices` lists them", name);
    r = drains_change(call->server, device, drain->drained ? reason : NULL);
    if (r < 0)
        return strbuf_fail(&call->why, -EIO, "cldevd cannot record the drain: %s", strerror(-r));
    admission_rematch(call->server); /* count=all may now be over a limit */
    log_limited("%s %s %s", call->peer->user->account.name,
                drain->drained ? "drained" : "undrained", device ? device->id : "all devices");
    return DISPATCH_DONE;
}

int call_rescan(struct call *call)
{
    struct peer *peer = call->peer;
    if (!peer->ticket) {
        int r = peer_check_administrator(peer, "start a scan", &call->why);
        if (r < 0)
            return r;
        peer->ticket = scan_request(call->server);
    }
    return call->server->scan.finished >= peer->ticket ? DISPATCH_DONE : DISPATCH_PARKED;
}
