#include "client/ctl/diagnosis.h"

#include <dlfcn.h>
#include <errno.h>
#include <grp.h>
#include <string.h>
#include <sys/stat.h>

#include "client/connection/json.h"
#include "client/ctl/confine.h"
#include "common/cl/driver.h"
#include "common/identity.h"
#include "common/text.h"
#include "proto/views.h"

void diagnosis_add(struct diagnosis *diagnosis, enum level level, const char *fix,
                   const char *format, ...)
{
    AUTO_STRBUF struct strbuf text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vformat_clean(&text, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        if (strcmp(diagnosis->findings.at[i].text, strbuf_text(&text)) == 0)
            return;
    VECTOR_PUSH(diagnosis->findings, ((struct finding){level, must(TAKE(text.data)),
                                                       fix ? must(text_clean(fix)) : NULL}));
}

void diagnosis_clear(struct diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        free(diagnosis->findings.at[i].text);
        free(diagnosis->findings.at[i].fix);
    }
    free(diagnosis->findings.at);
}

static bool has_platform(const Cldev__DriverStatus *driver, const char *name)
{
    for (size_t i = 0; i < driver->n_platforms; i++)
        if (strcasecmp(driver->platforms[i], name) == 0)
            return true;
    return false;
}

static void driver_diagnose(struct diagnosis *diagnosis, const Cldev__DeviceList *scan,
                            const Cldev__DriverStatus *driver)
{
    AUTO_FREE char *name = *driver->file && *driver->library
                               ? xformat("%s (%s)", driver->file, driver->library)
                               : xstrdup(*driver->file ? driver->file : driver->library);
    const char *skipped = *driver->file ? basename(driver->file) : driver->library;
    if (driver->outcome == CLDEV__DRIVER_STATUS__OUTCOME__SKIPPED) {
        diagnosis_add(diagnosis, LEVEL_NOTE, NULL, "%s %s", name, driver->message);
    } else if (driver->outcome != CLDEV__DRIVER_STATUS__OUTCOME__LISTED) {
        AUTO_FREE char *fix =
            driver->outcome == CLDEV__DRIVER_STATUS__OUTCOME__MISSING
                ? xformat("install that driver again, or remove %s if it is gone for good",
                          *driver->file ? driver->file : "its name from OCL_ICD_VENDORS")
                : xformat("upgrade the driver, and look at dmesg for a failed card; or leave it "
                          "out with `skip_drivers = %s` in cldevd.conf",
                          skipped);
        diagnosis_add(diagnosis, LEVEL_FAULT, fix, "%s %s", name, driver->message);
    } else if (driver->devices) {
        diagnosis_add(diagnosis, LEVEL_OK, NULL, "%s lists %u device%s", name, driver->devices,
                      driver->devices == 1 ? "" : "s");
    } else if (has_platform(driver, "rusticl")) {
        diagnosis_add(diagnosis, LEVEL_NOTE,
                      "set RUSTICL_ENABLE for cldevd to the Mesa driver of your GPU: radeonsi, "
                      "iris, nouveau, or llvmpipe for the CPU",
                      "%s lists no device: rusticl is not enabled for any", name);
    } else {
        diagnosis_add(diagnosis, LEVEL_NOTE,
                      "nothing, if its hardware is not in this machine; else check its kernel "
                      "module and its device nodes",
                      "%s lists no device", name);
    }

    if (!*driver->file && !scan->vendors_overridden &&
        strstr(driver->library, "libnvidia-opencl")) {
        AUTO_FREE char *fix = xformat("mkdir -p %s && echo %s > %s/nvidia.icd", scan->vendors,
                                      driver->library, scan->vendors);
        diagnosis_add(diagnosis, LEVEL_NOTE, fix,
                      "NVIDIA's driver is installed, but nvidia.icd is missing: cldev finds its "
                      "GPUs, and programs outside cldev do not");
    }
}

static void gpu_diagnose(struct diagnosis *diagnosis, const Cldev__BusGpu *gpu)
{
    static const char *const packages[][2] = {
        {"nvidia",
         "nvidia-opencl-icd (on Ubuntu, libnvidia-compute-VERSION) with NVIDIA's kernel driver"},
        {"amd", "rocm-opencl-icd, or mesa-opencl-icd with RUSTICL_ENABLE=radeonsi"},
        {"intel", "intel-opencl-icd"},
    };
    if (strcmp(gpu->kernel_driver, "vfio-pci") == 0) {
        diagnosis_add(diagnosis, LEVEL_NOTE, NULL,
                      "the %s GPU at %s is kept for a virtual machine (vfio-pci)", gpu->vendor,
                      gpu->pci);
        return;
    }
    for (size_t i = 0; i < COUNT(packages); i++) {
        if (strcmp(gpu->vendor, packages[i][0]) != 0)
            continue;
        AUTO_FREE char *fix =
            xformat("install %s; in a container, pass the GPU in", packages[i][1]);
        diagnosis_add(
            diagnosis, LEVEL_FAULT, fix,
            "the %s GPU at %s is on the PCI bus (kernel driver: %s), but no OpenCL driver lists it",
            gpu->vendor, gpu->pci, *gpu->kernel_driver ? gpu->kernel_driver : "none");
    }
}

