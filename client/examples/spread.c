/* Leases every device of every platform, and gives each an equal part of one sum. */
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS /* clCreateCommandQueue, which every driver has */
#include <cldev.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    PART = 4096
};

static const char *source = "kernel void odd(global uint *x, uint first) {"
                            "    uint i = get_global_id(0);"
                            "    x[i] = 2 * (first + i) + 1;"
                            "}";

struct part {
    cl_command_queue queue;
    cl_uint results[PART];
};

/* Starts one part on each of the context's devices, without waiting. Returns how many those are. */
static size_t parts_start(cl_context context, struct part *parts, size_t first)
{
    size_t size = 0;
    clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, NULL, &size);
    cl_device_id *devices = malloc(size);
    if (!devices ||
        clGetContextInfo(context, CL_CONTEXT_DEVICES, size, devices, NULL) != CL_SUCCESS)
        size = 0;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, "", NULL, NULL);

    size_t count = size / sizeof(cl_device_id);
    for (size_t i = 0; i < count; i++) {
        struct part *part = &parts[first + i];
        cl_uint start = (cl_uint)(first + i) * PART;
        cl_kernel kernel = clCreateKernel(program, "odd", NULL);
        cl_mem buffer =
            clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof(part->results), NULL, NULL);
        if (buffer)
            clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
        clSetKernelArg(kernel, 1, sizeof(start), &start);
        part->queue = clCreateCommandQueue(context, devices[i], 0, NULL);
        clEnqueueNDRangeKernel(part->queue, kernel, 1, NULL, &(size_t){PART}, NULL, 0, NULL, NULL);
        clEnqueueReadBuffer(part->queue, buffer, CL_FALSE, 0, sizeof(part->results), part->results,
                            0, NULL, NULL);
        clFlush(part->queue);
        clReleaseMemObject(buffer);
        clReleaseKernel(kernel);
    }
    clReleaseProgram(program);
    free(devices);
    return count;
}

/* The first n odd numbers add up to n squared. */
static int sum_is_right(struct cldev_lease *lease)
{
    size_t count = cldev_lease_device_count(lease), started = 0;
    struct part *parts = calloc(count, sizeof(*parts));
    /* A context cannot span platforms, so there is one for each. */
    for (size_t platform = 0; parts && platform < cldev_lease_platform_count(lease); platform++) {
        cl_context context;
        if (cldev_lease_create_platform_context(lease, platform, &context) < 0)
            break;
        started += parts_start(context, parts, started);
        clReleaseContext(context);
    }

    unsigned long long sum = 0, terms = count * PART;
    for (size_t i = 0; i < started; i++) {
        clFinish(parts[i].queue);
        clReleaseCommandQueue(parts[i].queue);
        for (size_t j = 0; j < PART; j++)
            sum += parts[i].results[j];
    }
    free(parts);
    printf("%zu devices on %zu platforms: the sum is %s\n", started,
           cldev_lease_platform_count(lease), sum == terms * terms ? "right" : "wrong");
    return sum == terms * terms;
}

int main(int argc, char **argv)
{
    struct cldev_client *client = NULL;
    struct cldev_lease *lease = NULL;
    cldev_client_new(NULL, &client);
    cldev_client_allow_personal(client, 1);
    int right =
        cldev_acquire(client, argc > 1 ? argv[1] : "any mixed count=all", -1, &lease) == 0 &&
        sum_is_right(lease);
    if (!right)
        fprintf(stderr, "%s\n", cldev_client_error(client));
    cldev_release(lease);
    cldev_client_free(client);
    return !right;
}
