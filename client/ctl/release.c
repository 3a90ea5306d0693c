/* `release`: ends a reservation, or cancels a waiter. */
#include <errno.h>
#include <unistd.h>

#include "client/connection/query.h"
#include "client/ctl/commands.h"

static int release_one(struct invocation *invocation, uint64_t id, bool holder)
{
    Cldev__Release release = CLDEV__RELEASE__INIT;
    release.id = id;
    release.holder = holder;
    return connection_do(&invocation->connection, &REQUEST(RELEASE, release, &release),
                         CALL_PATIENCE);
}

static int release_mine(struct invocation *invocation)
{
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    int r = query_leases(&invocation->connection, &answer);
    if (r < 0)
        return r;
    /* From the end, so that no waiter is granted what an earlier release frees. */
    size_t running = 0;
    for (size_t i = answer.reply->leases->n_leases; i-- > 0;) {
        const Cldev__Lease *lease = answer.reply->leases->leases[i];
        r = lease->uid == geteuid() ? release_one(invocation, lease->id, false) : 0;
        running += r == -EPERM;
        if (r < 0 && r != -EPERM && r != -ESTALE)
            return r;
    }
    if (running)
        complain("%zu of your leases are in use, and stay until their processes end; `cldevctl "
                 "revoke ID` ends them",
                 running);
    return 0;
}

static int release_run(struct invocation *invocation)
{
    if (GIVEN(invocation, MINE) != (invocation->operand_count == 0))
        return FAIL(invocation, -EINVAL, "`release` needs either lease ids or --mine");
    if (GIVEN(invocation, MINE))
        return release_mine(invocation);

    /* A job may give up its own lease early, for a tail of work that needs no device. */
    uint64_t own = 0;
    lease_id_from_environment(&own, &invocation->connection.why);
    int r = 0;
    for (int i = 0; r == 0 && i < invocation->operand_count; i++) {
        uint64_t id;
        r = invocation_lease_id(invocation, invocation->operands[i], &id);
        if (r == 0)
            r = release_one(invocation, id, id == own);
    }
    return r;
}

const struct command command_release = {
    "release", "[ID]...",  "End a reservation, or cancel a waiting request", TAKES(MINE), 0,
    INT32_MAX, release_run};
