/*
 * A simulated libOpenCL.so.1 that ignores layers, as CUDA's does. It loads the one driver that
 * OCL_ICD_FILENAMES names, and has only the calls that list devices.
 */
#include <dlfcn.h>

#include "common/cl/driver.h"

static platform_lister *lister_get(void)
{
    void *driver = dlopen(getenv("OCL_ICD_FILENAMES"), RTLD_LAZY);
    void *(*lookup)(const char *) = dlsym(driver, "clGetExtensionFunctionAddress");
    platform_lister *volatile lister = lookup("clIcdGetPlatformIDsKHR"); /* not a tail call */
    return lister;
}

EXPORT cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    return lister_get()(room, platforms, count);
}

EXPORT cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                             cl_device_id *devices, cl_uint *count)
{
    return driver_calls(platform)->clGetDeviceIDs(platform, type, room, devices, count);
}

EXPORT cl_int clGetDeviceInfo(cl_device_id device, cl_device_info query, size_t room, void *answer,
                              size_t *size)
{
    return driver_calls(device)->clGetDeviceInfo(device, query, room, answer, size);
}
