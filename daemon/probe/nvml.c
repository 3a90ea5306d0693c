#include "daemon/probe/nvml.h"

#include <dlfcn.h>
#include <stdio.h>

#include "common/identity.h"

int nvml_open(struct nvml *nvml)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return -1;
    *nvml = (struct nvml){
        .init = dlsym(library, "nvmlInit_v2"),
        .by_uuid = dlsym(library, "nvmlDeviceGetHandleByUUID"),
        .by_address = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2"),
        .display_active = dlsym(library, "nvmlDeviceGetDisplayActive"),
        .compute_processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3"),
        .memory = dlsym(library, "nvmlDeviceGetMemoryInfo"),
        .utilisation = dlsym(library, "nvmlDeviceGetUtilizationRates"),
    };
    if (!nvml->compute_processes) /* before driver 510, with the same structure */
        nvml->compute_processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v2");
    return nvml->init ? nvml->init() : -1;
}

nvml_device nvml_find(const struct nvml *nvml, const char *uuid, const char *address)
{
    nvml_device device;
    char name[64];
    /* A card with an address of its own is whole; one without may be a MIG instance. */
    for (int partition = 0; *uuid && nvml->by_uuid && partition <= !*address; partition++) {
        snprintf(name, sizeof(name), "%s-%s", partition ? "MIG" : "GPU", uuid);
        if (nvml->by_uuid(name, &device) == NVML_SUCCESS)
            return device;
    }
    bool found = *address && nvml->by_address &&
                 nvml->by_address(pci_with_domain(address).text, &device) == NVML_SUCCESS;
    return found ? device : NULL;
}
