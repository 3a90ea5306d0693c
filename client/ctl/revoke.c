/* `revoke`: takes a lease back by ending its processes. */
#include <errno.h>
#include <inttypes.h>

#include "client/connection/query.h"
#include "client/ctl/commands.h"
#include "client/ctl/holders.h"
#include "common/system.h"

/* For the daemon to see the last process go. */
#define END_PATIENCE (2 * SECOND)

static int revoke_send(struct invocation *invocation, uint64_t id, bool force,
                       struct answer *answer)
{
    Cldev__Revoke revoke = CLDEV__REVOKE__INIT;
    revoke.id = id;
    revoke.force = force;
    return connection_call(&invocation->connection, &REQUEST(REVOKE, revoke, &revoke),
                           CLDEV__REPLY__BODY_LEASE, CALL_PATIENCE, answer);
}

static int revoke_run(struct invocation *invocation)
{
    uint64_t id;
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    int r = invocation_lease_id(invocation, invocation->operands[0], &id);
    if (r >= 0)
        r = revoke_send(invocation, id, false, &answer);
    if (r < 0)
        return r;

    /* Force does not wait for good will, unless it is told to. */
    if (GIVEN(invocation, FORCE) && !GIVEN(invocation, GRACE))
        invocation->text[OPTION_GRACE] = "0";
    r = holders_end(invocation, answer.reply->lease);
    if (GIVEN(invocation, FORCE)) {
        answer_clear(&answer);
        if (r < 0)
            complain("%s; freeing the devices all the same",
                     strbuf_text(&invocation->connection.why));
        r = revoke_send(invocation, id, true, &answer);
        return r == -ESTALE ? 0 : r;
    }
    if (r == 0)
        r = query_await_end(&invocation->connection, id, clock_now() + END_PATIENCE);
    if (r == -ETIMEDOUT)
        r = FAIL(invocation, -EPERM, "processes that you cannot see still keep it");
    if (r == -EPERM || r == -EBUSY)
        return FAIL(invocation, r,
                    "lease %" PRIu64 " is revoked, but %s. Its devices are free when its processes "
                    "have ended, or at once with --force",
                    id, strbuf_text(&invocation->connection.why));
    return r;
}

const struct command command_revoke = {"revoke",
                                       "ID",
                                       "End a lease and its processes: TERM, then KILL",
                                       TAKES(GRACE) | TAKES(FORCE),
                                       1,
                                       1,
                                       revoke_run};
