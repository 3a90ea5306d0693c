/*
 * What calibration has found out about each view. Figures and faults are stored by physical
 * identity and driver, and hold for one driver version. A view that could not be tested is tried
 * again by the next daemon.
 */
#pragma once

#include "daemon/core/inventory.h"
#include "proto/cldev.pb-c.h"

struct server;

struct results {
    VECTOR(struct result *) all;
    void *by_key;     /* a search tree */
    bool unavailable; /* a driver says so of some view, and only a scan can take that back */
};

/* The first wait before another try, and the longest that doubling leads to. */
#define RETRY_FIRST (2 * SECOND)
#define RETRY_MAX (15 * MINUTE)

void results_load(struct server *server);
/* Takes in how a calibration ended. Unless it is `trusted`, it lowers no figure. */
void results_note(struct server *server, const struct device *device, const struct view *view,
                  const Cldev__Calibration *report, bool trusted);
/* Sets the figures and faults of the device's views. */
void results_apply(struct server *server, struct device *device);
/* When the first of its views is due for calibration, or NEVER; and which one that is. */
int64_t results_due(struct server *server, const struct device *device, struct view **first);
/* Why there is no use in starting a probe for the view; NULL if there is. */
const char *view_untestable(const struct view *view);
void results_clear(struct results *results);
