#include "client/ctl/acquire.h"

#include <inttypes.h>

void wait_announce(const struct ticket *ticket)
{
    complain("waiting in place %u (request %" PRIu64 "): %s", ticket->place, ticket->id,
             strbuf_text(&ticket->why));
}

int invocation_acquire(struct invocation *invocation, const Cldev__Acquire *acquire,
                       struct ticket *ticket, void (*on_wait)(const struct ticket *))
{
    struct want want;
    int r = invocation_want(invocation, &want);
    if (r < 0)
        return r;
    int64_t timeout = GIVEN(invocation, NO_WAIT) ? 0
                      : GIVEN(invocation, WAIT)  ? invocation->number[OPTION_WAIT]
                                                 : NEVER;
    Cldev__Acquire request = *acquire;
    request.want = &want.message;
    request.wait = timeout ? CLDEV__ACQUIRE__WAIT__QUEUE : CLDEV__ACQUIRE__WAIT__NO_WAIT;
    request.priority = (int32_t)invocation->number[OPTION_PRIORITY];
    request.time_limit = (uint64_t)invocation->number[OPTION_TIME];
    if (GIVEN(invocation, LABEL))
        request.label = (char *)invocation->text[OPTION_LABEL];

    r = ticket_open(ticket, &invocation->connection, &request);
    if (r == 0 && (r = ticket_complete(ticket, timeout, on_wait)) < 0)
        ticket_close(ticket);
    return r;
}
