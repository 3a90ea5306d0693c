/* A user's own layer, which shows that it is active by changing every device's vendor id to 4242.
 */
#include <CL/cl_layer.h>
#include <string.h>

#include "common/macros.h"

static const cl_icd_dispatch *next;

static cl_int device_describe(cl_device_id device, cl_device_info query, size_t room, void *answer,
                              size_t *size)
{
    cl_int error = next->clGetDeviceInfo(device, query, room, answer, size);
    if (query == CL_DEVICE_VENDOR_ID && answer)
        memcpy(answer, &(cl_uint){4242}, sizeof(cl_uint));
    return error;
}

EXPORT cl_int clGetLayerInfo(cl_layer_info query, size_t room, void *answer, size_t *size)
{
    if (query != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    memcpy(answer, &(cl_layer_api_version){CL_LAYER_API_VERSION_100}, sizeof(cl_layer_api_version));
    return CL_SUCCESS;
}

EXPORT cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *below, cl_uint *entries_out,
                          const cl_icd_dispatch **calls_out)
{
    static const cl_icd_dispatch calls = {.clGetDeviceInfo = device_describe};
    next = below;
    *entries_out = sizeof(calls) / sizeof(void *);
    *calls_out = &calls;
    return CL_SUCCESS;
}
