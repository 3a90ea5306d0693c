/* The calls that only look. */
#pragma once

#include "client/connection/connection.h"

/* `want` NULL lists all devices. */
int query_devices(struct connection *connection, Cldev__Want *want, struct answer *answer);
int query_leases(struct connection *connection, struct answer *answer);
int query_explanation(struct connection *connection, Cldev__Want *want, struct answer *answer);

/* Waits until more than `seen` notices have come, the connection breaks, or the deadline. */
void query_await_notice(struct connection *connection, uint64_t seen, int64_t deadline);
/* Waits for a lease to end, through restarts of the daemon. Returns 0 or -ETIMEDOUT. */
int query_await_end(struct connection *connection, uint64_t id, int64_t deadline);
