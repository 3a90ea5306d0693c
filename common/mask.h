/*
 * Vendor masks: the environment variables by which a vendor's runtime hides devices. A caller's own
 * masks narrow its request, and a lease's masks confine its command.
 */
#pragma once

#include "common/strbuf.h"

/* In the order in which they stack: a later one indexes what the earlier ones left. */
enum mask {
    MASK_ROCR,
    MASK_HIP,
    MASK_CUDA,
    MASK_ORDINAL,
    MASK_ZE,
    /* No vendor's: the GPUs of the caller's Slurm job. Where it is set, it stands for them all. */
    MASK_SLURM,
    MASK_COUNT,
};

extern const char *const mask_names[MASK_COUNT];
/* Every vendor that has a mask. */
extern const char *const mask_vendors[3];

/* The values of a caller's masks; NULL where one is unset. */
struct masks {
    const char *values[MASK_COUNT];
};

/* One GPU of a vendor. Arrays of them are in the order in which the vendor's masks count. */
struct mask_card {
    const char *uuid; /* "" if it has none */
    bool partition;   /* a MIG instance */
    bool leased;
    enum mask hidden_by; /* MASK_COUNT if it is visible */
    size_t place;        /* among the visible cards, which a mask may reorder */
};

/* Sets `hidden_by` and `place` for each card. */
void masks_apply(const struct masks *masks, const char *vendor, struct mask_card *cards,
                 size_t count);

typedef void mask_setter(void *context, const char *name, const char *value);
/* Calls `set` for each variable that leaves only the leased cards visible. */
void masks_write(const char *vendor, const struct mask_card *cards, size_t count, mask_setter *set,
                 void *context);
