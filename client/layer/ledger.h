/*
 * How much of a share each of the lease's processes has taken. The ledger is a set of POSIX record
 * locks on the lifeline: a process has a lane for each device, and the length of its lock there is
 * its bytes. So the kernel refunds a process that dies, and the daemon plays no part.
 */
#pragma once

#include "common/macros.h"

/* Takes `size` on each of the devices, given by their index in the grant; all or nothing. */
bool ledger_take(const ptrdiff_t *devices, size_t count, uint64_t size);
void ledger_refund(const ptrdiff_t *devices, size_t count, uint64_t size);
