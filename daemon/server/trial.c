#include "daemon/server/trial.h"

#include <string.h>

#include "common/text.h"
#include "daemon/log.h"
#include "daemon/server/server.h"
#include "proto/views.h"

#define STUCK_AFTER (5 * SECOND)
#define FIGURE_MAX 1e12

enum {
    TRIALS_MAX = 4,
    /* A step may include a compiler's first run, which takes longer than a listing. */
    PATIENCE_FACTOR = 3,
};

bool trial_may_start(const struct server *server, const struct device *device)
{
    size_t count = 0;
    const struct trial *trial;
    LIST_FOREACH (trial, &server->calibration.trials, link) {
        if (trial->stuck)
            continue;
        if (trial->device == device ||
            (trial->device->kind != KIND_DISCRETE && device->kind != KIND_DISCRETE))
            return false;
        count++;
    }
    return count < TRIALS_MAX;
}

void trial_stop(struct trial *trial)
{
    if (trial->job)
        timer_arm(trial->stuck_timer, STUCK_AFTER);
    job_stop(TAKE(trial->job));
}

static void trial_log(const struct trial *trial, const Cldev__Calibration *report)
{
    const char *id = trial->device->id, *platform = view_text(trial->view, PROP_PLATFORM);
    if (report->outcome == CLDEV__CALIBRATION__OUTCOME__PASSED)
        log_limited("%s under %s passed its test: %.0f GFLOPS, %.0f in fp64, %.0f GB/s", id,
                    platform, report->gflops, report->gflops64, report->bandwidth);
    else
        log_limited("%s under %s is %s: %s", id, platform,
                    report->outcome == CLDEV__CALIBRATION__OUTCOME__FAULTY ? "unhealthy"
                                                                           : "untested",
                    report->text);
}

static void trial_conclude(struct trial *trial, const Cldev__Calibration *report)
{
    trial_stop(trial);
    trial_log(trial, report);
    results_note(trial->server, trial->device, trial->view, report, trial->trusted);
    check_note(trial->server, trial->check, report);
    server_inventory_changed(trial->server);
}

static void trial_fail(struct trial *trial, Cldev__Calibration__Outcome outcome, char *why)
{
    Cldev__Calibration report = CLDEV__CALIBRATION__INIT;
    report.outcome = outcome;
    report.text = why;
    trial_conclude(trial, &report);
    free(why);
}

static int64_t trial_patience(const struct trial *trial)
{
    return PATIENCE_FACTOR * trial->server->config.probe_timeout;
}

static bool report_is_sound(const Cldev__Calibration *report)
{
    const double figures[] = {report->gflops, report->gflops64, report->bandwidth};
    for (size_t i = 0; i < COUNT(figures); i++)
        if (!(figures[i] >= 0 && figures[i] < FIGURE_MAX))
            return false;
    return (unsigned)report->outcome <= CLDEV__CALIBRATION__OUTCOME__BUSY &&
           (report->outcome == CLDEV__CALIBRATION__OUTCOME__PASSED ? report->gflops > 0
                                                                   : *report->text != '\0');
}

static bool on_frame(void *context, const void *data, size_t size)
{
    struct trial *trial = context;
    AUTO_ARENA struct arena arena = {.limit = 1 << 20};
    Cldev__Calibration *report = arena_unpack(&arena, &cldev__calibration__descriptor, data, size);
    if (!report || !report_is_sound(report))
        return false;
    AUTO_FREE char *cut = must(strndup(report->text, 512));
    free(trial->step);
    report->text = trial->step = must(text_clean(cut));
    if (report->outcome != CLDEV__CALIBRATION__OUTCOME__RUNNING) {
        trial_conclude(trial, report);
        return true;
    }
    job_set_patience(trial->job, trial_patience(trial));
    check_note(trial->server, trial->check, report);
    return true;
}

static void on_failed(void *context, Cldev__DriverStatus__Outcome outcome, const char *why)
{
    struct trial *trial = context;
    trial_fail(trial, CLDEV__CALIBRATION__OUTCOME__FAULTY,
               xformat("while %s, its driver %s", trial->step, why));
}

static void device_hand_back(struct trial *trial)
{
    trial->device->errands &= ~(unsigned)ERRAND_YIELD;
    scheduler_wake(&trial->server->scheduler);
    trial->server->calibration.review = true;
}

/* Waiting on would hold up the whole queue, and a device that keeps a killed process is not well.
 */
static void on_stuck(int fd, short what, void *context)
{
    struct trial *trial = context;
    trial->stuck = true;
    trial->check = 0;
    device_hand_back(trial);
    trial_fail(trial, CLDEV__CALIBRATION__OUTCOME__FAULTY,
               xstrdup("its driver hung: the test's process does not end when it is killed"));
}

static void trial_free(struct trial *trial)
{
    LIST_REMOVE(trial, link);
    event_free(trial->stuck_timer);
    view_unref(trial->view);
    free(trial->step);
    free(trial);
}

static void on_gone(void *context)
{
    struct trial *trial = context;
    if (!trial->stuck)
        device_hand_back(trial);
    trial_free(trial);
}

void trial_start(struct server *server, struct device *device, struct view *view, uint64_t check,
                 bool trusted)
{
    static const struct job_handlers handlers = {on_frame, on_failed, on_gone};
    struct trial *trial = xcalloc(1, sizeof(*trial));
    *trial = (struct trial){server, device, view_ref(view), check, trusted};
    trial->step = xstrdup("opening the device");
    trial->stuck_timer = must(evtimer_new(server->base, on_stuck, trial));
    LIST_INSERT_HEAD(&server->calibration.trials, trial, link);
    int r = job_start(server, "calibrate", device->id, trial_patience(trial), &handlers, trial,
                      &trial->job);
    if (r < 0) {
        trial_fail(trial, CLDEV__CALIBRATION__OUTCOME__BUSY,
                   xformat("its probe does not start: %s", strerror(-r)));
        trial_free(trial);
        return;
    }
    device->errands |= ERRAND_YIELD;
    AUTO_ARENA struct arena arena = {0};
    struct view_series series = {.properties = EVERY_PROPERTY & ~PROPERTY_BIT(PROP_EXT)};
    job_send(trial->job, &view_encode(&arena, &series, view)->base);
}

void trials_clear(struct server *server)
{
    for (struct trial *trial = LIST_FIRST(&server->calibration.trials), *next; trial;
         trial = next) {
        next = LIST_NEXT(trial, link);
        job_stop(trial->job);
        trial_free(trial);
    }
}
