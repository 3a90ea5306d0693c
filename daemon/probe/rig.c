#include "daemon/probe/rig.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cl/find.h"
#include "daemon/probe/channel.h"

static const char source[] =
#include "kernel-source.h"
    ;

void rig_announce(struct rig *rig, const char *step)
{
    rig->report.text = (char *)step;
    channel_send(&rig->report.base);
}

void rig_finish(struct rig *rig, Cldev__Calibration__Outcome outcome, const char *format, ...)
{
    struct strbuf text = {0};
    va_list arguments;
    va_start(arguments, format);
    strbuf_vadd(&text, format, arguments);
    va_end(arguments);
    rig->report.outcome = outcome;
    rig_announce(rig, strbuf_text(&text));
    _exit(EXIT_SUCCESS);
}

/* A driver that turns work down has not computed anything wrongly. */
static void expect_taken(struct rig *rig, cl_int error, const char *what)
{
    if (error != CL_SUCCESS)
        RIG_FINISH(rig, BUSY, "it refused %s (OpenCL error %d)", what, error);
}

static void expect_done(struct rig *rig, cl_int error)
{
    /* Buffers are lazy, so a card that others have filled says so only now. */
    if (error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY)
        expect_taken(rig, error, "memory");
    if (error != CL_SUCCESS)
        RIG_FINISH(rig, FAULTY, "it failed while %s (OpenCL error %d)", rig->report.text, error);
}

static void expect_built(struct rig *rig, cl_int error)
{
    if (error == CL_OUT_OF_HOST_MEMORY || error == CL_OUT_OF_RESOURCES)
        expect_taken(rig, error, "a program");
    if (error == CL_SUCCESS)
        return;

    static char log[ANSWER_MAX];
    if (rig->program)
        rig->calls->clGetProgramBuildInfo(rig->program, rig->device, CL_PROGRAM_BUILD_LOG,
                                          sizeof(log) - 1, log, NULL);
    const char *line = strstr(log, "error") ? strstr(log, "error") : log;
    RIG_FINISH(rig, UNTESTED, "its compiler did not build the kernels (OpenCL error %d)%s%.*s",
               error, *line ? ": " : "", (int)strcspn(line, "\n"), line);
}

bool rig_suits(const cl_icd_dispatch *calls)
{
    return calls->clCreateContext && calls->clCreateCommandQueue && calls->clCreateBuffer &&
           calls->clCreateProgramWithSource && calls->clBuildProgram &&
           calls->clGetProgramBuildInfo && calls->clCreateKernel && calls->clSetKernelArg &&
           calls->clGetKernelWorkGroupInfo && calls->clEnqueueNDRangeKernel &&
           calls->clEnqueueReadBuffer && calls->clWaitForEvents && calls->clGetEventProfilingInfo &&
           calls->clReleaseEvent;
}

static cl_platform_id device_find(struct rig *rig)
{
    struct strbuf why = {0};
    struct platform_list platforms;
    struct wanted wanted = {rig->view, (uint32_t)view_number(rig->view, PROP_POSITION),
                            (uint32_t)view_number(rig->view, PROP_ALIKE)};
    if (driver_open(view_text(rig->view, PROP_DRIVER), &platforms, &why) < 0)
        RIG_FINISH(rig, BUSY, "its driver %s", strbuf_text(&why));
    if (devices_find(NULL, &platforms, (struct wanted *[]){&wanted}, 1, &why) < 0)
        RIG_FINISH(rig, BUSY, "%s", strbuf_text(&why));
    rig->device = wanted.device;
    rig->calls = driver_calls(wanted.platform);
    if (!rig_suits(rig->calls))
        RIG_FINISH(rig, UNTESTED, "its driver cannot build programs");
    return wanted.platform;
}

static unsigned width_ask(const struct rig *rig, cl_device_info query)
{
    cl_uint native = 1, width = 16;
    rig->calls->clGetDeviceInfo(rig->device, query, sizeof(native), &native, NULL);
    while (width > 1 && width > native)
        width /= 2;
    return width;
}

