/* What the system says about its GPUs, apart from any OpenCL driver. */
#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "common/alloc.h"
#include "common/identity.h"
#include "common/paths.h"
#include "common/system.h"
#include "common/text.h"
#include "daemon/probe/channel.h"
#include "daemon/probe/nvml.h"
#include "daemon/probe/probe.h"

static glob_t paths_matching(const char *pattern)
{
    glob_t found = {0};
    glob(path_on_machine("%s", pattern).text, 0, NULL, &found);
    return found;
}

/* The last part of where a link leads, cleaned; "" if it leads nowhere. */
static char *link_name(struct arena *arena, const char *dir, const char *link)
{
    AUTO_FREE char *path = xformat("%s/%s", dir, link);
    AUTO_FREE char *target = realpath(path, NULL);
    AUTO_FREE char *name = must(text_clean(target ? basename(target) : ""));
    return arena_text(arena, name);
}

static bool attribute_is(const char *dir, const char *name, const char *value)
{
    char line[64];
    return file_read_line(line, sizeof(line), "%s/%s", dir, name) == 0 && strcmp(line, value) == 0;
}

static void gpus_read(struct arena *arena, Cldev__Machine *machine)
{
    CLEANUP(globfree) glob_t devices = paths_matching("/sys/bus/pci/devices/*");
    for (size_t i = 0; i < devices.gl_pathc; i++) {
        const char *dir = devices.gl_pathv[i];
        char class[16], id[16];
        struct figure address;
        if (file_read_line(class, sizeof(class), "%s/class", dir) < 0 ||
            file_read_line(id, sizeof(id), "%s/vendor", dir) < 0 ||
            pci_parse(basename(dir), &address) < 0)
            continue;
        const char *vendor = vendor_by_id(strtoul(id, NULL, 16));
        /* AMD's Instinct cards are processing accelerators, not display controllers. */
        bool is_gpu = strncmp(class, "0x03", 4) == 0 ||
                      (strncmp(class, "0x12", 4) == 0 && strcmp(id, "0x1002") == 0);
        if (!is_gpu || !vendor || !text_has_word("nvidia amd intel", vendor))
            continue;
        Cldev__BusGpu *gpu = ARENA_NEW(arena, bus_gpu);
        gpu->pci = arena_text(arena, address.text);
        gpu->vendor = (char *)vendor;
        gpu->kernel_driver = link_name(arena, dir, "driver");
        ARENA_APPEND(arena, machine, gpus, gpu);
    }
}

static void connectors_read(struct arena *arena, Cldev__Machine *machine)
{
    CLEANUP(globfree) glob_t connectors = paths_matching("/sys/class/drm/card*-*");
    for (size_t i = 0; i < connectors.gl_pathc; i++) {
        char *dir = connectors.gl_pathv[i], *name = basename(dir);
        if (strstr(name, "-Writeback-") ||
            (!attribute_is(dir, "status", "connected") && !attribute_is(dir, "enabled", "enabled")))
            continue;
        *strchr(name, '-') = '\0'; /* card0-DP-1 belongs to card0 */
        const char *address = link_name(arena, dir, "device");
        for (size_t j = 0; j < machine->n_gpus; j++)
            machine->gpus[j]->display |= strcmp(machine->gpus[j]->pci, address) == 0;
    }
}

static void nodes_check(struct arena *arena, Cldev__Machine *machine)
{
    static const char *const patterns[] = {"/dev/dri/renderD*", "/dev/kfd", "/dev/nvidiactl",
                                           "/dev/nvidia[0-9]*", "/dev/nvidia-uvm"};
    for (size_t p = 0; p < COUNT(patterns); p++) {
        CLEANUP(globfree) glob_t nodes = paths_matching(patterns[p]);
        /* Not opened, which would wake a sleeping card. */
        for (size_t i = 0; i < nodes.gl_pathc; i++)
            if (faccessat(AT_FDCWD, nodes.gl_pathv[i], R_OK | W_OK, AT_EACCESS) < 0)
                ARENA_APPEND(arena, machine, closed_nodes, arena_text(arena, nodes.gl_pathv[i]));
    }
}

static void nvml_read(struct arena *arena, Cldev__Machine *machine)
{
    struct nvml nvml;
    int status = nvml_open(&nvml);
    if (status == NVML_VERSION_MISMATCH) {
        char module[64] = "unknown";
        file_read_line(module, sizeof(module), "%s",
                       path_on_machine("/sys/module/nvidia/version").text);
        AUTO_FREE char *text = xformat(
            "NVIDIA's libraries do not match its loaded kernel module (version %s)", module);
        machine->nvidia_mismatch = arena_text(arena, text);
    }
    for (size_t i = 0; status == NVML_SUCCESS && nvml.display_active && i < machine->n_gpus; i++) {
        nvml_device device = nvml_find(&nvml, "", machine->gpus[i]->pci);
        int active = 0;
        if (device && nvml.display_active(device, &active) == NVML_SUCCESS && active)
            machine->gpus[i]->display = true;
    }
}

void probe_machine(const char *unused)
{
    AUTO_ARENA struct arena arena = {0};
    Cldev__Machine *machine = ARENA_NEW(&arena, machine);
    gpus_read(&arena, machine);
    connectors_read(&arena, machine);
    nodes_check(&arena, machine);
    /* Sent before NVML is touched, which can hang on a broken card. */
    channel_send(&machine->base);
    nvml_read(&arena, machine);
    channel_send(&machine->base);
}
