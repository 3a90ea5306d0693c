/*
 * A simulated libnvidia-ml.so.1. SIM_NVML names a JSON file, which is read at every call:
 * {"init": STATUS, "hang": BOOL, "cards": [{"uuid", "pci", "display", "used", "utilisation",
 * "processes": [[PID, BYTES], ...]}]}. Each start adds a line to that file's name plus ".starts".
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/probe/nvml.h"
#include "tests/sim/sim.h"

enum {
    NOT_FOUND = 6,
    DRIVER_NOT_LOADED = 9,
};

EXPORT int nvmlInit_v2(void);
EXPORT int nvmlDeviceGetHandleByUUID(const char *uuid, size_t *card);
EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *address, size_t *card);
EXPORT int nvmlDeviceGetDisplayActive(size_t card, int *active);
EXPORT int nvmlDeviceGetComputeRunningProcesses_v3(size_t card, unsigned *count,
                                                   struct nvml_process *processes);
EXPORT int nvmlDeviceGetMemoryInfo(size_t card, struct nvml_memory *memory);
EXPORT int nvmlDeviceGetUtilizationRates(size_t card, struct nvml_utilisation *utilisation);

static json_t *state;

static const json_t *state_get(const char *key)
{
    json_decref(state);
    state = getenv("SIM_NVML") ? json_load_file(getenv("SIM_NVML"), 0, NULL) : NULL;
    while (json_is_true(json_object_get(state, "hang")))
        pause();
    return json_object_get(state, key);
}

/* A handle is the card's index plus one. */
static const json_t *card_get(size_t card, const char *key)
{
    return json_object_get(json_array_get(state_get("cards"), card - 1), key);
}

static int card_find(const char *key, const char *value, size_t *card)
{
    const json_t *cards = state_get("cards");
    for (*card = 1; *card <= json_array_size(cards); ++*card)
        if (strcmp(text_of(json_array_get(cards, *card - 1), key), value) == 0)
            return NVML_SUCCESS;
    return NOT_FOUND;
}

int nvmlInit_v2(void)
{
    int status = (int)json_integer_value(state_get("init"));
    if (!state)
        return DRIVER_NOT_LOADED;
    char path[4096];
    snprintf(path, sizeof(path), "%s.starts", getenv("SIM_NVML"));
    FILE *starts = fopen(path, "ae");
    if (starts) {
        fprintf(starts, "%d\n", getpid());
        fclose(starts);
    }
    return status;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, size_t *card)
{
    return card_find("uuid", uuid, card);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, size_t *card)
{
    return card_find("pci", address, card);
}

int nvmlDeviceGetDisplayActive(size_t card, int *active)
{
    *active = json_is_true(card_get(card, "display"));
    return NVML_SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(size_t card, unsigned *count,
                                            struct nvml_process *processes)
{
    const json_t *list = card_get(card, "processes");
    *count = (unsigned)LESSER(*count, json_array_size(list));
    for (unsigned i = 0; i < *count; i++)
        processes[i] = (struct nvml_process){
            (unsigned)json_integer_value(json_array_get(json_array_get(list, i), 0)),
            (unsigned long long)json_integer_value(json_array_get(json_array_get(list, i), 1))};
    return NVML_SUCCESS;
}

int nvmlDeviceGetMemoryInfo(size_t card, struct nvml_memory *memory)
{
    *memory = (struct nvml_memory){
        .used = (unsigned long long)json_integer_value(card_get(card, "used"))};
    return NVML_SUCCESS;
}

int nvmlDeviceGetUtilizationRates(size_t card, struct nvml_utilisation *utilisation)
{
    *utilisation = (struct nvml_utilisation){
        .gpu = (unsigned)json_integer_value(card_get(card, "utilisation"))};
    return NVML_SUCCESS;
}
