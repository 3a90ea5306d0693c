/*
 * Devices that compute, by handing the work to a real driver, and the flaws that they can have. The
 * objects are the real driver's, so this serves only a caller that keeps to the platform's calls.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/sim/sim.h"

static const cl_icd_dispatch *real;
static cl_device_id real_device;
static const json_t *answers; /* of the device that has the last context */
static char launched[64];     /* the last kernel's name */

static bool has_flaw(const char *name)
{
    const char *kernel = text_of(answers, "flaw_in");
    return strcmp(text_of(answers, "flaw"), name) == 0 &&
           (!*kernel || strcmp(kernel, launched) == 0);
}

static cl_int program_build(cl_program program, cl_uint count, const cl_device_id *devices,
                            const char *options, void (*notify)(cl_program, void *), void *data)
{
    return real->clBuildProgram(program, 0, NULL, has_flaw("no_build") ? "-Dfloat=)" : options,
                                notify, data);
}

static cl_int build_describe(cl_program program, cl_device_id device, cl_program_build_info query,
                             size_t room, void *answer, size_t *size)
{
    return real->clGetProgramBuildInfo(program, real_device, query, room, answer, size);
}

static cl_int kernel_describe(cl_kernel kernel, cl_device_id device,
                              cl_kernel_work_group_info query, size_t room, void *answer,
                              size_t *size)
{
    return real->clGetKernelWorkGroupInfo(kernel, real_device, query, room, answer, size);
}

static cl_command_queue queue_create(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *error)
{
    return real->clCreateCommandQueue(context, real_device, properties, error);
}

static cl_int kernel_launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                            const size_t *offset, const size_t *items, const size_t *group,
                            cl_uint count, const cl_event *after, cl_event *event)
{
    real->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof(launched), launched, NULL);
    if (has_flaw("crash")) {
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    while (has_flaw("hang"))
        pause();
    if (has_flaw("idle"))
        return real->clEnqueueMarker(queue, event);
    return real->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, items, group, count,
                                        after, event);
}

static cl_int events_await(cl_uint count, const cl_event *events)
{
    cl_int error = real->clWaitForEvents(count, events);
    return has_flaw("error") ? CL_OUT_OF_RESOURCES : error;
}

static cl_int buffer_read(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *content, cl_uint count, const cl_event *after,
                          cl_event *event)
{
    cl_int error = real->clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, size, content, count,
                                             after, event);
    if (has_flaw("wrong"))
        ((char *)content)[size - 4] ^= 1;
    return error;
}

static cl_context context_create(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *data, cl_int *error)
{
    answers = devices[0]->answers;
    FILE *log = getenv("SIM_CONTEXTS") ? fopen(getenv("SIM_CONTEXTS"), "ae") : NULL;
    if (log) {
        fprintf(log, "%d %s\n", getpid(), text_of(answers, "CL_DRIVER_VERSION"));
        fclose(log);
    }
    if (!has_flaw("busy"))
        return real->clCreateContext(NULL, 1, &real_device, notify, data, error);
    if (error)
        *error = CL_DEVICE_NOT_AVAILABLE;
    return NULL;
}

void compute_install(cl_icd_dispatch *calls)
{
    const char *name = text_of(sim_platform.answers, "computes");
    if (!*name)
        return;
    void *(*lookup)(const char *) = dlsym(dlopen(name, RTLD_LAZY), "clGetExtensionFunctionAddress");
    cl_platform_id platform;
    ((clIcdGetPlatformIDsKHR_fn)lookup("clIcdGetPlatformIDsKHR"))(1, &platform, NULL);
    real = platform->calls;
    real->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &real_device, NULL);

    cl_icd_dispatch own = *calls;
    *calls = *real;
    calls->clGetPlatformInfo = own.clGetPlatformInfo;
    calls->clGetDeviceIDs = own.clGetDeviceIDs;
    calls->clGetDeviceInfo = own.clGetDeviceInfo;
    calls->clRetainDevice = own.clRetainDevice;
    calls->clReleaseDevice = own.clReleaseDevice;
    calls->clCreateContext = context_create;
    calls->clCreateCommandQueue = queue_create;
    calls->clBuildProgram = program_build;
    calls->clGetProgramBuildInfo = build_describe;
    calls->clGetKernelWorkGroupInfo = kernel_describe;
    calls->clEnqueueNDRangeKernel = kernel_launch;
    calls->clWaitForEvents = events_await;
    calls->clEnqueueReadBuffer = buffer_read;
}
