/* The requests that only look. Any user may make them. */
#pragma once

#include "daemon/server/dispatch.h"

int call_list_devices(struct call *call);
int call_list_leases(struct call *call);
int call_explain(struct call *call);
int call_read_history(struct call *call);

/* With `demand`, only the devices that it covers. */
Cldev__DeviceList *device_list_describe(struct arena *arena, struct server *server,
                                        const struct demand *demand);
