/*
 * Open lifelines that the daemon cannot open: their FIFOs were removed, or are a personal daemon's.
 * Every lifeline has a lock that excludes nobody, by which /proc/locks shows it all the same.
 */
#pragma once

#include "common/macros.h"

struct server;

void ghosts_init(struct server *server);
/* Gives a holder's descriptor its lock. */
void ghosts_mark(const struct server *server, int fd);
/*
 * Where there may be any, looks for them now and until they have closed. Those that belong to no
 * recovered lease block grants meanwhile.
 */
void ghosts_seek(struct server *server, bool fifo_missing);
