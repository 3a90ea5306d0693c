/*
 * A plain OpenCL program, on the first GPU of any platform or else the first device.
 *
 *   context     only makes a context
 *   enqueue N   the host's time for one kernel enqueue
 *   job MS      computes for about that long, and prints when it began and ended
 */
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <string.h>

#include "tests/bench/timing.h"

enum {
    BATCH = 100
};

static cl_device_id device_pick(void)
{
    cl_platform_id platforms[16];
    cl_uint count = 0;
    cl_device_id device;
    clGetPlatformIDs(COUNT(platforms), platforms, &count);
    for (int any = 0; any < 2; any++)
        for (cl_uint i = 0; i < count && i < COUNT(platforms); i++)
            if (clGetDeviceIDs(platforms[i], any ? CL_DEVICE_TYPE_ALL : CL_DEVICE_TYPE_GPU, 1,
                               &device, NULL) == CL_SUCCESS)
                return device;
    require(false, "no device");
    return NULL;
}

static double batch_time(cl_command_queue queue, cl_kernel kernel, size_t items)
{
    /* Held behind an event, so that a CPU device's threads do not run into the timing. */
    cl_context context;
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    cl_event gate = clCreateUserEvent(context, NULL);
    clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL);
    double start = seconds();
    for (int i = 0; i < BATCH; i++)
        require(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL) ==
                    CL_SUCCESS,
                "an enqueue failed");
    double taken = seconds() - start;
    clSetUserEventStatus(gate, CL_COMPLETE);
    clReleaseEvent(gate);
    clFinish(queue);
    return taken / BATCH;
}

int main(int argc, char **argv)
{
    double began = seconds();
    cl_device_id device = device_pick();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    require(context, "no context");
    if (argc < 3)
        return 0;

    const char *source = "kernel void advance(global float *x) { x[get_global_id(0)] += 1; }";
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "advance", NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(float) << 22, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);

    long amount = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "job") == 0) {
        for (double until = seconds() + (double)amount / 1000; seconds() < until;)
            batch_time(queue, kernel, 1 << 22);
        printf("%.6f %.6f\n", began, seconds());
        return 0;
    }
    AUTO_FREE double *samples = calloc((size_t)amount / BATCH, sizeof(double));
    for (long i = 0; i < amount / BATCH; i++)
        samples[i] = batch_time(queue, kernel, 1);
    printf("%.10f\n", median(samples, (size_t)amount / BATCH));
    return 0;
}
