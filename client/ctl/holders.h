/* The processes that keep leases, found through /proc and signalled with the caller's own rights.
 */
#pragma once

#include "client/ctl/arguments.h"
#include "common/process.h"

struct holder {
    pid_t pid;
    struct process_status status;
    bool spared;               /* the daemon, or another that is ending the lease */
    const Cldev__Lease *lease; /* the one that it or an ancestor keeps */
};

struct holders {
    VECTOR(struct holder) found;
};

/*
 * Adds the leases' acquiring processes, whoever has one of their lifelines open or was started with
 * their environment, and the descendants of all those; and drops the processes that have exited.
 * The caller itself is never one of them.
 */
void holders_find(struct holders *holders, const Cldev__Lease *const *leases, size_t count);
/* Names the first few that keep `lease`, or with NULL any: "pid 7 (sleep), ...". */
void holders_name(const struct holders *holders, const Cldev__Lease *lease, struct strbuf *out);
/* Says why nothing is granted, and who is the cause where that can be seen. */
void blockade_describe(const Cldev__DeviceList *list, struct strbuf *out);
void holders_clear(struct holders *holders);

/*
 * Ends the processes of `lease` and of the leases inside it: TERM, and KILL after --grace. The
 * lease is kept until the last is gone. Returns -EPERM if some cannot be signalled.
 */
int holders_end(struct invocation *invocation, const Cldev__Lease *lease);
