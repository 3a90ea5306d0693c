/* From a grant to OpenCL devices and contexts. */
#include <errno.h>
#include <pthread.h>

#include "client/lib/private.h"

/* Several drivers do not survive being started by two threads at once. */
static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

static int loader_find(const struct granted_platform *platform, struct strbuf *why)
{
    const cl_icd_dispatch loader = {.clGetPlatformInfo = clGetPlatformInfo,
                                    .clGetDeviceIDs = clGetDeviceIDs,
                                    .clGetDeviceInfo = clGetDeviceInfo};
    struct platform_list platforms;
    if (platform_list_read(clGetPlatformIDs, &platforms, why) < 0)
        return strbuf_fail(why, -ENXIO, "the OpenCL loader %s", strbuf_text(why));
    return devices_find(&loader, &platforms, platform->devices, platform->count, why);
}

/*
 * The granted driver alone is opened where possible, since the loader starts every driver, which is
 * slow and lets any of them crash the program. But layers exist only in the loader, and in a
 * container only the loader may know where the driver is.
 */
static int platform_find(struct cldev_lease *lease, size_t index)
{
    uint64_t bit = UINT64_C(1) << index;
    if (lease->found & bit)
        return 0;
    const struct granted_platform *platform = &lease->granted->platforms[index];
    const char *layers = getenv("OPENCL_LAYERS");
    bool by_loader = layers && *layers;
    struct strbuf *why = &lease->client->connection.why;

    pthread_mutex_lock(&driver_lock);
    int r = (by_loader ? loader_find : granted_find_directly)(platform, why);
    if (r == -ENXIO || (r < 0 && by_loader)) {
        by_loader = !by_loader;
        AUTO_STRBUF struct strbuf other = {0};
        r = (by_loader ? loader_find
                       : granted_find_directly)(platform, r == -ENXIO && !by_loader ? why : &other);
    }
    pthread_mutex_unlock(&driver_lock);
    if (r < 0)
        return r == -ENOMEM ? r : -ENODEV;
    lease->found |= bit;
    lease->by_loader |= by_loader ? bit : 0;
    return 0;
}

size_t cldev_lease_platform_count(struct cldev_lease *lease)
{
    return cldev_lease_device_count(lease) && lease_decode(lease) == 0
               ? lease->granted->platform_count
               : 0;
}

int cldev_lease_device(struct cldev_lease *lease, size_t index, cl_device_id *device)
{
    int r = lease_decode(lease);
    if (r < 0)
        return r;
    const struct granted *granted = lease->granted;
    if (!device || index >= granted->views.count)
        return client_fail(lease->client, -EINVAL,
                           "the lease has no device %zu, or there is nowhere to put it", index);
    size_t platform = 0;
    while (view_compare_platform(granted->platforms[platform].devices[0]->view,
                                 granted->views.at[index]))
        platform++;
    r = platform_find(lease, platform);
    if (r == 0)
        *device = granted->devices[index].device;
    return r;
}

int cldev_lease_create_platform_context(struct cldev_lease *lease, size_t index, cl_context *result)
{
    int r = lease_decode(lease);
    if (r == 0 && (!result || index >= lease->granted->platform_count))
        r = client_fail(lease->client, -EINVAL,
                        "the lease has no platform %zu, or there is nowhere to put the context",
                        index);
    if (r == 0)
        r = platform_find(lease, index);
    if (r < 0)
        return r;

    const struct granted *granted = lease->granted;
    const struct wanted *first = granted->platforms[index].devices[0];
    AUTO_FREE cl_device_id *devices = calloc(granted->platforms[index].count, sizeof(cl_device_id));
    if (!devices)
        return client_fail(lease->client, -ENOMEM, "out of memory");
    cl_uint count = 0;
    for (size_t i = 0; i < granted->views.count; i++)
        if (view_compare_platform(granted->views.at[i], first->view) == 0)
            devices[count++] = granted->devices[i].device;

    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)first->platform, 0};
    cl_int error = CL_SUCCESS;
    cl_context context =
        (lease->by_loader >> index & 1 ? clCreateContext
                                       : driver_calls(first->platform)->clCreateContext)(
            properties, count, devices, NULL, NULL, &error);
    if (!context)
        return client_fail(lease->client, -EIO, "%s cannot make a context on %s (OpenCL error %d)",
                           view_text(first->view, PROP_PLATFORM),
                           view_text(first->view, PROP_DEVICE), error);
    *result = context;
    return 0;
}

int cldev_lease_create_context(struct cldev_lease *lease, cl_context *context)
{
    if (cldev_lease_platform_count(lease) > 1)
        return client_fail(lease->client, -EINVAL,
                           "the lease spans %zu platforms, and a context only one; use "
                           "cldev_lease_create_platform_context()",
                           cldev_lease_platform_count(lease));
    return cldev_lease_create_platform_context(lease, 0, context);
}
