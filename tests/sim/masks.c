/* The vendors' masks, written apart from cldev's own reading of them so that each checks the other.
 */
#include <string.h>

#include "tests/sim/sim.h"

static size_t entry_find(const char *entry)
{
    if (strncmp(entry, "GPU-", 4) != 0 && strncmp(entry, "MIG-", 4) != 0)
        return *entry >= '0' && *entry <= '9' ? strtoul(entry, NULL, 10) : SIZE_MAX;
    char wanted[40] = "", own[33];
    size_t length = 0;
    for (entry += 4; *entry && length < 32; entry++)
        if (*entry != '-')
            wanted[length++] = *entry;
    for (size_t i = 0; i < sim_platform.count; i++) {
        device_uuid(&sim_platform.devices[i], own);
        if (*own && strncmp(own, wanted, length) == 0)
            return i;
    }
    return SIZE_MAX;
}

static void mask_obey(const char *name, bool empty_hides)
{
    const char *value = getenv(name);
    if (!value || (!*value && !empty_hides))
        return;
    AUTO_FREE char *copy = strdup(value);
    cl_device_id kept = calloc(strlen(value) + 1, sizeof(struct _cl_device_id));
    size_t count = 0, index;
    for (char *rest = copy, *entry;
         (entry = strsep(&rest, ",")) && (index = entry_find(entry)) < sim_platform.count;)
        kept[count++] = sim_platform.devices[index];
    free(sim_platform.devices);
    sim_platform.devices = kept;
    sim_platform.count = count;
}

void masks_obey(void)
{
    const char *name = text_of(sim_platform.answers, "CL_PLATFORM_NAME");
    bool gpus =
        sim_platform.count &&
        json_integer_value(json_object_get(sim_platform.devices[0].answers, "CL_DEVICE_TYPE")) &
            CL_DEVICE_TYPE_GPU;
    if (gpus && strstr(name, "NVIDIA"))
        mask_obey("CUDA_VISIBLE_DEVICES", true);
    if (gpus && strstr(name, "AMD Accelerated")) {
        mask_obey("ROCR_VISIBLE_DEVICES", true);
        mask_obey("GPU_DEVICE_ORDINAL", false);
    }
    if (gpus && strstr(name, "Intel"))
        mask_obey("ZE_AFFINITY_MASK", false);
}
