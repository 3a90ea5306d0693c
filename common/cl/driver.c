#include "common/cl/driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>

int platform_list_read(platform_lister *list, struct platform_list *platforms, struct strbuf *why)
{
    *platforms = (struct platform_list){0};
    cl_uint count = 0;
    cl_int error = list(0, NULL, &count);
    if (error == CL_PLATFORM_NOT_FOUND_KHR || error == CL_DEVICE_NOT_FOUND)
        return 0;
    if (error == CL_SUCCESS && count > PLATFORMS_MAX)
        return strbuf_fail(why, -EPROTO, "claims to have %u platforms", count);
    if (error == CL_SUCCESS && count)
        error = list(count, platforms->at, NULL);
    if (error != CL_SUCCESS)
        return strbuf_fail(why, -EPROTO, "fails to list its platforms (OpenCL error %d)", error);
    for (cl_uint i = 0; i < count; i++)
        if (!platforms->at[i])
            return strbuf_fail(why, -EPROTO, "lists a null platform");
    platforms->count = count;
    return 0;
}

int driver_open(const char *library, struct platform_list *platforms, struct strbuf *why)
{
    /* Never closed: drivers start threads and register exit handlers. */
    void *handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return strbuf_fail(why, -ENOENT, "cannot be loaded: %s", dlerror());

    void *(*lookup)(const char *) = dlsym(handle, "clGetExtensionFunctionAddress");
    void *list = lookup ? lookup("clIcdGetPlatformIDsKHR") : NULL;
    if (!list)
        list = dlsym(handle, "clIcdGetPlatformIDsKHR");
    if (!list)
        return strbuf_fail(why, -EPROTO, "is no OpenCL driver: it lacks clIcdGetPlatformIDsKHR");
    int r = platform_list_read((platform_lister *)list, platforms, why);
    platforms->lookup = lookup;
    return r;
}

struct loader_search {
    uintptr_t address;
    bool has_layers;
};

/*
 * Not memmem(): a segment has the gaps between its variables too, and in a program that is built
 * with a loader under AddressSanitizer, a library call that reads those ends the program.
 */
__attribute__((no_sanitize_address)) static bool segment_names_layers(const char *start,
                                                                      size_t size)
{
    static const char sign[] = "OPENCL_LAYERS";
    size_t matched = 0; /* its first letter does not recur, so a mismatch starts afresh */
    for (size_t i = 0; i < size && matched < sizeof(sign); i++)
        matched = start[i] == sign[matched] ? matched + 1 : start[i] == sign[0];
    return matched == sizeof(sign);
}

static int object_search(struct dl_phdr_info *object, size_t size, void *context)
{
    struct loader_search *search = context;
    bool is_loader = false;
    for (int pass = 0; pass <= is_loader; pass++)
        for (const ElfW(Phdr) *part = object->dlpi_phdr;
             part < object->dlpi_phdr + object->dlpi_phnum; part++) {
            uintptr_t start = object->dlpi_addr + part->p_vaddr;
            if (part->p_type != PT_LOAD || !(part->p_flags & PF_R) || (part->p_flags & PF_W))
                continue;
            if (pass == 0)
                is_loader |= search->address - start < part->p_memsz;
            else
                search->has_layers |= segment_names_layers((const char *)start, part->p_filesz);
        }
    return is_loader;
}

bool loader_has_layers(const void *address)
{
    /* No call tells, but a loader that reads the variable must hold its name. */
    struct loader_search search = {(uintptr_t)address, false};
    dl_iterate_phdr(object_search, &search);
    return search.has_layers;
}