static void machine_diagnose(struct diagnosis *diagnosis, const Cldev__DeviceList *scan,
                             bool is_daemons)
{
    const Cldev__Machine *machine = scan->machine;
    for (size_t i = 0; !scan->vendors_overridden && i < machine->n_gpus; i++)
        if (!machine->gpus[i]->listed)
            gpu_diagnose(diagnosis, machine->gpus[i]);
    for (size_t i = 0; i < machine->n_closed_nodes; i++) {
        struct stat node;
        const struct group *group = stat(machine->closed_nodes[i], &node) == 0 && node.st_gid
                                        ? getgrgid(node.st_gid)
                                        : NULL;
        AUTO_FREE char *fix =
            !group ? xstrdup("give the node a group that may read and write it, with a udev rule")
            : is_daemons
                ? xformat("add SupplementaryGroups=%s with `systemctl edit cldevd`, and restart it",
                          group->gr_name)
                : xformat("sudo usermod -aG %s $USER, and log in again", group->gr_name);
        diagnosis_add(diagnosis, LEVEL_FAULT, fix, "%s cannot open %s",
                      is_daemons ? "the daemon" : "you", machine->closed_nodes[i]);
    }
    if (*machine->nvidia_mismatch)
        diagnosis_add(diagnosis, LEVEL_FAULT,
                      "reboot, or after `cldevctl drain --all --wait` reload the nvidia modules",
                      "%s", machine->nvidia_mismatch);
}

void diagnose_scan(struct diagnosis *diagnosis, const Cldev__DeviceList *scan, bool is_daemons)
{
    if (scan->n_drivers == 0 && *scan->vendors)
        diagnosis_add(diagnosis, LEVEL_FAULT,
                      scan->vendors_overridden
                          ? "unset OCL_ICD_VENDORS, or point it to a folder of .icd files"
                          : "install your GPU's OpenCL driver, or pocl-opencl-icd for the CPU",
                      "there are no .icd files in %s, so there is no OpenCL platform",
                      scan->vendors);
    for (size_t i = 0; i < scan->n_drivers; i++)
        driver_diagnose(diagnosis, scan, scan->drivers[i]);
    if (scan->machine)
        machine_diagnose(diagnosis, scan, is_daemons);

    CLEANUP(view_list_clear) struct view_list withheld = {0};
    views_decode(&withheld, scan->withheld, scan->n_withheld);
    for (size_t i = 0; i < withheld.count; i++)
        diagnosis_add(diagnosis, LEVEL_NOTE,
                      "use a driver that reports PCI addresses for all of these cards, or leave "
                      "one driver out with skip_drivers",
                      "%s on %s is not offered: %s", view_text(withheld.at[i], PROP_NAME),
                      view_text(withheld.at[i], PROP_PLATFORM),
                      view_text(withheld.at[i], PROP_FAULT));
    for (size_t i = 0; i < scan->n_excluded; i++)
        diagnosis_add(diagnosis, LEVEL_NOTE, NULL, "%s is excluded by the configuration",
                      scan->excluded[i]);
    for (size_t i = 0; i < scan->n_devices; i++)
        if (text_has_word("lost unhealthy", scan->devices[i]->state))
            diagnosis_add(diagnosis, LEVEL_FAULT,
                          "look at dmesg; once it is mended, `cldevctl rescan` brings it back",
                          "%s is %s", scan->devices[i]->id, scan->devices[i]->reason);
    if (scan->n_devices == 0 && scan->n_drivers && !is_daemons)
        diagnosis_add(diagnosis, LEVEL_FAULT,
                      "install your GPU's OpenCL driver, or pocl-opencl-icd for the CPU",
                      "no driver offers you a device");
}

static int sameness_compare(const void *left, const void *right)
{
    const struct view *a = *(struct view *const *)left, *b = *(struct view *const *)right;
    bool identified = view_has(a, PROP_UUID) || view_has(a, PROP_PCI);
    static const enum property keys[] = {PROP_PLATFORM, PROP_UUID,  PROP_PCI,
                                         PROP_NAME,     PROP_ALIKE, PROP_POSITION};
    int order = 0;
    for (size_t i = 0; order == 0 && i < (identified ? 3 : COUNT(keys)); i++)
        order = view_compare(a, b, keys[i]);
    return order;
}