static void program_build(struct rig *rig)
{
    rig->fp32_width = width_ask(rig, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
    rig->fp64_width = width_ask(rig, CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE);
    /* AMD's data-centre cards claim a width of 1, and reach their peak only with packed pairs. */
    if (rig->is_gpu && view_is(rig->view, PROP_VENDOR, "amd"))
        rig->fp32_width = GREATER(rig->fp32_width, 2);
    /* A GPU's widest load, or a CPU's cache line. */
    rig->read_width = rig->is_gpu ? 4 : 16;
    rig->steps = rig->is_gpu ? 32 : 4;
    AUTO_FREE char *options =
        xformat("-DHAS_FP64=%d -DFP32_WIDTH=%u -DFP64_WIDTH=%u -DREAD_WIDTH=%u -DGROUP_MAX=%d "
                "-DCHAINS=%d -DSTEPS=%u -DREADS=%d",
                view_number(rig->view, PROP_FP64) != 0, rig->fp32_width, rig->fp64_width,
                rig->read_width, GROUP_MAX, CHAINS, rig->steps, READS);
    cl_int error;
    rig->program = rig->calls->clCreateProgramWithSource(rig->context, 1, (const char *[]){source},
                                                         NULL, &error);
    if (error == CL_SUCCESS)
        error = rig->calls->clBuildProgram(rig->program, 0, NULL, options, NULL, NULL);
    expect_built(rig, error);
}

void rig_open(struct rig *rig, const struct view *view)
{
    *rig = (struct rig){.view = view,
                        .is_gpu = view_is(view, PROP_TYPE, "gpu"),
                        .is_emulator = view_is(view, PROP_TYPE, "emulator"),
                        .report = CLDEV__CALIBRATION__INIT};
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)device_find(rig), 0};
    cl_int error;
    rig->context = rig->calls->clCreateContext(properties, 1, &rig->device, NULL, NULL, &error);
    expect_taken(rig, error, "a context");
    rig->queue = rig->calls->clCreateCommandQueue(rig->context, rig->device,
                                                  CL_QUEUE_PROFILING_ENABLE, &error);
    if (error != CL_SUCCESS)
        rig->queue = rig->calls->clCreateCommandQueue(rig->context, rig->device, 0, &error);
    expect_taken(rig, error, "a queue");
    rig_announce(rig, "building the kernels");
    program_build(rig);
}

cl_mem rig_buffer(struct rig *rig, size_t size, void *content)
{
    cl_int error;
    cl_mem_flags flags = CL_MEM_READ_WRITE | (content ? CL_MEM_COPY_HOST_PTR : 0);
    cl_mem buffer = rig->calls->clCreateBuffer(rig->context, flags, size, content, &error);
    expect_taken(rig, error, "memory");
    return buffer;
}

void *rig_read(struct rig *rig, cl_mem buffer, size_t size)
{
    void *content = xcalloc(size, 1);
    expect_done(rig, rig->calls->clEnqueueReadBuffer(rig->queue, buffer, CL_TRUE, 0, size, content,
                                                     0, NULL, NULL));
    return content;
}

struct kernel rig_kernel(struct rig *rig, const char *name, size_t group, const cl_mem *buffers)
{
    cl_int error;
    struct kernel kernel = {rig->calls->clCreateKernel(rig->program, name, &error), group, 0};
    expect_built(rig, error);
    size_t most = 1;
    rig->calls->clGetKernelWorkGroupInfo(kernel.handle, rig->device, CL_KERNEL_WORK_GROUP_SIZE,
                                         sizeof(most), &most, NULL);
    while (kernel.group > GREATER(most, 1))
        kernel.group /= 2;
    for (; *buffers; buffers++)
        expect_taken(
            rig,
            rig->calls->clSetKernelArg(kernel.handle, kernel.arguments++, sizeof(cl_mem), buffers),
            "a buffer");
    return kernel;
}

/* clock_now() counts only milliseconds. */
static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static cl_ulong event_time(const struct rig *rig, cl_event event, cl_profiling_info query)
{
    cl_ulong time = 0;
    rig->calls->clGetEventProfilingInfo(event, query, sizeof(time), &time, NULL);
    return time;
}

double rig_launch(struct rig *rig, const struct kernel *kernel, size_t items,
                  const cl_uint *numbers, size_t count)
{
    const cl_icd_dispatch *calls = rig->calls;
    for (cl_uint i = 0; i < count; i++)
        expect_taken(rig,
                     calls->clSetKernelArg(kernel->handle, kernel->arguments + i, sizeof(cl_uint),
                                           &numbers[i]),
                     "an argument");
    cl_event event;
    double start = seconds_now();
    expect_taken(rig,
                 calls->clEnqueueNDRangeKernel(rig->queue, kernel->handle, 1, NULL, &items,
                                               &kernel->group, 0, NULL, &event),
                 "a launch");
    expect_done(rig, calls->clWaitForEvents(1, &event));
    double outer = seconds_now() - start;
    double inner = 1e-9 * (double)(event_time(rig, event, CL_PROFILING_COMMAND_END) -
                                   event_time(rig, event, CL_PROFILING_COMMAND_START));
    calls->clReleaseEvent(event);
    /* The device's clock leaves out the cost of the launch, but some drivers make its times up. */
    return inner <= outer && inner >= outer * 0.8 ? inner : outer;
}
