/* `reserve` and `renew`: leases that are bound by time and not by a process. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/acquire.h"
#include "client/ctl/commands.h"

static int reserve_run(struct invocation *invocation)
{
    Cldev__Acquire acquire = CLDEV__ACQUIRE__INIT;
    acquire.reservation = true;
    struct ticket ticket;
    int r = invocation_ask(invocation, &acquire, &ticket);
    if (r < 0 || (r = invocation_await(invocation, &ticket, wait_announce)) < 0)
        return r;
    /* A reservation whose id nobody has learnt would only be in the way. */
    if (printf("%" PRIu64 "\n", ticket.id) < 0 || fflush(stdout) != 0)
        ticket_close(&ticket);
    else
        ticket_forget(&ticket);
    return 0;
}

const struct command command_reserve = {
    "reserve",     "", "Hold devices for a time, and print the id for `run --lease`",
    TAKES_ACQUIRE, 0,  0,
    reserve_run};

static int renew_run(struct invocation *invocation)
{
    if (!GIVEN(invocation, TIME))
        return FAIL(invocation, -EINVAL, "`renew` needs the time from now, such as --time 1h");
    Cldev__Renew renew = CLDEV__RENEW__INIT;
    renew.time_limit = (uint64_t)invocation->number[OPTION_TIME];
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    int r = invocation_lease_id(invocation, invocation->operands[0], &renew.id);
    return r < 0 ? r
                 : connection_call(&invocation->connection, &REQUEST(RENEW, renew, &renew),
                                   CLDEV__REPLY__BODY_LEASE, CALL_PATIENCE, &answer);
}

const struct command command_renew = {
    "renew",     "ID", "Set a lease's time from now; longer only while nobody waits for it",
    TAKES(TIME), 1,    1,
    renew_run};
