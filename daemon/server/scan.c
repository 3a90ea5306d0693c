#include "daemon/server/scan.h"

#include <errno.h>
#include <string.h>

#include "common/identity.h"
#include "common/system.h"
#include "common/text.h"
#include "daemon/core/merge.h"
#include "daemon/log.h"
#include "daemon/server/bus.h"
#include "daemon/server/server.h"
#include "proto/daemon.pb-c.h"
#include "proto/views.h"

enum {
    VIEWS_MAX = 1 << 18
};

static char *arena_clean(struct arena *arena, const char *text)
{
    AUTO_FREE char *cut = must(strndup(text, 1024));
    AUTO_FREE char *clean = must(text_clean(cut));
    return arena_text(arena, clean);
}

/* A driver runs inside its probe, so what the daemon alone may say is taken out of the answer. */
static void view_distrust(struct view *view, const struct view *previous, const char *library)
{
    static const enum property own[] = {PROP_DEVICE,    PROP_IDENTITY, PROP_GFLOPS, PROP_GFLOPS64,
                                        PROP_BANDWIDTH, PROP_MEASURED, PROP_TAG,    PROP_DISPLAY};
    for (size_t i = 0; i < COUNT(own); i++)
        view_unset(view, own[i]);
    if (previous)
        view_copy(view, previous, PROP_DRIVER);
    else
        view_set_text(view, PROP_DRIVER, library);
    struct figure address = {""}, shared = {""}, uuid = {""};
    pci_parse(view_text(view, PROP_PCI), &address);
    pci_parse(view_text(view, PROP_PCI_SHARED), &shared);
    uuid_parse(view_text(view, PROP_UUID), &uuid);
    view_set_text(view, PROP_PCI, address.text);
    view_set_text(view, PROP_PCI_SHARED, shared.text);
    view_set_text(view, PROP_UUID, uuid.text);
}

bool scan_answer_read(struct arena *arena, const void *data, size_t size, struct scan_part *part)
{
    Cldev__DriverStatus *status = part->status;
    struct view_list *views = &part->views;
    AUTO_ARENA struct arena unpacked = {.limit = 16 * size + (1 << 20)};
    const Cldev__DriverAnswer *answer =
        arena_unpack(&unpacked, &cldev__driver_answer__descriptor, data, size);
    if (!answer || !answer->status || answer->n_views > VIEWS_MAX ||
        answer->status->n_platforms > 64 ||
        (unsigned)answer->status->outcome > CLDEV__DRIVER_STATUS__OUTCOME__RUBBISH ||
        views_decode(views, answer->views, answer->n_views) < 0)
        return false;

    for (size_t i = 0; i < views->count; i++) {
        if (i && view_compare(views->at[i - 1], views->at[i], PROP_PLATFORM_INDEX) > 0) {
            view_list_clear(views);
            return false;
        }
        view_distrust(views->at[i], i ? views->at[i - 1] : NULL, part->entry->library);
    }
    for (size_t start = 0, end = 0; start < views->count; start = end) {
        while (end < views->count && view_compare_platform(views->at[start], views->at[end]) == 0)
            end++;
        identity_settle(views->at + start, end - start);
    }
    part->file = answer->file;
    status->outcome = answer->status->outcome;
    status->message = arena_clean(arena, answer->status->message);
    status->devices = (uint32_t)views->count;
    for (size_t i = 0; i < answer->status->n_platforms; i++)
        ARENA_APPEND(arena, status, platforms, arena_clean(arena, answer->status->platforms[i]));
    return true;
}

static void round_clear(struct scan_round *round)
{
    for (size_t i = 0; round->parts && i <= round->drivers.entries.count; i++) {
        job_stop(round->parts[i].job);
        view_list_clear(&round->parts[i].views);
    }
    free(round->parts);
    driver_list_clear(&round->drivers);
    arena_clear(&round->arena);
    *round = (struct scan_round){0};
}

