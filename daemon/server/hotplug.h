/* Scans again when the kernel reports that a GPU, its driver or a display has come or gone. */
#pragma once

struct server;

void hotplug_watch(struct server *server);
