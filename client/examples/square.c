/*
 * Leases a device, squares some numbers on it and checks them.
 *
 *   cc square.c $(pkg-config --cflags --libs cldev-client) -o square && ./square 'gpu memory>=1G'
 */
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS /* clCreateCommandQueue, which every driver has */
#include <cldev.h>
#include <stdio.h>

enum {
    COUNT = 1024
};

static const char *source = "kernel void square(global int *x) {"
                            "    int i = get_global_id(0);"
                            "    x[i] = i * i;"
                            "}";

/* Returns how many of the results are right. A step that fails makes the later ones fail too. */
static int compute(cl_context context, cl_device_id device)
{
    int results[COUNT] = {-1}, right = 0;
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "square", NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof(results), NULL, NULL);
    if (buffer)
        clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){COUNT}, NULL, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof(results), results, 0, NULL, NULL);
    for (int i = 0; i < COUNT; i++)
        right += results[i] == i * i;

    clReleaseMemObject(buffer);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    return right;
}

int main(int argc, char **argv)
{
    struct cldev_client *client = NULL;
    struct cldev_lease *lease = NULL;
    cl_device_id device;
    cl_context context;
    int right = 0;

    cldev_client_new(NULL, &client);
    cldev_client_allow_personal(client, 1);
    if (cldev_acquire(client, argc > 1 ? argv[1] : "", -1, &lease) < 0 ||
        cldev_lease_device(lease, 0, &device) < 0 ||
        cldev_lease_create_context(lease, &context) < 0) {
        fprintf(stderr, "%s\n", cldev_client_error(client));
    } else {
        char name[256] = "";
        clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof(name) - 1, name, NULL);
        right = compute(context, device);
        printf("%s (%s): %d of %d results are right\n", cldev_lease_device_name(lease, 0), name,
               right, COUNT);
        clReleaseContext(context);
    }
    cldev_release(lease);
    cldev_client_free(client);
    return right != COUNT;
}
