#include "client/connection/query.h"

#include <errno.h>
#include <poll.h>

#include "common/system.h"

int query_devices(struct connection *connection, Cldev__Want *want, struct answer *answer)
{
    Cldev__Empty all = CLDEV__EMPTY__INIT;
    return connection_call(connection,
                           want ? &REQUEST(LIST_DEVICES, list_devices, want)
                                : &REQUEST(LIST_ALL, list_all, &all),
                           CLDEV__REPLY__BODY_DEVICES, CALL_PATIENCE, answer);
}

int query_leases(struct connection *connection, struct answer *answer)
{
    Cldev__Empty all = CLDEV__EMPTY__INIT;
    return connection_call(connection, &REQUEST(LIST_LEASES, list_leases, &all),
                           CLDEV__REPLY__BODY_LEASES, CALL_PATIENCE, answer);
}

int query_explanation(struct connection *connection, Cldev__Want *want, struct answer *answer)
{
    return connection_call(connection, &REQUEST(EXPLAIN, explain, want),
                           CLDEV__REPLY__BODY_EXPLANATION, CALL_PATIENCE, answer);
}

void query_await_notice(struct connection *connection, uint64_t seen, int64_t deadline)
{
    while (connection->notices == seen && connection->wire.fd >= 0 && clock_now() < deadline)
        connection_pump(connection, deadline);
}

int query_await_end(struct connection *connection, uint64_t id, int64_t deadline)
{
    do {
        CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
        uint64_t seen = connection->notices;
        int r = connection_attach(connection, id, CLDEV__ATTACH__ROLE__OBSERVE, false, &answer);
        if (r == 0)
            query_await_notice(connection, seen, deadline);
        else if (r == -ECONNREFUSED)
            poll(NULL, 0, SECOND / 4);
        else
            return r == -ESTALE ? 0 : r;
    } while (clock_now() < deadline);
    return -ETIMEDOUT;
}
