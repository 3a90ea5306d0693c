#include "daemon/server/dispatch.h"

#include <errno.h>

#include "daemon/log.h"
#include "daemon/server/control.h"
#include "daemon/server/listings.h"
#include "daemon/server/server.h"
#include "proto/frame.h"

/* Enough for any request that is within the other limits. */
enum {
    UNPACKED_MAX = 4 * REQUEST_MAX
};

static const struct {
    int (*handle)(struct call *call);
    bool needs_inventory;
} handlers[] = {
    [CLDEV__REQUEST__BODY_ACQUIRE] = {call_acquire, true},
    [CLDEV__REQUEST__BODY_ATTACH] = {call_attach, false},
    [CLDEV__REQUEST__BODY_RELEASE] = {call_release, false},
    [CLDEV__REQUEST__BODY_LIST_DEVICES] = {call_list_devices, true},
    [CLDEV__REQUEST__BODY_LIST_ALL] = {call_list_devices, true},
    [CLDEV__REQUEST__BODY_LIST_LEASES] = {call_list_leases, false},
    [CLDEV__REQUEST__BODY_EXPLAIN] = {call_explain, true},
    [CLDEV__REQUEST__BODY_RESCAN] = {call_rescan, false},
    [CLDEV__REQUEST__BODY_RENEW] = {call_renew, false},
    [CLDEV__REQUEST__BODY_REVOKE] = {call_revoke, false},
    [CLDEV__REQUEST__BODY_DRAIN] = {call_drain, true},
    [CLDEV__REQUEST__BODY_READ_HISTORY] = {call_read_history, false},
    [CLDEV__REQUEST__BODY_CHECK] = {call_check, true},
};

static int call_run(struct call *call)
{
    const Cldev__Request *request = call->request;
    size_t kind = request->body_case;
    if (request->version != PROTOCOL_VERSION)
        return strbuf_fail(&call->why, -EPROTO,
                           "the client speaks protocol version %u, and this cldevd version %d",
                           request->version, PROTOCOL_VERSION);
    if (kind >= COUNT(handlers) || !handlers[kind].handle || request->serial == 0)
        return strbuf_fail(&call->why, -EPROTO,
                           "this cldevd does not know the request; if it was upgraded, restart it");
    if (handlers[kind].needs_inventory && !call->server->ready)
        return DISPATCH_PARKED;
    /* A release is never refused, since it is the way back below every limit. */
    if (kind != CLDEV__REQUEST__BODY_RELEASE &&
        budget_check(&call->server->users, call->peer->user, BUDGET_BUFFERED, &call->why) < 0)
        return -EDQUOT;
    return handlers[kind].handle(call);
}

int dispatch_request(struct peer *peer, const void *data, size_t size)
{
    AUTO_ARENA struct arena unpacked = {.limit = UNPACKED_MAX};
    const Cldev__Request *request =
        arena_unpack(&unpacked, &cldev__request__descriptor, data, size);
    if (!request) {
        log_limited("%s (pid %d) sent a request that cannot be decoded", peer->user->account.name,
                    peer->pid);
        peer_send_error(peer, 0, -EPROTO, "the request cannot be decoded");
        return -EPROTO;
    }

    Cldev__Empty done = CLDEV__EMPTY__INIT;
    struct call call = {peer->server, peer, request, .reply = CLDEV__REPLY__INIT};
    call.reply.serial = request->serial;
    call.reply.body_case = CLDEV__REPLY__BODY_DONE;
    call.reply.done = &done;
    int r = call_run(&call);
    if (r < 0)
        peer_send_error(peer, request->serial, r, strbuf_text(&call.why));
    else if (r == DISPATCH_DONE)
        peer_send(peer, &call.reply, -1);
    arena_clear(&call.arena);
    strbuf_clear(&call.why);
    return r == DISPATCH_PARKED ? r : DISPATCH_DONE;
}
