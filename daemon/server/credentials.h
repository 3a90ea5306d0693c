/* Who a peer is, and what it may do. Identity comes from the kernel, never from the client. */
#pragma once

#include "daemon/server/lease.h"
#include "daemon/server/peer.h"

struct process *peer_process(struct peer *peer);
/* Without masks. It points into the peer. */
struct asker peer_asker(struct peer *peer);
struct asker asker_make(const struct server *server, uint32_t uid, const uint32_t *groups,
                        size_t count);

/* Returns -EPERM unless it is root, the daemon's own user or in admin_group. */
int peer_check_administrator(struct peer *peer, const char *deed, struct strbuf *why);
/* Finds a lease that the peer owns or administers; else -ESTALE or -EPERM. */
int peer_find_lease(struct peer *peer, uint64_t id, struct lease **lease, struct strbuf *why);
