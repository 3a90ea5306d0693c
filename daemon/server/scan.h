/* Discovery: one probe for each driver and one for the system, side by side, each with a deadline.
 */
#pragma once

#include "common/view.h"
#include "daemon/server/drivers.h"
#include "proto/arena.h"

struct server;

struct scan_part {
    struct server *server;
    const struct driver_entry *entry; /* NULL for the system's */
    struct job *job;
    Cldev__DriverStatus *status; /* NULL if there is no such driver */
    struct view_list views;
    uint64_t file; /* the same for two names of one library; 0 if it is not known */
};

struct scan_round {
    struct arena arena;
    struct driver_list drivers;
    struct scan_part *parts; /* the drivers', then the system's */
    size_t pending;
    Cldev__Machine *machine;
};

struct scan {
    struct scan_round running, last;
    uint64_t started, finished; /* counts of scans */
    bool again;
    struct event *timer;
    int64_t due, retry_delay;
};

/* Returns the number of a scan that starts no earlier than now. */
uint64_t scan_request(struct server *server);
/* Starts one after `delay` at the latest. */
void scan_request_later(struct server *server, int64_t delay);
/* Adds the drivers and the system as the last scan found them. */
void scan_describe(struct arena *arena, const struct scan *scan, Cldev__DeviceList *list);
void scan_clear(struct scan *scan);

/* Decodes a probe's answer into its part. Returns false if it is rubbish. */
bool scan_answer_read(struct arena *arena, const void *data, size_t size, struct scan_part *part);
