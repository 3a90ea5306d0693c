/*
 * A job is one run of cldev-probe, which talks in frames on descriptor 3. A job that is stopped
 * stays on the list until its process is really gone, so that stuck probes never pile up.
 */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "common/strbuf.h"
#include "proto/cldev.pb-c.h"

struct server;
struct job;

struct job_handlers {
    /* Returns false if the frame is rubbish. It may call job_stop(). */
    bool (*frame)(void *context, const void *data, size_t size);
    /* The probe has crashed, hung, sent rubbish or simply ended. The job is stopped already. */
    void (*failed)(void *context, Cldev__DriverStatus__Outcome outcome, const char *why);
    /* Its process is gone. This one may be NULL, and is called even after job_stop(). */
    void (*gone)(void *context);
};

struct jobs {
    LIST_HEAD(, job) all;
    char *probe; /* its path */
};

void jobs_init(struct server *server);
/*
 * Starts `cldev-probe MODE [SUBJECT]`, which fails unless it is stopped within `patience`. Returns
 * -EBUSY while the last such probe is stuck.
 */
int job_start(struct server *server, const char *mode, const char *subject, int64_t patience,
              const struct job_handlers *handlers, void *context, struct job **job);
/* Counted from now; NEVER takes the deadline away. */
void job_set_patience(struct job *job, int64_t patience);
void job_send(struct job *job, const ProtobufCMessage *message);
/* Kills it. No handler but `gone` is called after this. Takes NULL. */
void job_stop(struct job *job);
void jobs_clear(struct server *server);
