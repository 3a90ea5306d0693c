/* The driver's entry points, its list of devices, and its faults. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/sim/sim.h"

struct _cl_platform_id sim_platform;
static cl_icd_dispatch calls;

static bool has_fault(const char *name)
{
    return strcmp(text_of(sim_platform.answers, "fault"), name) == 0;
}

static void faults_commit(void)
{
    static char junk[1 << 16];
    if (has_fault("crash")) {
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    if (has_fault("abort"))
        abort();
    if (has_fault("exit"))
        _exit(0);
    while (has_fault("hang"))
        pause();
    if (has_fault("chatter")) {
        puts("\033[31mthe driver greets you");
        fflush(stdout);
        fputs("and warns you\n", stderr);
    }
    /* Into whatever descriptors it finds, one of which is the probe's channel. */
    memset(junk, has_fault("flood") ? 0x7f : 0xff, sizeof(junk));
    if (has_fault("babble"))
        memcpy(junk, (char[]){0, 0, 1, 0}, 4);
    for (int fd = 3; fd < 8 && (has_fault("babble") || has_fault("flood")); fd++)
        if (write(fd, junk, sizeof(junk)) < 0)
            break;
}

static cl_int devices_list(cl_platform_id platform, cl_device_type type, cl_uint room,
                           cl_device_id *devices, cl_uint *count)
{
    if (has_fault("error"))
        return CL_OUT_OF_HOST_MEMORY;
    if (type != CL_DEVICE_TYPE_ALL && (type == 0 || type > 31))
        return CL_INVALID_DEVICE_TYPE;
    cl_uint found = 0;
    for (size_t i = 0; i < sim_platform.count; i++) {
        cl_device_id device = &sim_platform.devices[i];
        cl_device_type own =
            (cl_device_type)json_integer_value(json_object_get(device->answers, "CL_DEVICE_TYPE"));
        if (type != CL_DEVICE_TYPE_ALL && !(type & (own | (i == 0 ? CL_DEVICE_TYPE_DEFAULT : 0))))
            continue;
        if (devices && found < room)
            devices[found] = has_fault("null") ? NULL : device;
        found++;
    }
    if (count)
        *count = has_fault("many") ? 1U << 30 : found;
    return found ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static void start(void)
{
    Dl_info self;
    char path[4096];
    dladdr((void *)start, &self);
    snprintf(path, sizeof(path), "%s.json", self.dli_fname);
    sim_platform =
        (struct _cl_platform_id){&calls, json_load_file(path, JSON_ALLOW_NUL, NULL), NULL, 0};
    calls.clGetDeviceIDs = devices_list;
    queries_install(&calls);
    objects_install(&calls);
    compute_install(&calls);

    FILE *log = getenv("SIM_LOG") ? fopen(getenv("SIM_LOG"), "ae") : NULL;
    if (log) {
        fprintf(log, "%d %s %s\n", getpid(), program_invocation_short_name,
                basename(self.dli_fname));
        fclose(log);
    }
    faults_commit();

    const json_t *devices = json_object_get(sim_platform.answers, "devices");
    size_t repeat = (size_t)json_integer_value(json_object_get(sim_platform.answers, "repeat"));
    repeat = GREATER(repeat, 1);
    size_t count = sim_platform.count = json_array_size(devices) * repeat;
    sim_platform.devices = calloc(count + 1, sizeof(struct _cl_device_id));
    for (size_t i = 0; i < count; i++)
        sim_platform.devices[i] = (struct _cl_device_id){
            &calls, json_array_get(devices, i / repeat), (uint32_t)(i % repeat)};
    if (!json_is_true(json_object_get(sim_platform.answers, "ignores_masks")))
        masks_obey();
    for (size_t i = 0; getenv("SIM_REVERSE") && i < sim_platform.count / 2; i++) {
        struct _cl_device_id swapped = sim_platform.devices[i];
        sim_platform.devices[i] = sim_platform.devices[sim_platform.count - 1 - i];
        sim_platform.devices[sim_platform.count - 1 - i] = swapped;
    }
}

static cl_int platforms_list(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    /* NVIDIA's platform vanishes with its last device. */
    bool present = sim_platform.answers &&
                   (sim_platform.count ||
                    !strstr(text_of(sim_platform.answers, "CL_PLATFORM_NAME"), "NVIDIA"));
    if (platforms && room && present)
        platforms[0] = &sim_platform;
    if (count)
        *count = present;
    return present ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

static cl_int platform_describe(cl_platform_id platform, cl_platform_info query, size_t room,
                                void *answer, size_t *size)
{
    return calls.clGetPlatformInfo(platform, query, room, answer, size);
}

EXPORT void *clGetExtensionFunctionAddress(const char *name)
{
    if (strcmp(name, "clGetPlatformInfo") == 0)
        return (void *)platform_describe;
    return strcmp(name, "clIcdGetPlatformIDsKHR") == 0 ? (void *)platforms_list : NULL;
}
