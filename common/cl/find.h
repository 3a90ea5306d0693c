/* Finds granted devices again among what a driver lists in this process. Doubt is an error. */
#pragma once

#include "common/cl/driver.h"

struct wanted {
    const struct view *view; /* as the daemon saw it */
    /* Its position and its look-alikes' number where the lease or a vendor mask hides others. */
    uint32_t narrowed_position, narrowed_alike;
    /* The result; NULL until it is found. */
    cl_platform_id platform;
    cl_device_id device;
};

/*
 * Searches `platforms` for all of `wanted`, which are views of one platform. `calls` is the table
 * of a loader or layer, or NULL to call each platform's own driver. Returns -ENXIO if none of the
 * platforms is theirs, and -ENODEV if a device is missing or in doubt.
 */
int devices_find(const cl_icd_dispatch *calls, const struct platform_list *platforms,
                 struct wanted *const *wanted, size_t count, struct strbuf *why);
