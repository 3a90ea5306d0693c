/* Drained devices. They are stored by physical identity, since ids do not outlast a reboot. */
#pragma once

#include "daemon/core/inventory.h"
#include "proto/arena.h"
#include "proto/daemon.pb-c.h"

struct server;

struct drains {
    struct arena arena;
    Cldev__DrainRecord *record;
};

void drains_load(struct server *server);
void drains_save(struct server *server);
/* `device` NULL means all, also those found later; `reason` NULL undrains. */
int drains_change(struct server *server, const struct device *device, const char *reason);
/* Sets each device's `drained`. */
void drains_apply(struct server *server);
void drains_clear(struct drains *drains);
