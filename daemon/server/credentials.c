#include "daemon/server/credentials.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>

#include "common/process.h"
#include "common/system.h"
#include "daemon/server/server.h"

struct process *peer_process(struct peer *peer)
{
    if (!peer->process) {
        struct process_status status = {0};
        if (peer->pid)
            process_status(peer->pid, &status);
        peer->process = process_get(peer->server, peer->pid, status.started);
    }
    return peer->process;
}

struct asker asker_make(const struct server *server, uint32_t uid, const uint32_t *groups,
                        size_t count)
{
    struct asker asker = {.groups = groups, .group_count = count};
    asker.administrator = uid == 0 || uid == server->uid;
    const struct group_list *admins = &server->config.admin_groups;
    for (size_t i = 0; i < admins->ids.count; i++)
        for (size_t j = 0; j < count; j++)
            asker.administrator |= admins->ids.at[i] == groups[j];
    return asker;
}

struct asker peer_asker(struct peer *peer)
{
    if (peer->groups.count == 0) {
        socklen_t size = 0;
        getsockopt(peer->fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
        peer->groups.at = xcalloc(size / sizeof(uint32_t) + 1, sizeof(uint32_t));
        if (size && getsockopt(peer->fd, SOL_SOCKET, SO_PEERGROUPS, peer->groups.at + 1, &size) < 0)
            size = 0;
        peer->groups.at[0] = peer->gid;
        peer->groups.count = size / sizeof(uint32_t) + 1;
    }
    return asker_make(peer->server, peer->user->account.uid, peer->groups.at, peer->groups.count);
}

int peer_check_administrator(struct peer *peer, const char *deed, struct strbuf *why)
{
    if (peer_asker(peer).administrator)
        return 0;
    return strbuf_fail(why, -EPERM,
                       "only an administrator (root, or a member of admin_group) may %s", deed);
}

int peer_find_lease(struct peer *peer, uint64_t id, struct lease **lease, struct strbuf *why)
{
    struct lease *found = lease_find(peer->server, id);
    if (!found || !found->lifeline)
        return strbuf_fail(why, -ESTALE,
                           "there is no lease %" PRIu64 ": it has ended, or is another daemon's",
                           id);
    if (found->user != peer->user && !peer_asker(peer).administrator)
        return strbuf_fail(why, -EPERM, "lease %" PRIu64 " belongs to %s", id,
                           found->user->account.name);
    *lease = found;
    return 0;
}
