/*
 * Processes that have released a lease and live on. They often keep a context on the card, which is
 * no use of it. The list is stored, since nothing else would tell a later daemon.
 */
#pragma once

#include <sys/types.h>

#include "common/alloc.h"

struct server;
struct process;

struct former_holders {
    VECTOR(uint32_t) pids;
    VECTOR(uint64_t) starts;
    size_t prune_at;
};

void former_holders_load(struct server *server);
void former_holders_add(struct server *server, const struct process *process);
bool former_holders_have(const struct former_holders *former, pid_t pid);
void former_holders_clear(struct former_holders *former);
