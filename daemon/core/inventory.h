/*
 * The machine's devices. A device is never removed and its id never changes, so a pointer to one or
 * its index stays good for the daemon's life; its views are replaced by every scan.
 */
#pragma once

#include "common/alloc.h"
#include "common/mask.h"
#include "common/view.h"

/* Best first. */
enum kind {
    KIND_DISCRETE,
    KIND_INTEGRATED,
    KIND_CPU,
    KIND_ACCELERATOR,
    KIND_EMULATOR,
    KIND_COUNT,
};

/* What must happen to a free device before it is granted. The scheduler asks for it in time. */
enum errand {
    ERRAND_LOOK = 1,  /* look for use without a lease */
    ERRAND_YIELD = 2, /* stop its calibration */
};

struct device {
    char id[16];
    uint32_t index;
    struct view_list views; /* best first, and never empty: a lost device keeps its last ones */
    enum kind kind;
    unsigned leases;       /* kept by the scheduler; leases inside leases do not count */
    unsigned blind_leases; /* those of them whose view has no address, and so may be another card */
    bool lost;
    bool retired; /* gone since before this daemon started; only its id is kept */

    /* Set by the server. */
    char *drained;       /* the reason */
    char *outside;       /* who uses it without a lease; "" if that is not known */
    int32_t outside_pid; /* if that is one process, which may then lease it; else 0 */
    unsigned errands;
    bool kept; /* from new leases, until it is measured for a request that waits for that */
    bool excluded;
    VECTOR(uint32_t) groups; /* if there are any, only their members may lease it */
};

struct inventory {
    VECTOR(struct device *) devices; /* by index */
    VECTOR(struct device *) listed;  /* by id, without the retired */
    /* For each of mask_vendors, its GPUs in the order in which its masks count. */
    VECTOR(struct device *) cards[COUNT(mask_vendors)];
    struct mask_card *described[COUNT(mask_vendors)]; /* the same, as masks know them */
    struct view_list withheld; /* views that are not offered; PROP_FAULT says why */
    bool withheld_for_lease;   /* some only because they could be a leased device */

    size_t sole_outsiders; /* devices that have an outside_pid */

    /* Signs that a GPU may be missing, set by the server. */
    char *driver_failure;      /* in words, or NULL */
    struct view_list unlisted; /* GPUs on the PCI bus that no driver lists */
};

/* Applies a scan. `views` have their identities settled, platform by platform. */
void inventory_update(struct inventory *inventory, const struct view_list *views);
/* Adds a device from a record; its views carry the id. Returns NULL if that id is bad or taken. */
struct device *inventory_restore(struct inventory *inventory, const struct view_list *views);
/* Works out the orders again, after inventory_restore() or a change of `retired`. */
void inventory_arrange(struct inventory *inventory);
struct device *inventory_find(const struct inventory *inventory, const char *id);
void inventory_clear(struct inventory *inventory);

enum kind view_kind(const struct view *view);
const char *kind_name(enum kind kind);
/* gpu0, gpu1, ..., gpu10, cpu0, ... */
int device_compare(const struct device *a, const struct device *b);
/* The same, to sort an array of pointers. */
int device_pointer_compare(const void *a, const void *b);
/* A name for the physical device that outlasts a reboot, which ids do not. */
const char *device_identity(const struct device *device);
/* Whether every view has a fault. */
bool device_is_unhealthy(const struct device *device);
