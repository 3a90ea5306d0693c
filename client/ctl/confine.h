/* The environment in which a command sees only its lease. */
#pragma once

#include "common/paths.h"
#include "proto/cldev.pb-c.h"

struct confinement {
    struct path layer;
    struct path loader_dir; /* with links to a loader that supports layers; "" if there is none */
};

/* Fails if the layer is missing, which a loader would pass over in silence. */
int confinement_find(struct confinement *confinement, struct strbuf *why);
void confinement_apply(const struct confinement *confinement, const Cldev__Lease *lease);
