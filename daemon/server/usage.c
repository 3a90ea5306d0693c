#include "daemon/server/usage.h"

#include <string.h>

#include "common/system.h"
#include "common/text.h"
#include "common/units.h"
#include "daemon/core/merge.h"
#include "daemon/log.h"
#include "daemon/server/server.h"

#define PATIENCE (5 * SECOND)
#define LINGER (30 * SECOND)
#define POLL_FIRST (SECOND / 20)
#define POLL_MAX (SECOND / 2)
/* A program that has released its lease often keeps its context, which is no use of the device. */
#define BARE_CONTEXT UINT64_C(1000000000)

enum {
    GAUGES_MAX = 256
};

static int index_against_gauge(const void *index, const void *gauge)
{
    return ORDER(*(const uint32_t *)index, ((const struct gauge *)gauge)->device->index);
}

static struct gauge *gauge_find(const struct usage *usage, const struct device *device)
{
    if (usage->gauges.count == 0)
        return NULL;
    return bsearch(&device->index, usage->gauges.at, usage->gauges.count, sizeof(struct gauge),
                   index_against_gauge);
}

static void device_set_outside(struct server *server, struct device *device, char *who, int32_t pid)
{
    server->inventory.sole_outsiders += (size_t)((pid != 0) - (device->outside_pid != 0));
    if (device->outside && (!who || pid != device->outside_pid))
        scheduler_unblock(&server->scheduler, device);
    free(device->outside);
    device->outside = who;
    device->outside_pid = pid;
}

/* Whether the process has a request in the queue that the device could serve. */
static bool process_waits_for(struct server *server, int32_t pid, const struct device *device)
{
    const struct process *process = process_find(server, pid);
    const struct request *waiter = NULL;
    if (process)
        TAILQ_FOREACH (waiter, &process->applicant.waiters, applicant_link)
            if (!waiter->parent && demand_covers(waiter->lane->demand, device->index))
                break;
    return waiter;
}

static void gauge_judge(struct server *server, struct gauge *gauge)
{
    const Cldev__Usage *reading = gauge->reading;
    struct device *device = gauge->device;
    AUTO_STRBUF struct strbuf who = {0};
    uint64_t memory = 0, excused = 0;
    size_t count = 0;
    int32_t pid = 0;
    bool all_wait = true;
    /* On a device that is leased or being calibrated there is no telling whose work it is. */
    bool telling = reading && !device->leases && !gauge->own_work;
    for (size_t i = 0; telling && i < reading->n_processes; i++) {
        const Cldev__Outsider *process = reading->processes[i];
        if (process->memory < BARE_CONTEXT &&
            former_holders_have(&server->usage.former, (pid_t)process->pid)) {
            excused += process->memory;
            continue;
        }
        /* A process whose memory is not known, as in a container, is taken to be over the mark. */
        memory += process->memory ? process->memory : server->config.outside_threshold;
        /* Those that all wait for the card would wait for each other, so the first may have it. */
        all_wait &= process_waits_for(server, (int32_t)process->pid, device);
        pid = count++ == 0 ? (int32_t)process->pid : all_wait ? pid : 0;
        if (count > 4)
            continue;
        strbuf_join(&who, ", ", "pid %u", process->pid);
        if (*process->user)
            strbuf_add(&who, " (%s, %s)", process->user, process->command);
    }
    /* The memory counter alone cannot tell a desktop from a job. */
    if (telling && !reading->by_process && !view_number(device->views.at[0], PROP_DISPLAY))
        memory = reading->memory_used - LESSER(excused, reading->memory_used);
    bool outside = memory && memory >= server->config.outside_threshold;
    device_set_outside(server, device, outside ? must(text_clean(strbuf_text(&who))) : NULL,
                       outside ? pid : 0);

    if (!reading || reading->utilisation || !device->leases)
        gauge->idle_since = 0;
    else if (!gauge->idle_since)
        gauge->idle_since = clock_now();
}

