/* The library as a layer: what a loader calls to put it in place. */
#include "client/layer/layer.h"

#include <CL/cl_layer.h>
#include <string.h>

const cl_icd_dispatch *next;

EXPORT cl_int CL_API_CALL clGetLayerInfo(cl_layer_info query, size_t room, void *answer,
                                         size_t *size)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (query != CL_LAYER_API_VERSION || (answer && room < sizeof(version)))
        return CL_INVALID_VALUE;
    if (answer)
        memcpy(answer, &version, sizeof(version));
    if (size)
        *size = sizeof(version);
    return CL_SUCCESS;
}

/*
 * ocl-icd 2.3.1 cuts OPENCL_LAYERS at its colons in place, so that child processes would lose the
 * user's own layers. The gate is loaded before that, and a copy made then is put back afterwards.
 */
static char *layers_whole;

__attribute__((constructor)) static void layers_remember(void)
{
    const char *layers = getenv("OPENCL_LAYERS");
    if (layers && strchr(layers, ':'))
        layers_whole = strdup(layers);
}

/* Never fails, since a loader would then go on without the layer and show every device. */
EXPORT cl_int CL_API_CALL clInitLayer(cl_uint entries, const cl_icd_dispatch *below,
                                      cl_uint *entries_out, const cl_icd_dispatch **calls_out)
{
    static cl_icd_dispatch calls, below_copy, nothing;
    *entries_out = sizeof(calls) / sizeof(void *);
    /* Named twice, it steps aside the second time. */
    *calls_out = next ? &nothing : &calls;
    if (next)
        return CL_SUCCESS;

    memcpy(&below_copy, below, LESSER(entries * sizeof(void *), sizeof(below_copy)));
    next = &below_copy;
    if (layers_whole)
        setenv("OPENCL_LAYERS", layers_whole, true);
    visibility_hook(&calls);
    if (attachment_get()->share_count)
        memory_hook(&calls);
    return CL_SUCCESS;
}