/* Gathers the drivers' views, and notes which drivers failed. Returns whether a retry may help. */
static bool round_gather(struct scan_round *round, struct inventory *inventory,
                         struct view_list *views)
{
    struct strbuf failure = {0};
    bool passing = false;
    for (size_t i = 0; i < round->drivers.entries.count; i++) {
        struct scan_part *part = &round->parts[i];
        for (size_t j = 0; part->file && j < i; j++)
            if (round->parts[j].file == part->file)
                part->status = NULL;
        const Cldev__DriverStatus *status = part->status;
        for (size_t j = 0; status && j < part->views.count; j++)
            views_add(views, part->views.at[j]);
        view_list_clear(&part->views);
        if (!status || status->outcome == CLDEV__DRIVER_STATUS__OUTCOME__LISTED ||
            status->outcome == CLDEV__DRIVER_STATUS__OUTCOME__SKIPPED)
            continue;
        strbuf_join(&failure, "; ", "the driver %s %s",
                    *status->file ? status->file : status->library, status->message);
        passing |= status->outcome != CLDEV__DRIVER_STATUS__OUTCOME__MISSING;
    }
    if (failure.data && round->parts->server->runtime.dir >= 0 &&
        (!inventory->driver_failure || strcmp(failure.data, inventory->driver_failure) != 0))
        log_line("%s", failure.data);
    free(inventory->driver_failure);
    inventory->driver_failure = failure.data;
    return passing;
}

static void scan_finish(struct server *server)
{
    struct scan *scan = &server->scan;
    struct inventory *inventory = &server->inventory;
    round_clear(&scan->last);
    scan->last = scan->running;
    scan->running = (struct scan_round){0};
    scan->finished++;

    CLEANUP(view_list_clear) struct view_list views = {0};
    bool may_pass = round_gather(&scan->last, inventory, &views);
    AUTO_FREE bool *was_lost = xcalloc(inventory->devices.count, sizeof(bool));
    size_t before = inventory->devices.count;
    for (size_t i = 0; i < before; i++)
        was_lost[i] = inventory->devices.at[i]->lost;
    inventory_update(inventory, &views);
    bus_apply(scan->last.machine, !scan->last.drivers.overridden, inventory);

    bool any_lost = false;
    for (size_t i = 0; i < before; i++) {
        const struct device *device = inventory->devices.at[i];
        any_lost |= device->lost && !device->retired;
        if (server->ready && !device->retired && device->lost != was_lost[i])
            log_limited("%s (%s) %s", device->id, view_title(device->views.at[0]),
                        device->lost ? "is lost" : "is back");
    }
    if (server->runtime.dir >= 0 && (scan->finished == 1 || inventory->devices.count > before))
        log_line("%zu devices", inventory->listed.count);

    server->ready = true;
    server_inventory_changed(server);
    if (server->runtime.dir >= 0)
        inventory_record_write(server);
    peers_unpark(server);

    /* A driver that crashed or hung, or a card that fell off, may recover without any event. */
    if (may_pass || any_lost || server->calibration.results.unavailable) {
        scan->retry_delay = LESSER(GREATER(scan->retry_delay * 2, 30 * SECOND), HOUR);
        scan_request_later(server, scan->retry_delay);
    } else {
        scan->retry_delay = 0;
    }
    if (scan->again)
        scan_request_later(server, 0);
}

static void part_done(struct scan_part *part)
{
    job_stop(TAKE(part->job));
    if (part->status && part->entry->optional &&
        part->status->outcome == CLDEV__DRIVER_STATUS__OUTCOME__MISSING)
        part->status = NULL;
    if (--part->server->scan.running.pending == 0)
        scan_finish(part->server);
}