static void errands_set(struct usage *usage, bool needed)
{
    usage->fresh = !needed;
    for (size_t i = 0; i < usage->gauges.count; i++) {
        struct device *device = usage->gauges.at[i].device;
        device->errands = (device->errands & ~(unsigned)ERRAND_LOOK) | (needed ? ERRAND_LOOK : 0);
    }
}

/* With `answer` NULL nothing is known, and grants go ahead. */
static void look_finish(struct server *server, const Cldev__UsageList *answer)
{
    struct usage *usage = &server->usage;
    errands_set(usage, false);
    size_t kept = 0;
    bool in_service = false;
    for (size_t i = 0, next = 0; i < usage->gauges.count; i++) {
        struct gauge *gauge = &usage->gauges.at[i];
        const Cldev__Usage *reading = NULL;
        if (answer && next < answer->n_devices &&
            strcmp(answer->devices[next]->device, gauge->device->id) == 0)
            reading = answer->devices[next++];
        gauge->reading = reading && reading->known ? reading : NULL;
        gauge_judge(server, gauge);
        in_service |= gauge->reading && !gauge->device->drained;
        if (gauge->own_work && gauge->reading && !(gauge->device->errands & ERRAND_YIELD))
            gauge->device->errands |= ERRAND_LOOK;
        /* One that has no counters is not asked about again until the next scan. */
        if (!reading || reading->known)
            usage->gauges.at[kept++] = *gauge;
    }
    usage->gauges.count = kept;
    usage->finished = usage->started;
    if (usage->job) {
        job_set_patience(usage->job, NEVER);
        /* With every card drained it goes at once, so that their driver can be unloaded. */
        timer_arm(usage->idle_timer, in_service ? LINGER : 0);
    }
    scheduler_wake(&server->scheduler);
    peers_unpark(server);
}

static bool on_frame(void *context, const void *data, size_t size)
{
    struct server *server = context;
    arena_clear(&server->usage.arena);
    const Cldev__UsageList *answer =
        arena_unpack(&server->usage.arena, &cldev__usage_list__descriptor, data, size);
    look_finish(server, answer);
    return answer;
}

static void on_failed(void *context, Cldev__DriverStatus__Outcome outcome, const char *why)
{
    struct server *server = context;
    log_limited("use without a lease cannot be seen for now: its probe %s", why);
    server->usage.job = NULL;
    server->usage.resting_until = clock_now() + LINGER;
    look_finish(server, NULL);
}

static void look_start(struct server *server)
{
    static const struct job_handlers handlers = {on_frame, on_failed};
    struct usage *usage = &server->usage;
    usage->started++;
    usage->again = false;
    event_del(usage->idle_timer);
    if (!usage->job &&
        (clock_now() < usage->resting_until ||
         job_start(server, "usage", NULL, PATIENCE, &handlers, server, &usage->job) < 0)) {
        /* From the loop, so that the scheduler acts on it. */
        event_active(usage->skip_event, EV_TIMEOUT, 0);
        return;
    }

    AUTO_ARENA struct arena arena = {0};
    Cldev__UsageList question = CLDEV__USAGE_LIST__INIT;
    for (size_t i = 0; i < usage->gauges.count; i++) {
        struct device *device = usage->gauges.at[i].device;
        usage->gauges.at[i].own_work = device->errands & ERRAND_YIELD;
        Cldev__Usage *entry = ARENA_NEW(&arena, usage);
        entry->device = device->id;
        entry->vendor = (char *)view_text(device->views.at[0], PROP_VENDOR);
        entry->pci = (char *)views_identifier(&device->views, PROP_PCI);
        entry->uuid = (char *)view_text(device->views.at[0], PROP_UUID);
        ARENA_APPEND(&arena, &question, devices, entry);
    }
    job_set_patience(usage->job, PATIENCE);
    job_send(usage->job, &question.base);
}

uint64_t usage_request(struct server *server)
{
    struct usage *usage = &server->usage;
    if (usage->gauges.count == 0)
        return 0;
    usage->again = true;
    return usage->started + 1;
}

