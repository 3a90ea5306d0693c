/* OpenCL drivers, opened and called without a loader. */
#pragma once

#include <CL/cl_icd.h>

#include "common/view.h"

/* Every object of an installable driver starts with a pointer to that driver's calls. */
static inline const cl_icd_dispatch *driver_calls(const void *object)
{
    return *(const cl_icd_dispatch *const *)object;
}

/* No machine comes near these; they bound what a driver's rubbish can cost. */
enum {
    PLATFORMS_MAX = 64,
    DEVICES_MAX = 1 << 18,
    ANSWER_MAX = 1 << 16, /* bytes in the answer to one query */
};

struct platform_list {
    cl_platform_id at[PLATFORMS_MAX];
    cl_uint count;
    void *(*lookup)(const char *name); /* a driver's clGetExtensionFunctionAddress, if it has one */
};

/*
 * Loads a driver's library, for good, and lists its platforms. Returns -ENOENT if it cannot be
 * loaded, and -EPROTO if it does not behave as a driver.
 */
int driver_open(const char *library, struct platform_list *platforms, struct strbuf *why);
typedef cl_int CL_API_CALL platform_lister(cl_uint room, cl_platform_id *platforms, cl_uint *count);
/* Lists platforms through a loader's or a driver's entry point. */
int platform_list_read(platform_lister *list, struct platform_list *platforms, struct strbuf *why);

/* Whether the ICD loader whose code is at `address` supports layers. CUDA's ignores them. */
bool loader_has_layers(const void *address);

/* The devices of one platform, each with its view. */
struct listing {
    cl_device_id *devices;
    struct view_list views;
};

/*
 * Reads a platform's devices through `calls`, and settles their identities. A query that fails
 * leaves one property unknown, and does not hide the device.
 */
int listing_read(const cl_icd_dispatch *calls, cl_platform_id platform, struct listing *listing,
                 struct strbuf *why);
void listing_clear(struct listing *listing);
/* Sets the platform's own properties in `view`. */
void platform_read(const cl_icd_dispatch *calls, cl_platform_id platform, struct view *view);
