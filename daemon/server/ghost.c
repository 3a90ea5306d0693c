#include "daemon/server/ghost.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "common/paths.h"
#include "common/system.h"
#include "common/text.h"
#include "daemon/log.h"
#include "daemon/server/server.h"

/* A file that says that the folder has every open lifeline, so that a start need not look further.
 */
#define WHOLE_MARK "whole"
/* Nothing signals the end of a FIFO that cannot be opened. */
#define POLL (SECOND / 5)

struct sighted {
    uint64_t inode;
    bool known;
};

static int by_inode(const void *a, const void *b)
{
    return ORDER(((const struct sighted *)a)->inode, ((const struct sighted *)b)->inode);
}

/* The lifelines that are open on the machine, each once. */
static struct sighted *locks_read(uint64_t signature, size_t *count)
{
    /* A line ends "MAJOR:MINOR:INODE START END". */
    AUTO_FREE char *range = xformat(" %" PRIu64 " %" PRIu64 "\n", signature, signature);
    AUTO_FCLOSE FILE *locks = fopen("/proc/locks", "re");
    VECTOR(struct sighted) all = {0};
    for (char line[256]; locks && fgets(line, sizeof(line), locks);)
        if (strstr(line, range))
            VECTOR_PUSH(all, ((struct sighted){strtoull(strrchr(line, ':') + 1, NULL, 10), false}));
    VECTOR_SORT(all, by_inode);
    *count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || by_inode(&all.at[i - 1], &all.at[i]))
            all.at[(*count)++] = all.at[i];
    return all.at;
}

static bool inode_claim(struct sighted *open, size_t count, uint64_t inode)
{
    struct sighted *found =
        count ? bsearch(&(struct sighted){inode, false}, open, count, sizeof(*open), by_inode)
              : NULL;
    if (found)
        found->known = true;
    return found;
}

static void on_poll(int fd, short what, void *context)
{
    struct server *server = context;
    struct lifelines *lifelines = &server->lifelines;
    size_t count, ghosts = 0, former = 0;
    AUTO_FREE struct sighted *open = locks_read(lifelines->signature, &count);
    struct lifeline *lifeline;
    LIST_FOREACH (lifeline, &lifelines->used, link) {
        inode_claim(open, count, lifeline->inode);
        if (!lifeline->former_inode)
            continue;
        if (inode_claim(open, count, lifeline->former_inode)) {
            former++;
        } else {
            lifeline->former_inode = 0;
            event_active(lifeline->event, EV_READ, 0);
        }
    }
    for (size_t i = 0; i < count; i++)
        ghosts += !open[i].known;

    if (ghosts && !lifelines->ghosts)
        log_line("%zu lifelines are open that belong to a personal daemon or to a removed runtime "
                 "folder; nothing is granted until they close",
                 ghosts);
    if (!ghosts && lifelines->ghosts)
        log_line("the last of those lifelines has closed");
    lifelines->ghosts = ghosts;
    if (ghosts || former)
        timer_arm(lifelines->ghost_timer, POLL);
    else
        file_replace(server->runtime.leases_dir, WHOLE_MARK, "", 0, false);
}

/* Whether it is the system's daemon or a personal one, which all hand out the same devices. */
static bool is_machines_own(const struct server *server)
{
    return server->options.personal ||
           strcmp(server->options.socket, path_system_socket().text) == 0;
}

void ghosts_seek(struct server *server, bool fifo_missing)
{
    if (fifo_missing)
        unlinkat(server->runtime.leases_dir, WHOLE_MARK, 0);
    if (is_machines_own(server) || faccessat(server->runtime.leases_dir, WHOLE_MARK, F_OK, 0) < 0)
        on_poll(-1, EV_TIMEOUT, server);
}

void ghosts_mark(const struct server *server, int fd)
{
    struct flock mark = {
        .l_type = F_RDLCK, .l_start = (off_t)server->lifelines.signature, .l_len = 1};
    fcntl(fd, F_OFD_SETLK, &mark);
}

void ghosts_init(struct server *server)
{
    /* The same for every daemon of these devices, but not for one in another container. */
    struct path system = path_system_socket();
    const char *socket = is_machines_own(server) ? system.text : server->options.socket;
    uint64_t hash = hash_bytes(HASH_START, socket, strlen(socket));
    server->lifelines.signature =
        hash_bytes(hash, &server->runtime.pid_namespace, sizeof(uint64_t)) >> 2;
    server->lifelines.ghost_timer = server_event(server, -1, 0, on_poll);
}