static bool on_frame(void *context, const void *data, size_t size)
{
    struct scan_part *part = context;
    struct scan_round *round = &part->server->scan.running;
    if (part->entry) {
        if (!scan_answer_read(&round->arena, data, size, part))
            return false;
        part_done(part);
        return true;
    }
    /* It answers twice, the second time with NVML, and then exits. */
    Cldev__Machine *machine = arena_unpack(&round->arena, &cldev__machine__descriptor, data, size);
    if (machine)
        round->machine = machine;
    return machine;
}

static void on_failed(void *context, Cldev__DriverStatus__Outcome outcome, const char *why)
{
    struct scan_part *part = context;
    if (part->status) {
        part->status->outcome = outcome;
        part->status->message = arena_clean(&part->server->scan.running.arena, why);
    }
    part_done(part);
}

static void part_start(struct server *server, struct scan_part *part,
                       const struct driver_entry *entry)
{
    static const struct job_handlers handlers = {on_frame, on_failed};
    struct arena *arena = &server->scan.running.arena;
    *part = (struct scan_part){.server = server, .entry = entry};
    if (entry) {
        part->status = ARENA_NEW(arena, driver_status);
        part->status->library = arena_clean(arena, entry->library);
        part->status->file = arena_clean(arena, entry->file ? entry->file : "");
    }
    if (entry && driver_is_named(entry, server->config.skip_drivers)) {
        on_failed(part, CLDEV__DRIVER_STATUS__OUTCOME__SKIPPED, "is skipped by the configuration");
        return;
    }
    if (entry && entry->problem) {
        on_failed(part, CLDEV__DRIVER_STATUS__OUTCOME__MISSING, entry->problem);
        return;
    }
    int r = job_start(server, entry ? "list" : "machine", entry ? entry->library : NULL,
                      server->config.probe_timeout, &handlers, part, &part->job);
    if (r == -EBUSY) {
        on_failed(part, CLDEV__DRIVER_STATUS__OUTCOME__HUNG,
                  "hung, and its last probe is still stuck");
    } else if (r < 0) {
        AUTO_FREE char *why =
            xformat("was not asked, since %s does not start: %s", server->jobs.probe, strerror(-r));
        on_failed(part, CLDEV__DRIVER_STATUS__OUTCOME__CRASHED, why);
    }
}

uint64_t scan_request(struct server *server)
{
    /* Begun from the loop, since a scan can finish at once and this is called from anywhere. */
    scan_request_later(server, 0);
    return server->scan.started + 1;
}

static void on_timer(int fd, short what, void *context)
{
    struct server *server = context;
    struct scan *scan = &server->scan;
    scan->again = scan->started > scan->finished;
    if (scan->again)
        return;
    scan->started++;
    driver_list_find(&scan->running.drivers);
    size_t count = scan->running.drivers.entries.count;
    scan->running.pending = count + 1;
    scan->running.parts = xcalloc(count + 1, sizeof(struct scan_part));
    for (size_t i = 0; i <= count; i++)
        part_start(server, &scan->running.parts[i],
                   i < count ? &scan->running.drivers.entries.at[i] : NULL);
}

void scan_request_later(struct server *server, int64_t delay)
{
    struct scan *scan = &server->scan;
    if (!scan->timer)
        scan->timer = server_event(server, -1, 0, on_timer);
    int64_t due = clock_now() + delay;
    if (!evtimer_pending(scan->timer, NULL) || due < scan->due) {
        scan->due = due;
        timer_arm(scan->timer, delay);
    }
}

void scan_describe(struct arena *arena, const struct scan *scan, Cldev__DeviceList *list)
{
    const struct scan_round *round = &scan->last;
    for (size_t i = 0; i < round->drivers.entries.count; i++)
        if (round->parts[i].status)
            ARENA_APPEND(arena, list, drivers, round->parts[i].status);
    list->machine = round->machine;
    list->vendors = arena_clean(arena, round->drivers.source ? round->drivers.source : "");
    list->vendors_overridden = round->drivers.overridden;
}

void scan_clear(struct scan *scan)
{
    round_clear(&scan->running);
    round_clear(&scan->last);
}
