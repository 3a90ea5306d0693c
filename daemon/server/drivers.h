/* Which drivers the machine has, found as the ICD loaders find them. */
#pragma once

#include "common/alloc.h"

struct driver_entry {
    char *library;
    char *file;    /* its .icd file, or NULL */
    char *problem; /* why that file names no library, or NULL */
    bool optional; /* tried on the chance that it is there */
};

struct driver_list {
    VECTOR(struct driver_entry) entries;
    char *source;    /* the folder, or the value of OCL_ICD_VENDORS */
    bool overridden; /* by OCL_ICD_VENDORS: these drivers are the whole machine */
};

void driver_list_find(struct driver_list *list);
void driver_list_clear(struct driver_list *list);
/* Whether a word of `names` is the driver's library or .icd file, with or without its folder. */
bool driver_is_named(const struct driver_entry *entry, const char *names);
