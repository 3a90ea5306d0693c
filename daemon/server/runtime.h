/*
 * The daemon's folders. Beside the socket is SOCKET.d, with the lock that makes a daemon the only
 * one on its socket, the inventory, and leases/, which holds the lifelines and their records. What
 * must outlast a reboot is in the state folder.
 */
#pragma once

#include "common/strbuf.h"

struct server;

struct runtime {
    int dir, leases_dir, state_dir;
    int lock, claim, watcher;
    char boot_id[40];
    uint64_t pid_namespace;
    struct event *repair_timer;
};

void runtime_init(struct runtime *runtime);
int runtime_open(struct server *server, struct strbuf *why);
/* From now on, puts the folder and the socket back if they are removed. */
void runtime_watch(struct server *server);
void runtime_clear(struct runtime *runtime);
