/*
 * A trial is one probe's calibration of one view. From its start until its process is gone, and
 * with that its context and memory, the device carries ERRAND_YIELD and so is not granted.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/core/inventory.h"
#include "proto/cldev.pb-c.h"

struct server;

struct trial {
    struct server *server;
    struct device *device;
    struct view *view;
    uint64_t check;  /* the id of the lease for which it runs, or 0 */
    bool trusted;    /* nobody but an administrator can have loaded the device meanwhile */
    struct job *job; /* NULL once it is stopped */
    char *step;
    struct event *stuck_timer;
    bool stuck; /* its process does not go, and no longer counts */
    LIST_ENTRY(trial) link;
};

/* Whether one more may run: only a few at once, and of those that share the host's memory one. */
bool trial_may_start(const struct server *server, const struct device *device);
/* A failure to start is an outcome like any other. */
void trial_start(struct server *server, struct device *device, struct view *view, uint64_t check,
                 bool trusted);
/* Ends it without an outcome. */
void trial_stop(struct trial *trial);
void trials_clear(struct server *server);
