/* Hides every platform and device but the lease's, on every route to one. */
#include <pthread.h>

#include "client/layer/layer.h"

static struct platform_list visible; /* in step with the grant's platforms */
static const struct wanted **by_handle;

static int handle_compare(const void *a, const void *b)
{
    return ORDER((uintptr_t)(*(const struct wanted *const *)a)->device,
                 (uintptr_t)(*(const struct wanted *const *)b)->device);
}

static int platform_resolve(const struct granted_platform *platform,
                            const struct platform_list *below, struct strbuf *why)
{
    /* The gate has found them, unless the program was given other drivers than `run` gave it. */
    for (cl_uint i = 0; platform->devices[0]->device && i < below->count; i++)
        if (below->at[i] == platform->devices[0]->platform)
            return 0;
    return devices_find(next, below, platform->devices, platform->count, why);
}

static void devices_resolve(void)
{
    const struct granted *granted = &attachment_get()->granted;
    AUTO_STRBUF struct strbuf why = {0};
    struct platform_list below;
    if (platform_list_read(next->clGetPlatformIDs, &below, &why) < 0 || below.count == 0)
        return;
    for (size_t i = 0; i < granted->platform_count; i++) {
        if (platform_resolve(&granted->platforms[i], &below, &why) < 0) {
            refusal_print("%s", strbuf_text(&why));
            return;
        }
        visible.at[i] = granted->platforms[i].devices[0]->platform;
    }
    by_handle = calloc(granted->views.count + 1, sizeof(const struct wanted *));
    if (!by_handle)
        return;
    for (size_t i = 0; i < granted->views.count; i++)
        by_handle[i] = &granted->devices[i];
    qsort(by_handle, granted->views.count, sizeof(const struct wanted *), handle_compare);
    visible.count = (cl_uint)granted->platform_count;
}

static const struct platform_list *visible_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, devices_resolve);
    return &visible;
}

/* The lease's devices on a platform; the NULL platform is the first. NULL if it is not the lease's.
 */
static const struct granted_platform *platform_leased(cl_platform_id platform)
{
    for (cl_uint i = 0; i < visible_get()->count; i++)
        if (!platform || visible.at[i] == platform)
            return &attachment_get()->granted.platforms[i];
    return NULL;
}

ptrdiff_t device_leased(cl_device_id device)
{
    const struct granted *granted = &attachment_get()->granted;
    for (int depth = 0; device && visible_get()->count && depth < 16; depth++) {
        const struct wanted *key = &(struct wanted){.device = device};
        const struct wanted **found = bsearch(&key, by_handle, granted->views.count,
                                              sizeof(const struct wanted *), handle_compare);
        if (found)
            return *found - granted->devices;
        if (next->clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id), &device,
                                  NULL) != CL_SUCCESS)
            break;
    }
    return -1;
}

static cl_int CL_API_CALL platforms_list(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    return platforms_answer(visible_get(), room, platforms, count);
}

static cl_int CL_API_CALL platform_describe(cl_platform_id platform, cl_platform_info query,
                                            size_t room, void *answer, size_t *size)
{
    const struct granted_platform *leased = platform_leased(platform);
    return leased ? next->clGetPlatformInfo(leased->devices[0]->platform, query, room, answer, size)
                  : CL_INVALID_PLATFORM;
}

static bool device_is_of_type(cl_device_id device, cl_device_type wanted)
{
    cl_device_type type = 0;
    next->clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof(type), &type, NULL);
    return type & wanted & ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT;
}

static cl_int CL_API_CALL devices_list(cl_platform_id platform, cl_device_type type, cl_uint room,
                                       cl_device_id *devices, cl_uint *count)
{
    const struct granted_platform *leased = platform_leased(platform);
    if (!leased)
        return CL_INVALID_PLATFORM;
    /* The driver says what is a bad argument, so that its errors stay as they are. */
    cl_int error = next->clGetDeviceIDs(leased->devices[0]->platform, type, 0, NULL, &(cl_uint){0});
    if (error != CL_SUCCESS && error != CL_DEVICE_NOT_FOUND)
        return error;
    if (devices ? room == 0 : !count)
        return CL_INVALID_VALUE;

    cl_uint found = 0;
    for (size_t i = 0; i < leased->count; i++) {
        cl_device_id device = leased->devices[i]->device;
        if (type != CL_DEVICE_TYPE_ALL && !(i == 0 && (type & CL_DEVICE_TYPE_DEFAULT)) &&
            !device_is_of_type(device, type))
            continue;
        if (devices && found < room)
            devices[found] = device;
        found++;
    }
    if (count)
        *count = found;
    return found ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

typedef void CL_CALLBACK context_notifier(const char *, const void *, size_t, void *);

static cl_context CL_API_CALL context_create(const cl_context_properties *properties, cl_uint count,
                                             const cl_device_id *devices, context_notifier *notify,
                                             void *data, cl_int *error)
{
    for (cl_uint i = 0; devices && i < count; i++)
        if (devices[i] && device_leased(devices[i]) < 0)
            return creation_fail(error, CL_INVALID_DEVICE);
    return next->clCreateContext(properties, count, devices, notify, data, error);
}

static cl_context CL_API_CALL context_create_from_type(const cl_context_properties *properties,
                                                       cl_device_type type,
                                                       context_notifier *notify, void *data,
                                                       cl_int *error_out)
{
    cl_platform_id platform = NULL;
    bool named = false;
    for (size_t i = 0; properties && properties[i]; i += 2)
        if (properties[i] == CL_CONTEXT_PLATFORM) {
            platform = (cl_platform_id)properties[i + 1];
            named = true;
        }
    cl_uint count = 0;
    cl_int error =
        named && !platform ? CL_INVALID_PLATFORM : devices_list(platform, type, 0, NULL, &count);
    /* Without a platform, the first that has such a device will do. */
    for (cl_uint i = 1; !named && error == CL_DEVICE_NOT_FOUND && i < visible.count; i++)
        error = devices_list(platform = visible.at[i], type, 0, NULL, &count);
    if (error != CL_SUCCESS)
        return creation_fail(error_out, error);

    AUTO_FREE cl_device_id *devices = calloc(count + 1, sizeof(cl_device_id));
    if (!devices)
        return creation_fail(error_out, CL_OUT_OF_HOST_MEMORY);
    devices_list(platform, type, count, devices, NULL);
    return next->clCreateContext(properties, count, devices, notify, data, error_out);
}

static cl_int CL_API_CALL device_divide(cl_device_id device,
                                        const cl_device_partition_property *properties,
                                        cl_uint room, cl_device_id *parts, cl_uint *count)
{
    return device_leased(device) < 0
               ? CL_INVALID_DEVICE
               : next->clCreateSubDevices(device, properties, room, parts, count);
}

void visibility_hook(cl_icd_dispatch *calls)
{
    calls->clGetPlatformIDs = platforms_list;
    calls->clGetPlatformInfo = platform_describe;
    calls->clGetDeviceIDs = devices_list;
    calls->clCreateContext = context_create;
    calls->clCreateContextFromType = context_create_from_type;
    calls->clCreateSubDevices = device_divide;
}