/* Names the views of `from` that `other` lacks. */
static size_t views_missing(const Cldev__DeviceList *from, const Cldev__DeviceList *other,
                            struct strbuf *names)
{
    CLEANUP(device_views_clear) struct device_views wanted = {0};
    CLEANUP(device_views_clear) struct device_views seen = {0};
    CLEANUP(view_list_clear) struct view_list withheld = {0};
    if (device_views_decode(&wanted, from) < 0 || device_views_decode(&seen, other) < 0)
        return 0;
    views_decode(&withheld, other->withheld, other->n_withheld);
    for (size_t i = 0; i < withheld.count; i++)
        view_list_push(&seen.views, view_ref(withheld.at[i]));
    VECTOR_SORT(seen.views, sameness_compare);

    size_t count = 0;
    for (size_t d = 0; d < from->n_devices; d++) {
        struct view_list views = device_views_of(&wanted, d);
        for (size_t i = 0; strcmp(from->devices[d]->state, "lost") != 0 && i < views.count; i++)
            if ((!seen.views.count || !bsearch(&views.at[i], seen.views.at, seen.views.count,
                                               sizeof(struct view *), sameness_compare)) &&
                count++ < 4)
                strbuf_join(names, ", ", "%s on %s", view_title(views.at[i]),
                            view_text(views.at[i], PROP_PLATFORM));
    }
    if (count > 4)
        strbuf_add(names, " and %zu more", count - 4);
    return count;
}

void diagnose_difference(struct diagnosis *diagnosis, const Cldev__DeviceList *own,
                         const Cldev__DeviceList *daemons)
{
    AUTO_STRBUF struct strbuf theirs = {0}, ours = {0};
    if (views_missing(daemons, own, &theirs))
        diagnosis_add(
            diagnosis, LEVEL_FAULT,
            "compare your groups, and OCL_ICD_VENDORS, POCL_DEVICES and RUSTICL_ENABLE, with the "
            "daemon's; after a driver upgrade, `cldevctl rescan`",
            "you see other devices than the daemon: it grants %s, which you do not see as it does",
            theirs.data);
    if (views_missing(own, daemons, &ours))
        diagnosis_add(diagnosis, daemons->n_excluded ? LEVEL_NOTE : LEVEL_FAULT,
                      "run `cldevctl rescan`; if that does not help, compare the daemon's "
                      "environment, groups and configuration with yours",
                      "you see other devices than the daemon: it does not offer %s", ours.data);
    if (!theirs.length && !ours.length)
        diagnosis_add(diagnosis, LEVEL_OK, NULL, "you see the same devices as the daemon");
}

/* Where `name` leads, and whether that loader supports layers; NULL if there is none. */
static const char *loader_examine(const char *name, bool *has_layers)
{
    /* Opening a loader starts no driver. */
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    void *code = library ? dlsym(library, "clGetPlatformIDs") : NULL;
    Dl_info where;
    *has_layers = code && loader_has_layers(code);
    return code && dladdr(code, &where) ? where.dli_fname : NULL;
}

void diagnose_loader(struct diagnosis *diagnosis)
{
    struct confinement confinement;
    AUTO_STRBUF struct strbuf why = {0};
    if (confinement_find(&confinement, &why) < 0) {
        diagnosis_add(diagnosis, LEVEL_FAULT, NULL, "%s", strbuf_text(&why));
        return;
    }
    bool has_layers, spare_has_layers = false;
    const char *loader = loader_examine("libOpenCL.so.1", &has_layers);
    AUTO_FREE char *spare = xformat("%s/libOpenCL.so.1", confinement.loader_dir.text);
    if (!has_layers && *confinement.loader_dir.text)
        loader_examine(spare, &spare_has_layers);

    const char *fix =
        "install ocl-icd-libopencl1 2.3 or later, and build cldev with --with-loader=ITS-PATH";
    if (has_layers)
        diagnosis_add(diagnosis, LEVEL_OK, NULL, "the OpenCL loader %s supports layers", loader);
    else if (!loader)
        diagnosis_add(diagnosis, LEVEL_FAULT, fix, "there is no OpenCL loader (libOpenCL.so.1)");
    else if (spare_has_layers)
        diagnosis_add(diagnosis, LEVEL_NOTE, NULL,
                      "the OpenCL loader %s does not support layers, so `cldevctl run` puts one "
                      "that does before it",
                      loader);
    else
        diagnosis_add(diagnosis, LEVEL_FAULT, fix,
                      "the OpenCL loader %s does not support layers, so a program that only the "
                      "layer can confine sees no device",
                      loader);
}
