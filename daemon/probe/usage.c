/* Answers the daemon's questions about what the GPUs are doing, until the daemon hangs up. */
#include <fcntl.h>
#include <glob.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/identity.h"
#include "common/paths.h"
#include "common/process.h"
#include "common/system.h"
#include "common/text.h"
#include "daemon/probe/channel.h"
#include "daemon/probe/nvml.h"
#include "daemon/probe/probe.h"
#include "proto/daemon.pb-c.h"

enum {
    PROCESSES_MAX = 512
};

static void process_add(struct arena *arena, Cldev__Usage *usage, uint32_t pid, uint64_t memory)
{
    Cldev__Outsider *process = ARENA_NEW(arena, outsider);
    process->pid = pid;
    process->memory = memory;
    ARENA_APPEND(arena, usage, processes, process);

    AUTO_FREE char *dir = xformat("/proc/%u", pid);
    struct stat owner;
    struct process_status status;
    if (stat(dir, &owner) < 0 || process_status((pid_t)pid, &status) < 0)
        return;
    const struct passwd *entry = getpwuid(owner.st_uid);
    AUTO_FREE char *user = entry ? must(text_clean(entry->pw_name)) : xformat("%u", owner.st_uid);
    AUTO_FREE char *command = must(text_clean(status.name));
    process->user = arena_text(arena, user);
    process->command = arena_text(arena, command);
}

static void nvidia_read(struct arena *arena, const struct nvml *nvml, Cldev__Usage *usage)
{
    nvml_device device = nvml_find(nvml, usage->uuid, usage->pci);
    if (!device || !nvml->compute_processes)
        return;
    /* A card that NVML knows stays on the list, even if this one look fails. */
    usage->known = usage->by_process = true;
    struct nvml_process processes[PROCESSES_MAX];
    unsigned count = PROCESSES_MAX;
    if (nvml->compute_processes(device, &count, processes) == NVML_SUCCESS)
        for (unsigned i = 0; i < count && i < PROCESSES_MAX; i++)
            process_add(arena, usage, processes[i].pid,
                        processes[i].memory == ~0ULL ? 0 : processes[i].memory);

    struct nvml_memory memory;
    struct nvml_utilisation utilisation;
    if (nvml->memory && nvml->memory(device, &memory) == NVML_SUCCESS)
        usage->memory_used = memory.used;
    if (nvml->utilisation && nvml->utilisation(device, &utilisation) == NVML_SUCCESS)
        usage->utilisation = utilisation.gpu;
}

static bool number_read(const char *dir, const char *name, uint64_t *number)
{
    char line[32];
    return file_read_line(line, sizeof(line), "%s/%s", dir, name) == 0 &&
           count_parse(line, number) == 0;
}

/* The id by which AMD's compute driver knows the card at `address`; 0 if it does not. */
static uint64_t kfd_id(const char *address)
{
    CLEANUP(globfree) glob_t nodes = {0};
    glob(path_on_machine("/sys/class/kfd/kfd/topology/nodes/*").text, 0, NULL, &nodes);
    for (size_t i = 0; i < nodes.gl_pathc; i++) {
        AUTO_FREE char *path = xformat("%s/properties", nodes.gl_pathv[i]), *text = NULL;
        uint64_t id;
        if (file_read(AT_FDCWD, path, 1 << 16, &text, NULL) < 0 ||
            !number_read(nodes.gl_pathv[i], "gpu_id", &id))
            continue;
        const char *location = strstr(text, "location_id "), *domain = strstr(text, "\ndomain ");
        unsigned packed = location ? (unsigned)strtoul(location + 12, NULL, 10) : 0;
        struct figure own = pci_format(domain ? strtol(domain + 8, NULL, 10) : 0, packed >> 8,
                                       packed >> 3 & 31, packed & 7);
        if (id && pci_matches(own.text, address))
            return id;
    }
    return 0;
}

static void amd_read(struct arena *arena, Cldev__Usage *usage)
{
    struct path dir = path_on_machine("/sys/bus/pci/devices/%s", pci_with_domain(usage->pci).text);
    uint64_t number;
    usage->known = *usage->pci && number_read(dir.text, "mem_info_vram_used", &usage->memory_used);
    if (!usage->known)
        return;
    if (number_read(dir.text, "gpu_busy_percent", &number))
        usage->utilisation = (uint32_t)number;

    /* Only ROCm's processes are listed here; Mesa's show in the memory counter alone. */
    AUTO_FREE char *counter = xformat("vram_%llu", (unsigned long long)kfd_id(usage->pci));
    CLEANUP(globfree) glob_t processes = {0};
    glob(path_on_machine("/sys/class/kfd/kfd/proc/*").text, 0, NULL, &processes);
    for (size_t i = 0; i < processes.gl_pathc && usage->n_processes < PROCESSES_MAX; i++)
        if (number_read(processes.gl_pathv[i], counter, &number) && number)
            process_add(arena, usage, (uint32_t)strtoul(basename(processes.gl_pathv[i]), NULL, 10),
                        number);
}

void probe_usage(const char *unused)
{
    struct nvml nvml;
    bool has_nvml = nvml_open(&nvml) == NVML_SUCCESS;
    for (;;) {
        AUTO_ARENA struct arena arena = {0};
        Cldev__UsageList *list = channel_receive(&arena, &cldev__usage_list__descriptor);
        if (!list)
            return;
        for (size_t i = 0; i < list->n_devices; i++) {
            if (strcmp(list->devices[i]->vendor, "amd") == 0)
                amd_read(&arena, list->devices[i]);
            else if (has_nvml)
                nvidia_read(&arena, &nvml, list->devices[i]);
        }
        channel_send(&list->base);
    }
}
