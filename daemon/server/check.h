/* A check calibrates all views of one device on request, under a lease that the asker holds. */
#pragma once

#include "daemon/server/dispatch.h"

int call_check(struct call *call);
/* Starts the next trial of each check that is between two. */
void checks_advance(struct server *server);
/* Takes in a trial's step or outcome. There need be no check under that lease. */
void check_note(struct server *server, uint64_t lease, const Cldev__Calibration *report);
/* The lease has ended. */
void check_drop(struct server *server, uint64_t lease);
void checks_clear(struct server *server);
