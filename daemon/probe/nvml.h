/* The few calls of NVIDIA's management library that cldev uses. It is loaded where it exists. */
#pragma once

#include "common/macros.h"

enum {
    NVML_SUCCESS = 0,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_VERSION_MISMATCH = 18,
};

typedef struct nvml_device *nvml_device;

struct nvml_process {
    unsigned pid;
    unsigned long long memory; /* all ones if it is not known */
    unsigned gpu_instance, compute_instance;
};

struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_utilisation {
    unsigned gpu, memory;
};

struct nvml {
    int (*init)(void);
    int (*by_uuid)(const char *uuid, nvml_device *device);
    int (*by_address)(const char *address, nvml_device *device);
    int (*display_active)(nvml_device device, int *active);
    int (*compute_processes)(nvml_device device, unsigned *count, struct nvml_process *processes);
    int (*memory)(nvml_device device, struct nvml_memory *memory);
    int (*utilisation)(nvml_device device, struct nvml_utilisation *utilisation);
};

/* Loads and starts it. Returns NVML's status, or -1 if it is not installed. */
int nvml_open(struct nvml *nvml);
/* Either identifier may be "". NULL if NVML does not know the card. */
nvml_device nvml_find(const struct nvml *nvml, const char *uuid, const char *address);
