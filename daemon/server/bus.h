/* Holds the inventory against the GPUs on the PCI bus. */
#pragma once

#include "daemon/core/inventory.h"
#include "proto/cldev.pb-c.h"

/*
 * Sets which devices drive a display and which of `machine`'s GPUs are listed. With `whole`, the
 * rest go into inventory->unlisted. `machine` may be NULL.
 */
void bus_apply(Cldev__Machine *machine, bool whole, struct inventory *inventory);
