/* What vendor masks mean for the inventory: those of a caller, and those that confine a lease. */
#pragma once

#include "daemon/core/pool.h"

struct visibility {
    enum mask hidden_by; /* MASK_COUNT if it is visible */
    size_t place;        /* in its vendor's listing under the masks */
};

/* By device index; NULL where no mask is set. */
struct visibility *masks_visibility(const struct inventory *inventory, const struct masks *masks);
/*
 * Calls `set` for each variable that hides all but the held devices from the vendors' runtimes.
 * `caller` tells whether those run in a Slurm job's device cgroup.
 */
void masks_confine(const struct inventory *inventory, const struct masks *caller,
                   const struct hold *holds, size_t count, mask_setter *set, void *context);

/* Where a process finds a device among its look-alikes. */
struct sighting {
    uint32_t position, alike;
};

/*
 * One for each hold: as its caller sees them, under `masks` and, if `pool` is a lease's, through
 * the layer.
 */
struct sighting *holds_sight(const struct inventory *inventory, const struct pool *pool,
                             const struct masks *masks, const struct hold *holds, size_t count);
/* The same from below the layer, under the masks of masks_confine(). */
struct sighting *holds_sight_confined(const struct hold *holds, size_t count);
