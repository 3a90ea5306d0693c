/*
 * A simulated OpenCL driver. Each copy of the library is one driver with one platform, which the
 * file LIBRARY.json beside it describes: the answers to its queries, keyed by their names, and
 * "devices" with theirs. A query whose key is absent fails with CL_INVALID_VALUE.
 *
 * Beyond the answers, a platform may have:
 *   "fault"          crash, abort, exit, hang, chatter, babble, flood, error, many or null
 *   "repeat"         N copies of each device, each with its own UUID and address
 *   "ignores_masks"  true, for a vendor's driver that does not obey that vendor's masks
 *   "computes"       the library of a real driver, whose first device then runs all kernels
 * A device that computes may have a "flaw", and with "flaw_in" only in the kernel of that name:
 *   wrong, idle, crash, hang, error   what a launch then does
 *   busy, no_build                    it refuses contexts, or programs
 * Each context on such a device adds its pid and CL_DRIVER_VERSION to the file SIM_CONTEXTS.
 * SIM_REVERSE in the environment reverses the order of the devices, and SIM_LOG names a file to
 * which each process that starts the driver adds a line.
 */
#pragma once

#include <CL/cl_icd.h>
#include <jansson.h>

#include "common/macros.h"

struct _cl_platform_id {
    const cl_icd_dispatch *calls;
    json_t *answers;
    cl_device_id devices;
    size_t count;
};

struct _cl_device_id {
    const cl_icd_dispatch *calls;
    const json_t *answers;
    uint32_t copy;
};

extern struct _cl_platform_id sim_platform;

cl_int answer_copy(const void *value, size_t length, size_t room, void *answer, size_t *size);
void queries_install(cl_icd_dispatch *calls);
void objects_install(cl_icd_dispatch *calls);
void compute_install(cl_icd_dispatch *calls);
/* Drops and reorders the platform's devices as its vendor's runtime would. */
void masks_obey(void);
/* The UUID as 32 hexadecimal digits; "" if it has none. */
void device_uuid(cl_device_id device, char text[33]);

static inline const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
