/* The OpenCL layer. Only the calls that lead to a device or allocate memory are hooked at all. */
#pragma once

#include "client/layer/attachment.h"

/* The calls below this layer. */
extern const cl_icd_dispatch *next;

/* The index in the grant of `device`, or of the device that it is a part of; -1 if it is not
 * leased. */
ptrdiff_t device_leased(cl_device_id device);

void visibility_hook(cl_icd_dispatch *calls);
void memory_hook(cl_icd_dispatch *calls);

/* Reports `error` as the calls that return an object do. */
static inline void *creation_fail(cl_int *error_out, cl_int error)
{
    if (error_out)
        *error_out = error;
    return NULL;
}
