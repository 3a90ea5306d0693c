/* The devices of a grant, ready to be looked for. Shared by the library and the layer. */
#pragma once

#include "common/cl/find.h"
#include "proto/cldev.pb-c.h"

/* The granted devices of one platform. */
struct granted_platform {
    struct wanted **devices;
    size_t count;
};

struct granted {
    struct view_list views;
    struct wanted *devices; /* in the grant's order */
    struct wanted **sorted; /* by platform, and there in the driver's order */
    struct granted_platform platforms[PLATFORMS_MAX]; /* in the order of their first devices */
    size_t platform_count;
};

int granted_decode(struct granted *granted, const Cldev__Lease *lease, struct strbuf *why);
void granted_clear(struct granted *granted);
/* Finds a platform's devices through its driver's library, without a loader. */
int granted_find_directly(const struct granted_platform *platform, struct strbuf *why);
