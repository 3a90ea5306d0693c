/* A lease as a message. */
#pragma once

#include "daemon/server/lease.h"

/* What a description has besides the lease's state. */
enum {
    DESCRIBE_GRANT = 1,       /* how its caller finds the devices, or why it waits */
    DESCRIBE_CONFINED = 2,    /* the same for the layer */
    DESCRIBE_ENVIRONMENT = 4, /* what confines a command */
    DESCRIBE_LISTING = 8,     /* who, what and when */
    DESCRIBE_LIVE = 16,       /* its processes, or its place in the queue */
};

/* What the lease's own client is sent. */
unsigned describe_for(const struct lease *lease);
Cldev__Lease *lease_describe(struct arena *arena, const struct lease *lease, unsigned parts);
/* Appends why it waits. */
void lease_describe_wait(const struct lease *lease, struct strbuf *out);
void peer_send_lease(struct peer *peer, uint32_t serial, Cldev__Lease *lease, int lifeline);
