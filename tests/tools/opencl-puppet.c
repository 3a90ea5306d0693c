/* A plain OpenCL program, which knows nothing of cldev. Buffers go on its first device. */
#include "tests/tools/puppet.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static cl_context context;
static void *objects[1024];
static size_t object_count;

static json_t *devices_describe(cl_platform_id platform, cl_device_type type)
{
    cl_device_id devices[64];
    cl_uint count = 0;
    cl_int error = clGetDeviceIDs(platform, type, COUNT(devices), devices, &count);
    json_t *list = json_array();
    for (cl_uint i = 0; error == CL_SUCCESS && i < count && i < COUNT(devices); i++)
        json_array_append_new(list, device_describe(devices[i]));
    return json_pack("{siso}", "error", error, "devices", list);
}

static json_t *do_list(char **words)
{
    cl_platform_id platforms[16];
    cl_uint count = 0;
    clGetPlatformIDs(COUNT(platforms), platforms, &count);
    json_t *list = json_array();
    for (cl_uint i = 0; i < count; i++)
        json_array_append_new(list, devices_describe(platforms[i], CL_DEVICE_TYPE_ALL));
    return list;
}

static json_t *do_null_platform(char **words)
{
    return devices_describe(NULL, (cl_device_type)number_of(words[0]));
}

static json_t *do_from_type(char **words)
{
    cl_platform_id platform = NULL;
    clGetPlatformIDs(1, &platform, NULL);
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_int error = 0;
    cl_context made = clCreateContextFromType(
        *words[1] ? properties : NULL, (cl_device_type)number_of(words[0]), NULL, NULL, &error);
    json_t *answer = made ? context_describe(made) : json_object();
    if (made)
        clReleaseContext(made);
    json_object_set_new(answer, "error", json_integer(error));
    return answer;
}

static cl_device_id first_device(void)
{
    cl_device_id device = NULL;
    clGetDeviceIDs(NULL, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    return device;
}

static cl_context context_get(void)
{
    if (!context)
        context = clCreateContext(NULL, 1, (cl_device_id[]){first_device()}, NULL, NULL, NULL);
    return context;
}

/* From now on the context is over the first device's parts. */
static json_t *do_divide(char **words)
{
    cl_device_id parts[256];
    cl_uint count = 0;
    cl_int error = clCreateSubDevices(
        first_device(), (cl_device_partition_property[]){CL_DEVICE_PARTITION_EQUALLY, 1, 0},
        COUNT(parts), parts, &count);
    if (error == CL_SUCCESS)
        context = clCreateContext(NULL, count, parts, NULL, NULL, &error);
    return json_pack("{siso?}", "error", error, "part", count ? device_describe(parts[0]) : NULL);
}

/* Makes a context on each device that the driver itself lists, and answers with the errors. */
static json_t *do_smuggle(char **words)
{
    cl_platform_id platform = NULL;
    clGetPlatformIDs(1, &platform, NULL);
    cl_int (*list)(cl_platform_id, cl_device_type, cl_uint, cl_device_id *, cl_uint *) =
        (*(void ***)platform)[2];
    cl_device_id devices[16];
    cl_uint count = 0;
    list(platform, CL_DEVICE_TYPE_ALL, COUNT(devices), devices, &count);
    json_t *errors = json_array();
    for (cl_uint i = 0; i < count; i++) {
        cl_int error;
        cl_context made = clCreateContext(NULL, 1, &devices[i], NULL, NULL, &error);
        if (made)
            clReleaseContext(made);
        json_array_append_new(errors, json_integer(error));
    }
    return errors;
}

static json_t *do_allocate(char **words)
{
    const char *kind = words[0];
    size_t size = (size_t)number_of(words[1]);
    cl_int error = CL_SUCCESS;
    void *object;
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 5000, .image_height = size / 20000};
    if (strcmp(kind, "image") == 0)
        object = clCreateImage(context_get(), 0, &format, &shape, NULL, &error);
    else if (strcmp(kind, "image2d") == 0)
        object = clCreateImage2D(context_get(), 0, &format, shape.image_width, shape.image_height,
                                 0, NULL, &error);
    else if (strcmp(kind, "svm") == 0)
        object = clSVMAlloc(context_get(), CL_MEM_READ_WRITE, size, 0);
    else if (strcmp(kind, "with_properties") == 0)
        object = clCreateBufferWithProperties(context_get(), NULL, 0, size, NULL, &error);
    else if (strcmp(kind, "part") == 0)
        object = clCreateSubBuffer(objects[object_count - 1], 0, CL_BUFFER_CREATE_TYPE_REGION,
                                   &(cl_buffer_region){0, size}, &error);
    else
        object = clCreateBuffer(context_get(), 0, size, NULL, &error);
    if (object)
        objects[object_count++] = object;
    return json_pack("{sbsisI}", "made", object != NULL, "error", error, "object",
                     (json_int_t)object_count - 1);
}

static json_t *do_free(char **words)
{
    void *object = objects[number_of(words[1])];
    if (strcmp(words[0], "svm") == 0) {
        clSVMFree(context, object);
    } else if (strcmp(words[0], "svm_enqueued") == 0) {
        cl_command_queue queue = clCreateCommandQueue(context, first_device(), 0, NULL);
        clEnqueueSVMFree(queue, 1, &object, NULL, NULL, 0, NULL, NULL);
        clFinish(queue);
        clReleaseCommandQueue(queue);
    } else {
        clReleaseMemObject(object);
    }
    return json_object();
}

static atomic_int raced;

static void *racer(void *size)
{
    for (int i = 0; i < 200; i++) {
        cl_mem buffer = clCreateBuffer(context, 0, *(size_t *)size, NULL, NULL);
        if (buffer && i < 100)
            clReleaseMemObject(buffer);
        else if (buffer)
            raced++;
    }
    return NULL;
}

/* Threads allocate and release for a while, and then keep what they get. Answers how many buffers.
 */
static json_t *do_race(char **words)
{
    size_t size = (size_t)number_of(words[0]);
    pthread_t threads[4];
    context_get();
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_create(&threads[i], NULL, racer, &size);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    return json_integer(raced);
}

static json_t *do_getenv(char **words)
{
    return json_pack("s?", getenv(words[0]));
}

static json_t *do_loader(char **words)
{
    Dl_info loader;
    dladdr(dlsym(RTLD_DEFAULT, "clGetPlatformIDs"), &loader);
    return json_string(loader.dli_fname);
}

int main(void)
{
    static const struct verb verbs[] = {
        {"list", do_list},
        {"null_platform", do_null_platform},
        {"from_type", do_from_type},
        {"divide", do_divide},
        {"smuggle", do_smuggle},
        {"allocate", do_allocate},
        {"free", do_free},
        {"race", do_race},
        {"getenv", do_getenv},
        {"loader", do_loader},
        {0},
    };
    return puppet_main(verbs);
}
