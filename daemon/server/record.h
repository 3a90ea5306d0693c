/* What a later daemon needs to know: each lease, the inventory, and which ids are used. */
#pragma once

#include "daemon/server/lease.h"

int record_write(const struct lease *lease, struct lifeline *lifeline);
void inventory_record_write(struct server *server);
/* Fills the empty inventory. Returns whether there was a sound record from this boot. */
bool inventory_record_read(struct server *server);

struct lease_ids {
    uint64_t next, reserved_until;
};

/* `least` is above every id that was recovered. */
void lease_ids_load(struct server *server, uint64_t least);
int lease_id_take(struct server *server, uint64_t *id);
