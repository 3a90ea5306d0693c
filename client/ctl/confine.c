#include "client/ctl/confine.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"

int confinement_find(struct confinement *confinement, struct strbuf *why)
{
    char *layer = confinement->layer.text, *dir = confinement->loader_dir.text;
    if (path_of_part(DIR_PKGLIB, "libcldev-layer.so", &confinement->layer) < 0)
        return strbuf_fail(
            why, -EIO,
            "%s is missing, so the command cannot be confined to its lease; install cldev again",
            layer);
    if (strchr(layer, ':'))
        return strbuf_fail(why, -EIO,
                           "the command cannot be confined to its lease, since a loader would "
                           "split the path %s at its colon",
                           layer);

    int length = (int)(strrchr(layer, '/') - layer);
    snprintf(dir, PATH_MAX, "%.*s/loader/libOpenCL.so.1", length, layer);
    dir[access(dir, R_OK) == 0 ? (size_t)length + strlen("/loader") : 0] = '\0';
    return 0;
}

/* Puts `item` first in a list with colons, and keeps the rest. */
static void list_lead(const char *name, const char *item)
{
    AUTO_STRBUF struct strbuf list = {0};
    const char *value = getenv(name);
    AUTO_FREE char *old = value && *value ? xstrdup(value) : NULL;
    strbuf_add(&list, "%s", item);
    for (char *rest = old, *entry; (entry = strsep(&rest, ":"));)
        if (strcmp(entry, item) != 0)
            strbuf_add(&list, ":%s", entry);
    setenv(name, must(list.data), true);
}

void confinement_apply(const struct confinement *confinement, const Cldev__Lease *lease)
{
    for (size_t i = 0; i < lease->n_environment; i++)
        setenv(lease->environment[i]->name, lease->environment[i]->value, true);

    /*
     * The layer's library is also the only driver, and opens the granted ones. It takes both
     * variables to make all three loaders load one library and no other.
     */
    setenv("OCL_ICD_VENDORS", confinement->layer.text, true);
    setenv("OCL_ICD_FILENAMES", confinement->layer.text, true);
    /* pyopencl asks for a platform even where there is one, and an older answer counts others. */
    setenv("PYOPENCL_CTX", "0", true);
    list_lead("OPENCL_LAYERS", confinement->layer.text);
    if (*confinement->loader_dir.text)
        list_lead("LD_LIBRARY_PATH", confinement->loader_dir.text);
}
