#include "client/ctl/acquire.h"

#include <inttypes.h>

void wait_announce(const struct ticket *ticket)
{
    complain("waiting in place %u (request %" PRIu64 "): %s", ticket->place, ticket->id,
             strbuf_text(&ticket->why));
}

static int64_t invocation_timeout(const struct invocation *invocation)
{
    return GIVEN(invocation, NO_WAIT) ? 0
           : GIVEN(invocation, WAIT)  ? invocation->number[OPTION_WAIT]
                                      : NEVER;
}

int invocation_ask(struct invocation *invocation, const Cldev__Acquire *acquire,
                   struct ticket *ticket)
{
    struct want want;
    int r = invocation_want(invocation, &want);
    if (r < 0)
        return r;
    Cldev__Acquire request = *acquire;
    request.want = &want.message;
    request.wait = invocation_timeout(invocation) ? CLDEV__ACQUIRE__WAIT__QUEUE
                                                  : CLDEV__ACQUIRE__WAIT__NO_WAIT;
    request.priority = (int32_t)invocation->number[OPTION_PRIORITY];
    request.time_limit = (uint64_t)invocation->number[OPTION_TIME];
    if (GIVEN(invocation, LABEL))
        request.label = (char *)invocation->text[OPTION_LABEL];
    return ticket_open(ticket, &invocation->connection, &request);
}

int invocation_await(const struct invocation *invocation, struct ticket *ticket,
                     void (*on_wait)(const struct ticket *))
{
    int r = ticket_complete(ticket, invocation_timeout(invocation), on_wait);
    if (r < 0)
        ticket_close(ticket);
    return r;
}
