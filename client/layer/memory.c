/*
 * Makes a share the device's memory. Everything is counted when it is created, since drivers take
 * memory only at first use and would by then fail whichever job comes next.
 */
#include <pthread.h>
#include <search.h>
#include <string.h>

#include "client/layer/layer.h"
#include "client/layer/ledger.h"

/* What one allocation has taken. A driver may put it on any of its context's devices, so on each.
 */
struct charge {
    void *pointer; /* of an SVM allocation */
    uint64_t size;
    size_t count;
    ptrdiff_t devices[];
};

static pthread_mutex_t svm_lock = PTHREAD_MUTEX_INITIALIZER;
static void *svm_charges; /* a search tree */

static uint64_t share_size(void)
{
    return attachment_get()->shares[0].size;
}

/* NULL if it does not fit. A bad context is charged nothing, and left to the driver to report. */
static struct charge *charge_take(cl_context context, uint64_t size)
{
    size_t bytes = 0;
    if (!context ||
        next->clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, NULL, &bytes) != CL_SUCCESS)
        bytes = 0;
    size_t count = bytes / sizeof(cl_device_id);
    AUTO_FREE cl_device_id *devices = calloc(count + 1, sizeof(cl_device_id));
    AUTO_FREE struct charge *charge = calloc(1, sizeof(*charge) + count * sizeof(ptrdiff_t));
    if (!devices || !charge)
        return NULL;
    if (count)
        next->clGetContextInfo(context, CL_CONTEXT_DEVICES, bytes, devices, NULL);

    charge->size = size;
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t device = device_leased(devices[i]);
        size_t known = 0; /* sub-devices of one device count once */
        while (known < charge->count && charge->devices[known] != device)
            known++;
        if (device >= 0 && known == charge->count)
            charge->devices[charge->count++] = device;
    }
    return ledger_take(charge->devices, charge->count, size) ? TAKE(charge) : NULL;
}

static void charge_refund(struct charge *charge)
{
    if (charge)
        ledger_refund(charge->devices, charge->count, charge->size);
    free(charge);
}

static void CL_CALLBACK on_destroyed(cl_mem memory, void *charge)
{
    charge_refund(charge);
}

/* Ties the charge to the object, which is NULL if the driver refused to make it. */
static cl_mem charge_attach(struct charge *charge, cl_mem memory)
{
    if (!memory ||
        next->clSetMemObjectDestructorCallback(memory, on_destroyed, charge) != CL_SUCCESS)
        charge_refund(charge);
    return memory;
}

static void *buffer_refuse(size_t size, cl_int *error)
{
    /* The first is the error for a size above CL_DEVICE_MAX_MEM_ALLOC_SIZE. */
    return creation_fail(error, size > share_size() ? CL_INVALID_BUFFER_SIZE
                                                    : CL_MEM_OBJECT_ALLOCATION_FAILURE);
}

static cl_mem CL_API_CALL buffer_create(cl_context context, cl_mem_flags flags, size_t size,
                                        void *host, cl_int *error)
{
    struct charge *charge = charge_take(context, size);
    return charge ? charge_attach(charge, next->clCreateBuffer(context, flags, size, host, error))
                  : buffer_refuse(size, error);
}

static cl_mem CL_API_CALL buffer_create_with(cl_context context,
                                             const cl_mem_properties *properties,
                                             cl_mem_flags flags, size_t size, void *host,
                                             cl_int *error)
{
    struct charge *charge = charge_take(context, size);
    return charge ? charge_attach(charge, next->clCreateBufferWithProperties(
                                              context, properties, flags, size, host, error))
                  : buffer_refuse(size, error);
}

/* Only the driver knows the size of an image or a pipe, so it is made first and given back if too
 * large. */
static cl_mem made_charge(cl_context context, cl_mem memory, cl_int *error)
{
    size_t size = 0;
    if (!memory ||
        next->clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof(size), &size, NULL) != CL_SUCCESS)
        return memory;
    struct charge *charge = charge_take(context, size);
    if (charge)
        return charge_attach(charge, memory);
    next->clReleaseMemObject(memory);
    return creation_fail(error, CL_MEM_OBJECT_ALLOCATION_FAILURE);
}

/* An image over a buffer or another image takes no memory of its own. */
static cl_mem image_charge(cl_context context, const cl_image_desc *shape, cl_mem image,
                           cl_int *error)
{
    return image && shape->buffer ? image : made_charge(context, image, error);
}

static cl_mem CL_API_CALL image_create(cl_context context, cl_mem_flags flags,
                                       const cl_image_format *format, const cl_image_desc *shape,
                                       void *host, cl_int *error)
{
    return image_charge(context, shape,
                        next->clCreateImage(context, flags, format, shape, host, error), error);
}

static cl_mem CL_API_CALL image_create_with(cl_context context, const cl_mem_properties *properties,
                                            cl_mem_flags flags, const cl_image_format *format,
                                            const cl_image_desc *shape, void *host, cl_int *error)
{
    return image_charge(
        context, shape,
        next->clCreateImageWithProperties(context, properties, flags, format, shape, host, error),
        error);
}

