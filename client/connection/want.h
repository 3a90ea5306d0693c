/* What a caller wants, with what its environment adds: the vendor masks and the lease around it. */
#pragma once

#include "common/mask.h"
#include "proto/cldev.pb-c.h"

/* `message` points into the rest, and into the environment. */
struct want {
    Cldev__Want message;
    Cldev__Variable masks[MASK_COUNT], *mask_list[MASK_COUNT];
};

/* Returns -ESTALE if CLDEV_LEASE holds no id. `parent` overrides it unless it is 0. */
int want_init(struct want *want, char **requirements, size_t count, uint64_t parent,
              struct strbuf *why);
/* The id in CLDEV_LEASE, or 0 where that is unset or empty. */
int lease_id_from_environment(uint64_t *id, struct strbuf *why);
