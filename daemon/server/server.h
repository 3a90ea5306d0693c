/*
 * The daemon's state and its loop. Event handlers only change state; the loop then serves the
 * clients in turn and lets the scheduler act, so that no handler runs inside another.
 */
#pragma once

#include <event2/event.h>

#include "daemon/config.h"
#include "daemon/server/admission.h"
#include "daemon/server/calibration.h"
#include "daemon/server/drain.h"
#include "daemon/server/history.h"
#include "daemon/server/job.h"
#include "daemon/server/lease.h"
#include "daemon/server/lifeline.h"
#include "daemon/server/listener.h"
#include "daemon/server/peer.h"
#include "daemon/server/record.h"
#include "daemon/server/runtime.h"
#include "daemon/server/scan.h"
#include "daemon/server/usage.h"
#include "daemon/server/user.h"

struct server_options {
    const char *socket, *state_dir, *config;
    bool config_required;
    bool personal, detach;
    bool calibrate;
};

struct server {
    struct server_options options;
    struct config config;
    uint32_t uid;
    struct event_base *base;
    struct inventory inventory;
    struct scheduler scheduler;

    struct runtime runtime;
    struct listener listener;
    struct users users;
    struct peers peers;
    struct lifelines lifelines;
    struct leases leases;
    struct lease_ids ids;
    struct admission admission;
    struct history history;
    struct drains drains;
    struct jobs jobs;
    struct scan scan;
    struct usage usage;
    struct calibration calibration;

    VECTOR(struct event *) events; /* that last as long as the server */
    struct event *lapse_timer, *idle_timer;
    int64_t lapse_armed;
    bool ready; /* there is an inventory to answer from */
    bool stopping;
    int exit_status;
};

/* Loads the configuration and sets up what a scan needs. server_clear() is due either way. */
int server_init(struct server *server, const struct server_options *options, struct strbuf *why);
/* Takes the runtime folder and the socket, and recovers what an earlier daemon left. */
int server_open(struct server *server, struct strbuf *why);
/* One turn of the loop. Unless there is work in hand, it sleeps until something happens. */
void server_turn(struct server *server);
/* Leaves every lease on record, for the next daemon. */
void server_clear(struct server *server);

/* Makes the grants that are due, and answers the requests that have to wait. */
void server_settle(struct server *server);
/* Call it when devices, their views or the configuration have changed. */
void server_inventory_changed(struct server *server);

/* An event that server_clear() frees. A timer, with `fd` -1 and `what` 0, is not yet armed. */
struct event *server_event(struct server *server, int fd, short what, event_callback_fn callback);
void timer_arm(struct event *timer, int64_t delay);
