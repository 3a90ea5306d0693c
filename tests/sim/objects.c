/* Contexts, and buffers that take no memory. Nothing computes here. */
#include <string.h>

#include "tests/sim/sim.h"

struct _cl_context {
    const cl_icd_dispatch *calls;
    unsigned references;
    cl_uint count;
    cl_device_id devices[];
};

struct _cl_mem {
    const cl_icd_dispatch *calls;
    void (*destructor)(cl_mem, void *);
    void *data;
};

static void *made(void *object, cl_int *error)
{
    if (error)
        *error = CL_SUCCESS;
    return object;
}

static cl_context context_create(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *data, cl_int *error)
{
    cl_context context = malloc(sizeof(*context) + count * sizeof(cl_device_id));
    *context = (struct _cl_context){sim_platform.calls, 1, count};
    memcpy(context->devices, devices, count * sizeof(cl_device_id));
    return made(context, error);
}

static cl_int context_describe(cl_context context, cl_context_info query, size_t room, void *answer,
                               size_t *size)
{
    if (query == CL_CONTEXT_NUM_DEVICES)
        return answer_copy(&context->count, sizeof(cl_uint), room, answer, size);
    return query == CL_CONTEXT_DEVICES
               ? answer_copy(context->devices, context->count * sizeof(cl_device_id), room, answer,
                             size)
               : CL_INVALID_VALUE;
}

static cl_int context_retain(cl_context context)
{
    context->references++;
    return CL_SUCCESS;
}

static cl_int context_release(cl_context context)
{
    if (--context->references == 0)
        free(context);
    return CL_SUCCESS;
}

static cl_int device_keep(cl_device_id device)
{
    return CL_SUCCESS;
}

static cl_mem buffer_create(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *error)
{
    cl_mem buffer = calloc(1, sizeof(*buffer));
    buffer->calls = sim_platform.calls;
    return made(buffer, error);
}

static cl_int buffer_watch(cl_mem buffer, void (*destructor)(cl_mem, void *), void *data)
{
    buffer->destructor = destructor;
    buffer->data = data;
    return CL_SUCCESS;
}

static cl_int buffer_release(cl_mem buffer)
{
    if (buffer->destructor)
        buffer->destructor(buffer, buffer->data);
    free(buffer);
    return CL_SUCCESS;
}

void objects_install(cl_icd_dispatch *calls)
{
    calls->clCreateContext = context_create;
    calls->clGetContextInfo = context_describe;
    calls->clRetainContext = context_retain;
    calls->clReleaseContext = context_release;
    calls->clRetainDevice = device_keep;
    calls->clReleaseDevice = device_keep;
    calls->clCreateBuffer = buffer_create;
    calls->clSetMemObjectDestructorCallback = buffer_watch;
    calls->clReleaseMemObject = buffer_release;
}
