/* The requests that change something. */
#pragma once

#include "daemon/server/dispatch.h"

int call_acquire(struct call *call);
int call_attach(struct call *call);
int call_release(struct call *call);
int call_renew(struct call *call);
int call_revoke(struct call *call);
int call_drain(struct call *call);
int call_rescan(struct call *call);
