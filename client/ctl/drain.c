/* `drain`, `undrain` and `rescan`: an administrator's hold on the inventory. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "client/connection/query.h"
#include "client/ctl/commands.h"

static int drain_send(struct invocation *invocation, bool drained)
{
    if (GIVEN(invocation, ALL) == (invocation->operand_count > 0) ||
        (invocation->operand_count && !*invocation->operands[0]))
        return FAIL(invocation, -EINVAL, "`%s` needs either a device or --all",
                    invocation->command->name);
    Cldev__Drain drain = CLDEV__DRAIN__INIT;
    drain.drained = drained;
    if (invocation->operand_count)
        drain.device = invocation->operands[0];
    if (GIVEN(invocation, REASON))
        drain.reason = (char *)invocation->text[OPTION_REASON];
    return connection_do(&invocation->connection, &REQUEST(DRAIN, drain, &drain), CALL_PATIENCE);
}

/* No new lease starts on a drained device, so those of one listing are all there are. */
static int drain_await(struct invocation *invocation)
{
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    int r = query_devices(&invocation->connection, NULL, &answer);
    if (r == 0 && *answer.reply->devices->blocked)
        complain("waiting, since %s", answer.reply->devices->blocked);
    /* That lease may be on any device. */
    while (r == 0 && *answer.reply->devices->blocked) {
        poll(NULL, 0, SECOND / 4);
        answer_clear(&answer);
        r = query_devices(&invocation->connection, NULL, &answer);
    }
    for (size_t i = 0; r == 0 && i < answer.reply->devices->n_devices; i++) {
        const Cldev__Device *device = answer.reply->devices->devices[i];
        if (device->n_leases == 0 ||
            (invocation->operand_count && strcasecmp(device->id, invocation->operands[0]) != 0))
            continue;
        complain("waiting for %s, which is %s", device->id, device->reason);
        for (size_t j = 0; r == 0 && j < device->n_leases; j++)
            r = query_await_end(&invocation->connection, device->leases[j], NEVER);
    }
    return r;
}

static int drain_run(struct invocation *invocation)
{
    int r = drain_send(invocation, true);
    return r == 0 && GIVEN(invocation, UNTIL_FREE) ? drain_await(invocation) : r;
}

static int undrain_run(struct invocation *invocation)
{
    return drain_send(invocation, false);
}

static int rescan_run(struct invocation *invocation)
{
    Cldev__Empty now = CLDEV__EMPTY__INIT;
    return connection_do(&invocation->connection, &REQUEST(RESCAN, rescan, &now), 10 * MINUTE);
}

const struct command command_drain = {
    "drain",
    "[DEVICE]",
    "Grant a device no more, until it is undrained; running leases go on",
    TAKES(ALL) | TAKES(REASON) | TAKES(UNTIL_FREE),
    0,
    1,
    drain_run};
const struct command command_undrain = {
    "undrain", "[DEVICE]", "Grant a drained device again", TAKES(ALL), 0, 1, undrain_run};
const struct command command_rescan = {"rescan", "", "Look for devices again", 0, 0, 0, rescan_run};
