/*
 * The library as a driver. Under `cldevctl run` it is the only one that a loader loads, and its
 * platforms are those of the granted drivers. So no other driver is started; and where the layer
 * will not be active, which a loader would not mention, the gate stays shut and says so.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "client/layer/attachment.h"

static struct platform_list offered;
static void *(*lookups[PLATFORMS_MAX])(const char *name);
static const void *loader_code;

static bool layer_will_be_active(void)
{
    const char *layers = getenv("OPENCL_LAYERS");
    return layers && strstr(layers, "libcldev-layer.so") && loader_has_layers(loader_code);
}

/* Whether a vendor mask, or the lease's having them all, leaves a platform only the granted
 * devices. */
static bool is_confined_already(const struct granted_platform *platform)
{
    cl_platform_id id = platform->devices[0]->platform;
    cl_uint count = 0;
    return driver_calls(id)->clGetDeviceIDs(id, CL_DEVICE_TYPE_ALL, 0, NULL, &count) ==
               CL_SUCCESS &&
           count == platform->count;
}

static int platform_offer(const struct granted_platform *platform, bool has_layer,
                          struct strbuf *why)
{
    int r = granted_find_directly(platform, why);
    if (r < 0)
        return r;
    if (!has_layer && (attachment_get()->share_count || !is_confined_already(platform))) {
        Dl_info loader = {.dli_fname = "unknown"};
        dladdr(loader_code, &loader);
        return strbuf_fail(why, -1, "it cannot be confined to its lease, since %s%s",
                           loader_has_layers(loader_code)
                               ? "OPENCL_LAYERS was changed"
                               : "layers are not supported by its OpenCL loader, ",
                           loader_has_layers(loader_code) ? "" : loader.dli_fname);
    }
    struct platform_list all;
    driver_open(view_text(platform->devices[0]->view, PROP_DRIVER), &all, why);
    lookups[offered.count] = all.lookup;
    offered.at[offered.count++] = platform->devices[0]->platform;
    return 0;
}

static void gate_open(void)
{
    const struct granted *granted = &attachment_get()->granted;
    bool has_layer = layer_will_be_active();
    AUTO_STRBUF struct strbuf why = {0};
    for (size_t i = 0; i < granted->platform_count; i++)
        if (platform_offer(&granted->platforms[i], has_layer, &why) < 0) {
            refusal_print("%s", strbuf_text(&why));
            offered.count = 0;
            return;
        }
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

static cl_int CL_API_CALL gate_list(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    pthread_once(&once, gate_open);
    return platforms_answer(&offered, room, platforms, count);
}

static cl_int CL_API_CALL gate_describe(cl_platform_id platform, cl_platform_info query,
                                        size_t room, void *answer, size_t *size)
{
    return driver_calls(platform)->clGetPlatformInfo(platform, query, room, answer, size);
}

EXPORT void *CL_API_CALL clGetExtensionFunctionAddress(const char *name)
{
    if (!loader_code)
        loader_code = __builtin_return_address(0);
    if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0)
        return (void *)gate_list;
    if (strcmp(name, "clGetPlatformInfo") == 0)
        return (void *)gate_describe;

    pthread_once(&once, gate_open);
    void *function = NULL;
    for (cl_uint i = 0; !function && i < offered.count; i++)
        function = lookups[i] ? lookups[i](name) : NULL;
    return function;
}
