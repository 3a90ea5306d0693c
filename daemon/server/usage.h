/*
 * What the devices are doing, and whether anyone computes on them without a lease. A probe looks:
 * before a grant, for a listing, and again and again only while someone waits for such a device. It
 * stays for a while, so that a busy machine pays NVML's start-up once.
 */
#pragma once

#include "daemon/server/former.h"
#include "daemon/server/lease.h"
#include "proto/daemon.pb-c.h"

struct gauge {
    struct device *device;
    const Cldev__Usage *reading; /* NULL while there is none */
    int64_t idle_since;          /* 0 if the last look found it at work */
    bool own_work;               /* a calibration was running when the look began */
};

struct usage {
    VECTOR(struct gauge) gauges; /* the devices that can be looked at, by index */
    struct arena arena;          /* of the readings */
    struct former_holders former;
    struct job *job;
    uint64_t started, finished; /* counts of looks */
    bool again;
    bool fresh; /* the last look is good for the grants that are being made */
    int64_t poll_delay, resting_until;
    struct event *poll_timer, *idle_timer, *skip_event;
};

void usage_init(struct server *server);
/* After a change to the inventory. */
void usage_reset(struct server *server);
/* Returns the number of a look that starts no earlier than now; 0 if there is nothing to see. */
uint64_t usage_request(struct server *server);
/* After the scheduler has acted: starts the look that it asks for. */
void usage_attend(struct server *server);
/* Before a new request is queued: while nobody waited, nobody looked whether outside use ended. */
void usage_forget_stale(struct server *server);
void usage_lease_ended(struct server *server, const struct lease *lease);
void usage_describe(struct server *server, const struct device *device, Cldev__Device *message);
void usage_clear(struct server *server);
