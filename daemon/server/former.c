#include "daemon/server/former.h"

#include <string.h>

#include "common/process.h"
#include "daemon/server/seal.h"
#include "daemon/server/server.h"

enum {
    PRUNE_LEAST = 16
};

static bool entry_lives(const struct former_holders *former, size_t i)
{
    struct process_status status;
    return process_status((pid_t)former->pids.at[i], &status) == 0 &&
           status.started == former->starts.at[i];
}

bool former_holders_have(const struct former_holders *former, pid_t pid)
{
    for (size_t i = 0; i < former->pids.count; i++)
        if (former->pids.at[i] == (uint32_t)pid && entry_lives(former, i))
            return true;
    return false;
}

static void entry_add(struct former_holders *former, uint32_t pid, uint64_t started)
{
    VECTOR_PUSH(former->pids, pid);
    VECTOR_PUSH(former->starts, started);
}

void former_holders_load(struct server *server)
{
    AUTO_ARENA struct arena arena = {0};
    Cldev__FormerRecord *record;
    if (seal_read(server->runtime.dir, "former", &arena, &cldev__former_record__descriptor,
                  &record) < 0 ||
        strcmp(record->boot_id, server->runtime.boot_id) != 0)
        return;
    for (size_t i = 0; i < record->n_pids && i < record->n_starts; i++)
        entry_add(&server->usage.former, record->pids[i], record->starts[i]);
}

void former_holders_add(struct server *server, const struct process *process)
{
    struct former_holders *former = &server->usage.former;
    uint32_t pid = (uint32_t)process->applicant.pid;
    for (size_t i = 0; i < former->pids.count; i++)
        if (former->pids.at[i] == pid && former->starts.at[i] == process->started)
            return;
    entry_add(former, pid, process->started);

    if (former->pids.count > GREATER(former->prune_at, PRUNE_LEAST)) {
        struct former_holders living = {0};
        for (size_t i = 0; i < former->pids.count; i++)
            if (entry_lives(former, i))
                entry_add(&living, former->pids.at[i], former->starts.at[i]);
        former_holders_clear(former);
        *former = living;
        former->prune_at = 2 * former->pids.count;
    }
    Cldev__FormerRecord record = CLDEV__FORMER_RECORD__INIT;
    record.boot_id = server->runtime.boot_id;
    record.pids = former->pids.at;
    record.starts = former->starts.at;
    record.n_pids = record.n_starts = former->pids.count;
    seal_write(server->runtime.dir, "former", &record.base, false);
}

void former_holders_clear(struct former_holders *former)
{
    free(former->pids.at);
    free(former->starts.at);
}