static cl_mem CL_API_CALL image_create_2d(cl_context context, cl_mem_flags flags,
                                          const cl_image_format *format, size_t width,
                                          size_t height, size_t row, void *host, cl_int *error)
{
    return made_charge(
        context, next->clCreateImage2D(context, flags, format, width, height, row, host, error),
        error);
}

static cl_mem CL_API_CALL image_create_3d(cl_context context, cl_mem_flags flags,
                                          const cl_image_format *format, size_t width,
                                          size_t height, size_t depth, size_t row, size_t slice,
                                          void *host, cl_int *error)
{
    return made_charge(context,
                       next->clCreateImage3D(context, flags, format, width, height, depth, row,
                                             slice, host, error),
                       error);
}

static cl_mem CL_API_CALL pipe_create(cl_context context, cl_mem_flags flags, cl_uint packet_size,
                                      cl_uint packets, const cl_pipe_properties *properties,
                                      cl_int *error)
{
    return made_charge(context,
                       next->clCreatePipe(context, flags, packet_size, packets, properties, error),
                       error);
}

static int by_pointer(const void *a, const void *b)
{
    return ORDER((uintptr_t)((const struct charge *)a)->pointer,
                 (uintptr_t)((const struct charge *)b)->pointer);
}

static void *CL_API_CALL svm_allocate(cl_context context, cl_svm_mem_flags flags, size_t size,
                                      cl_uint alignment)
{
    struct charge *charge = charge_take(context, size);
    void *pointer = charge ? next->clSVMAlloc(context, flags, size, alignment) : NULL;
    struct charge **filed = NULL;
    if (pointer) {
        charge->pointer = pointer;
        pthread_mutex_lock(&svm_lock);
        filed = tsearch(charge, &svm_charges, by_pointer);
        if (filed && *filed != charge)
            filed = NULL;
        pthread_mutex_unlock(&svm_lock);
    }
    if (!filed)
        charge_refund(charge);
    return pointer;
}

static void CL_API_CALL svm_free(cl_context context, void *pointer)
{
    /* Taken off the books first, since another thread may get the same address at once. */
    struct charge key = {.pointer = pointer};
    pthread_mutex_lock(&svm_lock);
    struct charge **filed = tfind(&key, &svm_charges, by_pointer);
    struct charge *charge = filed ? *filed : NULL;
    tdelete(&key, &svm_charges, by_pointer);
    pthread_mutex_unlock(&svm_lock);
    next->clSVMFree(context, pointer);
    charge_refund(charge);
}

typedef void CL_CALLBACK svm_freer(cl_command_queue queue, cl_uint count, void *pointers[],
                                   void *data);

static void CL_CALLBACK on_svm_free(cl_command_queue queue, cl_uint count, void *pointers[],
                                    void *context)
{
    for (cl_uint i = 0; i < count; i++)
        svm_free(context, pointers[i]);
}

static cl_int CL_API_CALL svm_free_later(cl_command_queue queue, cl_uint count, void *pointers[],
                                         svm_freer *freer, void *data, cl_uint wait_count,
                                         const cl_event *waits, cl_event *event)
{
    /* A program's own function calls clSVMFree(), which refunds. */
    if (!freer && next->clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &data,
                                              NULL) == CL_SUCCESS)
        freer = on_svm_free;
    return next->clEnqueueSVMFree(queue, count, pointers, freer, data, wait_count, waits, event);
}

static cl_int CL_API_CALL device_describe(cl_device_id device, cl_device_info query, size_t room,
                                          void *answer, size_t *size)
{
    cl_int error = next->clGetDeviceInfo(device, query, room, answer, size);
    if (error == CL_SUCCESS && answer &&
        (query == CL_DEVICE_GLOBAL_MEM_SIZE || query == CL_DEVICE_MAX_MEM_ALLOC_SIZE)) {
        /* The largest buffer may be the whole share: programs such as hashcat need more than a
         * quarter. */
        cl_ulong bytes;
        memcpy(&bytes, answer, sizeof(bytes));
        bytes = LESSER(bytes, share_size());
        memcpy(answer, &bytes, sizeof(bytes));
    }
    return error;
}

void memory_hook(cl_icd_dispatch *calls)
{
    calls->clGetDeviceInfo = device_describe;
    calls->clCreateBuffer = buffer_create;
    calls->clCreateBufferWithProperties = buffer_create_with;
    calls->clCreateImage = image_create;
    calls->clCreateImageWithProperties = image_create_with;
    calls->clCreateImage2D = image_create_2d;
    calls->clCreateImage3D = image_create_3d;
    calls->clCreatePipe = pipe_create;
    calls->clSVMAlloc = svm_allocate;
    calls->clSVMFree = svm_free;
    calls->clEnqueueSVMFree = svm_free_later;
}
