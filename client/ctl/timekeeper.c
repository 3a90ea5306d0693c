/* What `run` leaves behind for a lease with a time limit. It ends the job when the time is up. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "client/connection/query.h"
#include "client/ctl/commands.h"
#include "client/ctl/holders.h"
#include "common/system.h"
#include "common/units.h"

/* As `run` writes it: id, expiry, pid, the pid's start time, and the lifeline's device and inode.
 */
static int job_parse(char *text, Cldev__Lease *lease)
{
    uint64_t pid;
    uint64_t *const fields[] = {
        &lease->id,          &lease->expires_at,      &pid,
        &lease->pid_started, &lease->lifeline_device, &lease->lifeline_inode};
    for (size_t i = 0; i < COUNT(fields); i++)
        if (!text || count_parse(strsep(&text, ","), fields[i]) < 0)
            return -EINVAL;
    lease->pid = (uint32_t)pid;
    lease->pid_namespace = process_namespace();
    return 0;
}

static bool job_is_running(const Cldev__Lease *lease)
{
    CLEANUP(holders_clear) struct holders holders = {0};
    holders_find(&holders, &lease, 1);
    return holders.found.count;
}

/* Follows the daemon's word, which takes in renewals, and without a daemon its own clock. */
static bool expiry_await(struct connection *connection, Cldev__Lease *lease)
{
    for (;;) {
        CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
        uint64_t seen = connection->notices;
        int r =
            connection_attach(connection, lease->id, CLDEV__ATTACH__ROLE__OBSERVE, false, &answer);
        if (r == 0 && answer.reply->lease->notice > CLDEV__LEASE__NOTICE__LOST &&
            answer.reply->lease->expires_at <= (uint64_t)clock_wall() + SECOND / 5)
            return true;
        if (r == 0) {
            lease->expires_at = answer.reply->lease->expires_at;
            /* Any notice, or a broken connection, is reason to ask again. */
            query_await_notice(connection, seen,
                               clock_now() + GREATER((int64_t)lease->expires_at - clock_wall(), 0) +
                                   SECOND);
        } else if (r == -ESTALE || !job_is_running(lease)) {
            return false;
        } else if ((uint64_t)clock_wall() >= lease->expires_at) {
            return true;
        } else {
            poll(NULL, 0, SECOND / 2);
        }
    }
}

static int timekeeper_run(struct invocation *invocation)
{
    Cldev__Lease lease = CLDEV__LEASE__INIT;
    if (job_parse(invocation->operands[0], &lease) < 0)
        return FAIL(invocation, -EINVAL, "`timekeeper` is started by `cldevctl run`");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    if (!expiry_await(&invocation->connection, &lease))
        return 0;
    complain("the time of lease %" PRIu64 " is up; ending its processes", lease.id);
    return holders_end(invocation, &lease);
}

const struct command command_timekeeper = {"timekeeper",  "JOB", NULL, TAKES(GRACE), 1, 1,
                                           timekeeper_run};
