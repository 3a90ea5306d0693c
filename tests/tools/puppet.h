/*
 * A puppet is a program that a test drives: it reads a command a line, with tabs between the words,
 * and answers each with one line of JSON.
 */
#pragma once

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_ext.h>
#include <jansson.h>

#include "common/macros.h"

struct verb {
    const char *name;
    json_t *(*run)(char **words); /* missing words are "" */
};

int puppet_main(const struct verb *verbs);
/* What tells a device from the others: its name, memory, vendor_id and, as `tag`, its driver
 * version. */
json_t *device_describe(cl_device_id device);
json_t *context_describe(cl_context context);

static inline long long number_of(const char *word)
{
    return strtoll(word, NULL, 0);
}
