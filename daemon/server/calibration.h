/*
 * When devices are tested and measured: after they have been free for a moment, or at once if a
 * request waits for their figures. A trial gives way to any request that is due for its device.
 * With nothing left to calibrate no timer runs, and a grant costs no work here.
 */
#pragma once

#include "daemon/server/check.h"
#include "daemon/server/lease.h"
#include "daemon/server/results.h"
#include "daemon/server/trial.h"

/* One device's place in the plan. */
struct turn {
    int64_t due;        /* of its first view that is; NEVER if none */
    int64_t not_before; /* unless it is awaited */
    int64_t quiet;      /* how long it must be left alone first; doubles with every vain attempt */
    unsigned passed_over;
    bool awaited; /* a request waits for its figures */
};

struct calibration {
    struct results results;
    VECTOR(struct turn) turns; /* by device index */
    LIST_HEAD(, trial) trials;
    LIST_HEAD(, check) checks;
    bool pending;  /* some device is due, now or later */
    bool awaited;  /* by some request, at the last review */
    bool review;   /* something has changed that may let a trial start */
    uint64_t look; /* the look for outside use that the next review waits for */
    struct event *timer;
    int64_t timer_due;
};

void calibration_init(struct server *server);
/* After a change to the inventory: puts the results into the views. */
void calibration_apply(struct server *server);
/* After the scheduler has acted: stops the trials that are in its way, and starts those due. */
void calibration_attend(struct server *server);
void calibration_lease_ended(struct server *server, const struct lease *lease);
void calibration_clear(struct server *server);
