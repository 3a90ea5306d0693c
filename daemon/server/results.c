#include "daemon/server/results.h"

#include <errno.h>
#include <search.h>
#include <string.h>

#include "common/system.h"
#include "daemon/log.h"
#include "daemon/server/seal.h"
#include "daemon/server/server.h"

static const enum property figure_properties[] = {PROP_GFLOPS, PROP_GFLOPS64, PROP_BANDWIDTH};

struct result {
    char *key; /* first, so that a pointer to a key can stand for a result in a search */
    char *version;
    uint64_t figures[COUNT(figure_properties)]; /* thousandths; 0 where there is none */
    char *fault;
    int64_t retry_at, retry_delay; /* NEVER and 0 once it is settled */
};

static int by_key(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static char *key_make(const struct device *device, const struct view *view)
{
    return xformat("%s\n%s\n%s", device_identity(device), view_text(view, PROP_DRIVER),
                   view_text(view, PROP_PLATFORM));
}

/* With the name, since another card can take over a slot. */
static char *version_make(const struct view *view)
{
    return xformat("%s\n%s", view_text(view, PROP_DRIVER_VERSION), view_text(view, PROP_NAME));
}

/* Takes over both texts. What was known about another version is forgotten. */
static struct result *result_get(struct results *results, char *key, char *version)
{
    struct result **found = tfind(&key, &results->by_key, by_key);
    struct result *result = found ? *found : xcalloc(1, sizeof(*result));
    if (!found || strcmp(result->version, version) != 0) {
        free(result->fault);
        *result = (struct result){result->key, result->version};
    }
    free(result->key);
    free(result->version);
    result->key = key;
    result->version = version;
    if (!found) {
        must(tsearch(result, &results->by_key, by_key));
        VECTOR_PUSH(results->all, result);
    }
    return result;
}

static const struct result *result_find(const struct results *results, const struct device *device,
                                        const struct view *view)
{
    if (!results->by_key)
        return NULL;
    AUTO_FREE char *key = key_make(device, view), *version = version_make(view);
    struct result **found = tfind(&key, &results->by_key, by_key);
    return found && strcmp((*found)->version, version) == 0 ? *found : NULL;
}

static void result_postpone(struct result *result)
{
    result->retry_delay = LESSER(GREATER(result->retry_delay * 2, RETRY_FIRST), RETRY_MAX);
    result->retry_at = clock_now() + result->retry_delay;
}

void results_load(struct server *server)
{
    AUTO_ARENA struct arena arena = {0};
    Cldev__CalibrationRecord *record;
    int r = seal_read(server->runtime.state_dir, "calibration", &arena,
                      &cldev__calibration_record__descriptor, &record);
    if (r < 0 && r != -ENOENT)
        log_line("the record of calibrations is damaged; all devices count as untested");
    for (size_t i = 0; r == 0 && i < record->n_entries; i++) {
        const Cldev__CalibrationRecord__Entry *entry = record->entries[i];
        struct result *result =
            result_get(&server->calibration.results, xstrdup(entry->key), xstrdup(entry->version));
        for (size_t f = 0; f < COUNT(result->figures) && f < entry->n_figures; f++)
            result->figures[f] = entry->figures[f];
        result->retry_at = NEVER;
        /* A daemon that does not calibrate would never find that the fault has healed. */
        if (*entry->fault && server->options.calibrate && !result->fault) {
            result->fault = xstrdup(entry->fault);
            result_postpone(result);
        }
    }
}

static void results_save(struct server *server)
{
    const struct results *results = &server->calibration.results;
    AUTO_ARENA struct arena arena = {0};
    Cldev__CalibrationRecord record = CLDEV__CALIBRATION_RECORD__INIT;
    for (size_t i = 0; i < results->all.count; i++) {
        struct result *result = results->all.at[i];
        if (!result->figures[0] && !result->fault)
            continue;
        Cldev__CalibrationRecord__Entry *entry = ARENA_NEW(&arena, calibration_record__entry);
        entry->key = result->key;
        entry->version = result->version;
        entry->figures = result->figures;
        entry->n_figures = COUNT(result->figures);
        if (result->fault)
            entry->fault = result->fault;
        ARENA_APPEND(&arena, &record, entries, entry);
    }
    /* Not durable: grants would wait for the disk, and a loss costs only another calibration. */
    int r = seal_write(server->runtime.state_dir, "calibration", &record.base, false);
    if (r < 0)
        log_limited("cannot record the calibration: %s", strerror(-r));
}

static void result_take(struct result *result, const Cldev__Calibration *report, bool trusted)
{
    if (report->outcome == CLDEV__CALIBRATION__OUTCOME__PASSED) {
        const double figures[] = {report->gflops, report->gflops64, report->bandwidth};
        for (size_t f = 0; f < COUNT(figures); f++) {
            uint64_t figure = figures[f] > 0 ? GREATER((uint64_t)(figures[f] * 1000), 1) : 0;
            result->figures[f] = trusted ? figure : GREATER(figure, result->figures[f]);
        }
        free(TAKE(result->fault));
    } else if (report->outcome == CLDEV__CALIBRATION__OUTCOME__FAULTY) {
        free(result->fault);
        result->fault = xstrdup(report->text);
    }
    /* Only a pass clears a fault. */
    if (result->fault ||
        (report->outcome == CLDEV__CALIBRATION__OUTCOME__BUSY && !result->figures[0])) {
        result_postpone(result);
    } else {
        result->retry_at = NEVER;
        result->retry_delay = 0;
    }
}

void results_note(struct server *server, const struct device *device, const struct view *view,
                  const Cldev__Calibration *report, bool trusted)
{
    struct results *results = &server->calibration.results;
    result_take(result_get(results, key_make(device, view), version_make(view)), report, trusted);
    if (report->outcome == CLDEV__CALIBRATION__OUTCOME__PASSED ||
        report->outcome == CLDEV__CALIBRATION__OUTCOME__FAULTY)
        results_save(server);
}

static bool view_denies(const struct view *view, enum property flag)
{
    return view_has(view, flag) && !view_number(view, flag);
}

const char *view_untestable(const struct view *view)
{
    return view_denies(view, PROP_AVAILABLE)  ? "its driver says that it is not available"
           : view_denies(view, PROP_COMPILER) ? "it has no compiler"
                                              : NULL;
}

void results_apply(struct server *server, struct device *device)
{
    struct results *results = &server->calibration.results;
    for (size_t i = 0; i < device->views.count; i++) {
        struct view *view = device->views.at[i];
        const struct result *result = result_find(results, device, view);
        bool unavailable = view_denies(view, PROP_AVAILABLE);
        results->unavailable |= unavailable && !device->lost;
        view_set_text(view, PROP_FAULT,
                      unavailable               ? view_untestable(view)
                      : result && result->fault ? result->fault
                                                : "");
        bool measured = result && result->figures[0];
        for (size_t f = 0; measured && f < COUNT(result->figures); f++)
            if (result->figures[f])
                view_set_number(view, figure_properties[f], result->figures[f]);

        /* Requests for a figure wait for the first try, and for an unhealthy view to heal. */
        bool to_come = view_has(view, PROP_FAULT) || (!result && !view_untestable(view));
        if (!measured && to_come && server->options.calibrate)
            view_unset(view, PROP_MEASURED);
        else
            view_set_number(view, PROP_MEASURED, measured);
    }
}

int64_t results_due(struct server *server, const struct device *device, struct view **first)
{
    int64_t earliest = NEVER;
    for (size_t i = 0; server->options.calibrate && i < device->views.count; i++) {
        struct view *view = device->views.at[i];
        const struct result *result = result_find(&server->calibration.results, device, view);
        int64_t due = view_untestable(view) ? NEVER : result ? result->retry_at : 0;
        if (due < earliest) {
            earliest = due;
            *first = view;
        }
    }
    return earliest;
}

static void result_free(void *node)
{
    struct result *result = node;
    free(result->key);
    free(result->version);
    free(result->fault);
    free(result);
}

void results_clear(struct results *results)
{
    tdestroy(results->by_key, result_free);
    free(results->all.at);
}
