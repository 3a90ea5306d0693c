/* Answers queries from the machine's description. */
#include <stdio.h>
#include <string.h>

#include "tests/sim/sim.h"

enum form {
    STRING,
    UINT,
    ULONG,
    UUID,
    BUS_INFO,
    TOPOLOGY,
};

enum {
    CL_DEVICE_PCI_BUS_ID_NV = 0x4008,
    CL_DEVICE_PCI_SLOT_ID_NV = 0x4009,
    CL_DEVICE_PCI_DOMAIN_ID_NV = 0x400a,
};

#define QUERY(name, form)                                                                          \
    {                                                                                              \
#name, name, form                                                                          \
    }
static const struct query {
    const char *name;
    unsigned number;
    enum form form;
} queries[] = {
    QUERY(CL_PLATFORM_NAME, STRING),
    QUERY(CL_PLATFORM_VENDOR, STRING),
    QUERY(CL_PLATFORM_VERSION, STRING),
    QUERY(CL_DEVICE_NAME, STRING),
    QUERY(CL_DEVICE_VENDOR, STRING),
    QUERY(CL_DEVICE_VENDOR_ID, UINT),
    QUERY(CL_DEVICE_TYPE, ULONG),
    QUERY(CL_DEVICE_VERSION, STRING),
    QUERY(CL_DRIVER_VERSION, STRING),
    QUERY(CL_DEVICE_OPENCL_C_VERSION, STRING),
    QUERY(CL_DEVICE_EXTENSIONS, STRING),
    QUERY(CL_DEVICE_MAX_COMPUTE_UNITS, UINT),
    QUERY(CL_DEVICE_MAX_CLOCK_FREQUENCY, UINT),
    QUERY(CL_DEVICE_GLOBAL_MEM_SIZE, ULONG),
    QUERY(CL_DEVICE_MAX_MEM_ALLOC_SIZE, ULONG),
    QUERY(CL_DEVICE_LOCAL_MEM_SIZE, ULONG),
    QUERY(CL_DEVICE_MAX_WORK_GROUP_SIZE, ULONG),
    QUERY(CL_DEVICE_DOUBLE_FP_CONFIG, ULONG),
    QUERY(CL_DEVICE_IMAGE_SUPPORT, UINT),
    QUERY(CL_DEVICE_HOST_UNIFIED_MEMORY, UINT),
    QUERY(CL_DEVICE_AVAILABLE, UINT),
    QUERY(CL_DEVICE_COMPILER_AVAILABLE, UINT),
    QUERY(CL_DEVICE_UUID_KHR, UUID),
    QUERY(CL_DEVICE_PCI_BUS_INFO_KHR, BUS_INFO),
    QUERY(CL_DEVICE_PCI_BUS_ID_NV, UINT),
    QUERY(CL_DEVICE_PCI_SLOT_ID_NV, UINT),
    QUERY(CL_DEVICE_PCI_DOMAIN_ID_NV, UINT),
    QUERY(CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV, UINT),
    QUERY(CL_DEVICE_TOPOLOGY_AMD, TOPOLOGY),
    QUERY(CL_DEVICE_BOARD_NAME_AMD, STRING),
};

cl_int answer_copy(const void *value, size_t length, size_t room, void *answer, size_t *size)
{
    if (answer && room < length)
        return CL_INVALID_VALUE;
    if (answer)
        memcpy(answer, value, length);
    if (size)
        *size = length;
    return CL_SUCCESS;
}

void device_uuid(cl_device_id device, char text[33])
{
    snprintf(text, 33, "%s", text_of(device->answers, "CL_DEVICE_UUID_KHR"));
    if (*text && device->copy)
        snprintf(text + 24, 9, "%08x", device->copy);
}

static cl_uint element(const json_t *array, size_t index)
{
    return (cl_uint)json_integer_value(json_array_get(array, index));
}

/* In a description, U+0080 to U+00FF after a U+0001 stand for that one raw byte. */
static cl_int string_answer(const json_t *value, size_t room, void *answer, size_t *size)
{
    const unsigned char *text = (const unsigned char *)json_string_value(value);
    size_t length = json_string_length(value), kept = 0;
    AUTO_FREE char *bytes = malloc(length + 1);
    for (size_t i = 0; i <= length; i++) {
        bool raw = text[i] == 1 && i + 2 < length;
        bytes[kept++] = (char)(raw ? text[i + 1] << 6 | (text[i + 2] & 0x3f) : text[i]);
        i += raw ? 2 : 0;
    }
    return answer_copy(bytes, kept, room, answer, size);
}

static cl_int query_answer(const json_t *answers, cl_device_id device, unsigned number, size_t room,
                           void *answer, size_t *size)
{
    const struct query *query = queries;
    while (query < queries + COUNT(queries) && query->number != number)
        query++;
    const json_t *value =
        query < queries + COUNT(queries) ? json_object_get(answers, query->name) : NULL;
    if (!value)
        return CL_INVALID_VALUE;
    if (query->form == STRING)
        return string_answer(value, room, answer, size);

    uint8_t bytes[24] = {0};
    char uuid[33];
    switch (query->form) {
    case UINT:
        return answer_copy(&(cl_uint){(cl_uint)json_integer_value(value)}, sizeof(cl_uint), room,
                           answer, size);
    case ULONG:
        return answer_copy(&(cl_ulong){(cl_ulong)json_integer_value(value)}, sizeof(cl_ulong), room,
                           answer, size);
    case BUS_INFO:
        return answer_copy((cl_uint[]){element(value, 0) + device->copy, element(value, 1),
                                       element(value, 2), element(value, 3)},
                           16, room, answer, size);
    case TOPOLOGY:
        memcpy(bytes, &(cl_uint){1}, sizeof(cl_uint));
        for (size_t i = 0; i < 3; i++)
            bytes[21 + i] = (uint8_t)element(value, i);
        return answer_copy(bytes, sizeof(bytes), room, answer, size);
    default:
        device_uuid(device, uuid);
        for (size_t i = 0; i < 16; i++)
            bytes[i] = (uint8_t)strtoul((char[]){uuid[2 * i], uuid[2 * i + 1], 0}, NULL, 16);
        return answer_copy(bytes, 16, room, answer, size);
    }
}

static cl_int platform_describe(cl_platform_id platform, cl_platform_info query, size_t room,
                                void *answer, size_t *size)
{
    const char *fixed = query == CL_PLATFORM_EXTENSIONS       ? "cl_khr_icd"
                        : query == CL_PLATFORM_ICD_SUFFIX_KHR ? "SIM"
                        : query == CL_PLATFORM_PROFILE        ? "FULL_PROFILE"
                                                              : NULL;
    return fixed ? answer_copy(fixed, strlen(fixed) + 1, room, answer, size)
                 : query_answer(sim_platform.answers, NULL, query, room, answer, size);
}

static cl_int device_describe(cl_device_id device, cl_device_info query, size_t room, void *answer,
                              size_t *size)
{
    if (query == CL_DEVICE_PLATFORM)
        return answer_copy(&(cl_platform_id){&sim_platform}, sizeof(cl_platform_id), room, answer,
                           size);
    return query_answer(device->answers, device, query, room, answer, size);
}

void queries_install(cl_icd_dispatch *calls)
{
    calls->clGetPlatformInfo = platform_describe;
    calls->clGetDeviceInfo = device_describe;
}
