/*
 * The process's lease. The library attaches to it once, when a loader first calls, and from then on
 * holds it: so a worker that outlives its launcher keeps the lease.
 */
#pragma once

#include "client/connection/granted.h"
#include "client/connection/wire.h"

enum {
    SHARES_MAX = 17
}; /* a lease and all that it can be inside */

/* The lease, or one around it, that limits memory. */
struct share {
    uint64_t size;
    int lifeline;
    uint64_t inode;
    struct view_list views;
};

struct attachment {
    struct granted granted;          /* has no platforms if the lease could not be had */
    struct share shares[SHARES_MAX]; /* innermost first */
    size_t share_count;
};

const struct attachment *attachment_get(void);
/* Answers as clGetPlatformIDs() does. */
cl_int platforms_answer(const struct platform_list *list, cl_uint room, cl_platform_id *platforms,
                        cl_uint *count);
/* Says why the program sees no device. The layer has no other way to tell. */
void refusal_print(const char *format, ...) PRINTF(1, 2);
