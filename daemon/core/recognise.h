/* Decides which known device each device of a new scan is, so that ids stay and leases hold. */
#pragma once

#include "daemon/core/inventory.h"
#include "daemon/core/merge.h"

struct recognition {
    struct device *device; /* NULL for a new one */
    bool certain;          /* it was present before, and nothing about its identity has changed */
    struct device *shadow; /* a leased device that it could be, so that it must not be offered */
    struct device *absent; /* a vanished device that any of its views without an address could be */
};

/* One for each of the merger's groups. */
struct recognition *groups_recognise(const struct inventory *inventory,
                                     const struct merger *merger);