void usage_attend(struct server *server)
{
    struct usage *usage = &server->usage;
    if (usage->gauges.count == 0 && !usage->again)
        return;
    bool outside = false;
    for (size_t i = 0; i < usage->gauges.count; i++)
        outside |= usage->gauges.at[i].device->outside != NULL;
    if (!outside)
        usage->poll_delay = 0;
    if (outside && server->scheduler.machine.lanes.count &&
        !evtimer_pending(usage->poll_timer, NULL)) {
        usage->poll_delay = LESSER(GREATER(usage->poll_delay * 2, POLL_FIRST), POLL_MAX);
        timer_arm(usage->poll_timer, usage->poll_delay);
    }

    if (usage->fresh)
        errands_set(usage, true);
    if (usage->started == usage->finished &&
        (usage->again || (server->scheduler.errands & ERRAND_LOOK)))
        look_start(server);
}

void usage_forget_stale(struct server *server)
{
    struct usage *usage = &server->usage;
    for (size_t i = 0; !server->scheduler.machine.lanes.count && i < usage->gauges.count; i++)
        device_set_outside(server, usage->gauges.at[i].device, NULL, 0);
}

static void on_poll(int fd, short what, void *context)
{
    usage_request(context);
}

static void on_skip(int fd, short what, void *context)
{
    look_finish(context, NULL);
}

static void on_idle(int fd, short what, void *context)
{
    struct server *server = context;
    job_stop(TAKE(server->usage.job));
}

void usage_init(struct server *server)
{
    server->usage.poll_timer = server_event(server, -1, 0, on_poll);
    server->usage.idle_timer = server_event(server, -1, 0, on_idle);
    server->usage.skip_event = server_event(server, -1, 0, on_skip);
}

void usage_reset(struct server *server)
{
    struct usage *usage = &server->usage;
    struct usage old = {.gauges.at = usage->gauges.at, .gauges.count = usage->gauges.count};
    errands_set(usage, false);
    memset(&usage->gauges, 0, sizeof(usage->gauges));
    for (size_t i = 0; i < server->inventory.devices.count; i++) {
        struct device *device = server->inventory.devices.at[i];
        const struct view *view = device->views.at[0];
        const struct gauge *known = gauge_find(&old, device);
        bool has_counters =
            view_is(view, PROP_VENDOR, "nvidia") || view_is(view, PROP_VENDOR, "amd");
        if (has_counters && device->kind <= KIND_INTEGRATED && !device->lost &&
            usage->gauges.count < GAUGES_MAX)
            VECTOR_PUSH(usage->gauges, known ? *known : (struct gauge){.device = device});
        else
            device_set_outside(server, device, NULL, 0);
    }
    free(old.gauges.at);
    errands_set(usage, true);
    /* NVML knows only the cards that were there when it started. */
    if (usage->started == usage->finished)
        job_stop(TAKE(usage->job));
}

void usage_lease_ended(struct server *server, const struct lease *lease)
{
    for (size_t i = 0; i < lease->request.hold_count; i++) {
        struct gauge *gauge = gauge_find(&server->usage, lease->request.holds[i].device);
        if (!gauge)
            continue;
        gauge->idle_since = 0;
        if (lease->released && lease->process->applicant.pid && !lease->acquire->reservation)
            former_holders_add(server, lease->process);
    }
}

void usage_describe(struct server *server, const struct device *device, Cldev__Device *message)
{
    const struct gauge *gauge = gauge_find(&server->usage, device);
    if (!gauge || !gauge->reading)
        return;
    message->has_usage = true;
    message->memory_used = gauge->reading->memory_used;
    message->utilisation = gauge->reading->utilisation;
    message->idle_for = gauge->idle_since ? (uint64_t)(clock_now() - gauge->idle_since) : 0;
    message->outsiders = gauge->reading->processes;
    message->n_outsiders = device->outside ? gauge->reading->n_processes : 0;
}

void usage_clear(struct server *server)
{
    job_stop(TAKE(server->usage.job));
    former_holders_clear(&server->usage.former);
    arena_clear(&server->usage.arena);
    free(server->usage.gauges.at);
}
