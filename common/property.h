/*
 * The property table. Discovery, matching, explanations, the wire and the listings all read it, so
 * a new property is one constant here and one row in property.c.
 */
#pragma once

#include "common/macros.h"

enum property {
    PROP_DEVICE,
    PROP_NAME,
    PROP_BOARD,
    PROP_TYPE,
    PROP_INTEGRATED,
    PROP_VENDOR,
    PROP_VENDOR_NAME,
    PROP_VENDOR_ID,
    PROP_EXT, /* before the rows that depend on an extension */
    PROP_PCI,
    PROP_PCI_SHARED,
    PROP_UUID,
    PROP_IDENTITY,
    PROP_MEMORY,
    PROP_ALLOC,
    PROP_LOCAL,
    PROP_UNITS,
    PROP_CLOCK,
    PROP_WORK_GROUP,
    PROP_FP64,
    PROP_FP16,
    PROP_IMAGES,
    PROP_DISPLAY,
    PROP_WATCHDOG,
    PROP_UNIFIED,
    PROP_AVAILABLE,
    PROP_COMPILER,
    PROP_OPENCL,
    PROP_VERSION,
    PROP_C_VERSION,
    PROP_GFLOPS,
    PROP_GFLOPS64,
    PROP_BANDWIDTH,
    PROP_MEASURED,
    PROP_TAG,
    PROP_PLATFORM,
    PROP_PLATFORM_VENDOR,
    PROP_PLATFORM_VERSION,
    PROP_DRIVER,
    PROP_DRIVER_VERSION,
    PROP_PLATFORM_INDEX,
    PROP_INDEX,
    PROP_POSITION,
    PROP_ALIKE,
    PROP_FAULT,
    PROP_COUNT,
};

enum property_type {
    TYPE_TEXT,
    TYPE_WORDS, /* text that is a list, separated by blanks */
    TYPE_FLAG,
    TYPE_NUMBER,
    TYPE_SIZE,    /* bytes */
    TYPE_DECIMAL, /* thousandths */
};

/* The step of matching in which a requirement's term on this property counts. */
enum property_role {
    ROLE_NONE, /* shown, but not a term */
    ROLE_WHICH,
    ROLE_ABLE,
};

/* How a driver answers for it. */
enum property_source {
    SOURCE_DERIVED, /* from other answers, or by the daemon */
    SOURCE_STRING,
    SOURCE_INTEGER, /* cl_uint, cl_ulong or size_t */
    SOURCE_PLATFORM,
};

struct property_row {
    const char *name;
    enum property_type type;
    enum property_role role;
    enum property_source source;
    unsigned query;
    const char *extension; /* without which the query must not be made */
    bool physical;         /* a fact about the device: it holds for all views if it does for one */
    bool naming;           /* picks devices by name, and so reaches emulators */
};

extern const struct property_row property_table[PROP_COUNT];

/* PROP_COUNT if there is none. Ignores case. */
enum property property_find(const char *name);

static inline bool property_is_text(enum property property)
{
    return property_table[property].type <= TYPE_WORDS;
}
