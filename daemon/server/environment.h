/* The daemon's part of the environment that confines a command to a lease. */
#pragma once

#include "daemon/server/lease.h"

/* Fills the message's `environment`. */
void environment_add(struct arena *arena, const struct lease *lease, Cldev__Lease *message);
/*
 * For a daemon or a scan that a command inside a lease has started: takes back what that lease
 * did to the environment, so that the daemon sees the whole machine.
 */
void environment_widen(void);
