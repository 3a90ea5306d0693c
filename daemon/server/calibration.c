#include "daemon/server/calibration.h"

#include "common/system.h"
#include "daemon/core/placement.h"
#include "daemon/server/server.h"

#define QUIET_FIRST (SECOND / 2)
#define QUIET_MAX (30 * SECOND)

/* Leases that may use an awaited device before it is kept free, or a busy queue would starve it. */
enum {
    LEASES_AHEAD_MAX = 3
};

static void on_timer(int fd, short what, void *context)
{
    struct calibration *calibration = &((struct server *)context)->calibration;
    calibration->timer_due = NEVER;
    calibration->review = true;
}

void calibration_init(struct server *server)
{
    server->calibration.timer = server_event(server, -1, 0, on_timer);
    server->calibration.timer_due = NEVER;
}

static void review_at(struct calibration *calibration, int64_t time)
{
    if (time >= calibration->timer_due)
        return;
    calibration->timer_due = time;
    timer_arm(calibration->timer, time - clock_now() + 1);
}

void calibration_apply(struct server *server)
{
    struct calibration *calibration = &server->calibration;
    const struct turn first = {.not_before = clock_now() + QUIET_FIRST, .quiet = QUIET_FIRST};
    calibration->pending = calibration->results.unavailable = false;
    for (size_t i = 0; i < server->inventory.devices.count; i++) {
        struct device *device = server->inventory.devices.at[i];
        if (i == calibration->turns.count)
            VECTOR_PUSH(calibration->turns, first);
        results_apply(server, device);
        struct turn *turn = &calibration->turns.at[i];
        turn->due = device->lost ? NEVER : results_due(server, device, &(struct view *){NULL});
        calibration->pending |= turn->due != NEVER;
    }
    calibration->review = true;
}

static bool lanes_may_await(const struct pool *machine)
{
    for (size_t i = 0; i < machine->lanes.count; i++)
        if (machine->lanes.at[i]->demand->has_unusable)
            return true;
    return false;
}

static void awaited_mark(struct server *server)
{
    struct calibration *calibration = &server->calibration;
    const struct pool *machine = &server->scheduler.machine;
    calibration->awaited = false;
    for (size_t i = 0; i < calibration->turns.count; i++)
        calibration->turns.at[i].awaited = false;
    for (size_t i = 0; i < machine->lanes.count; i++) {
        const struct demand *demand = machine->lanes.at[i]->demand;
        for (size_t j = 0; demand->has_unusable && j < demand->choices.count; j++)
            if (choice_awaits_figure(machine, &demand->choices.at[j]))
                calibration->awaited = calibration->turns.at[demand->choices.at[j].slot].awaited =
                    true;
    }
}

static void turn_postpone(struct turn *turn)
{
    turn->quiet = LESSER(turn->quiet * 2, RETRY_MAX);
    turn->not_before = clock_now() + turn->quiet;
}

/* Starts the device's trial if it is due, or sees to it that the device is considered again. */
static void device_consider(struct server *server, struct device *device, int64_t now)
{
    struct calibration *calibration = &server->calibration;
    struct turn *turn = &calibration->turns.at[device->index];
    if (!turn->awaited || device->outside) {
        turn->passed_over = 0;
        if (device->kept)
            scheduler_wake(&server->scheduler);
        device->kept = false;
    }
    if (turn->due == NEVER || device->leases || device->drained || device->excluded ||
        !trial_may_start(server, device))
        return;
    /* While someone waits, the end of outside use is noticed without any look from here. */
    int64_t start = GREATER(turn->due, turn->awaited && !device->outside ? 0 : turn->not_before);
    struct view *view;
    if (start > now) {
        review_at(calibration, start);
    } else if (device->errands & ERRAND_LOOK) {
        calibration->look = usage_request(server);
        calibration->review = true;
    } else if (device->outside) {
        turn_postpone(turn);
        review_at(calibration, turn->not_before);
    } else if (results_due(server, device, &view) != NEVER) {
        trial_start(server, device, view, 0, true);
    }
}

static void trials_give_way(struct server *server)
{
    const struct pool *machine = &server->scheduler.machine;
    struct trial *trial;
    LIST_FOREACH (trial, &server->calibration.trials, link) {
        uint32_t index = trial->device->index;
        bool wanted = (server->scheduler.errands & ERRAND_YIELD) &&
                      slot_is_claimed(machine, machine->slots.at[index]);
        if (!trial->job || trial->check ||
            !(wanted || trial->device->drained || trial->device->excluded))
            continue;
        trial_stop(trial);
        turn_postpone(&server->calibration.turns.at[index]);
    }
}

void calibration_attend(struct server *server)
{
    struct calibration *calibration = &server->calibration;
    const struct pool *machine = &server->scheduler.machine;
    trials_give_way(server);
    bool due = calibration->review || calibration->awaited ||
               (calibration->pending && lanes_may_await(machine));
    /* Behind a damaged record there is a holder on some device, and no telling which. */
    if (!due || !server->ready || lifelines_block(&server->lifelines) ||
        server->usage.finished < calibration->look)
        return;

    calibration->review = false;
    checks_advance(server);
    awaited_mark(server);
    int64_t now = clock_now();
    for (int awaited = calibration->awaited; awaited >= 0; awaited--)
        for (size_t i = 0; i < calibration->turns.count; i++)
            if (calibration->turns.at[i].awaited == awaited &&
                !(server->scheduler.errands && slot_is_claimed(machine, machine->slots.at[i])))
                device_consider(server, server->inventory.devices.at[i], now);
    /* A device that was passed over for a grant's errand may stay free after all. */
    if (server->scheduler.errands && calibration->pending)
        review_at(calibration, now + QUIET_FIRST);
    /* The scheduler has had its turn, and needs another if anything has changed since. */
    if (!LIST_EMPTY(&server->scheduler.dirty))
        review_at(calibration, now);
}

void calibration_lease_ended(struct server *server, const struct lease *lease)
{
    struct calibration *calibration = &server->calibration;
    check_drop(server, lease->request.id);
    for (size_t i = 0; calibration->pending && i < lease->request.hold_count; i++) {
        struct device *device = lease->request.holds[i].device;
        struct turn *turn = &calibration->turns.at[device->index];
        if (turn->due == NEVER || lease->request.parent)
            continue;
        turn->not_before = clock_now() + LESSER(turn->quiet, QUIET_MAX);
        review_at(calibration, turn->not_before);
        device->kept |= turn->awaited && ++turn->passed_over >= LEASES_AHEAD_MAX;
    }
}

void calibration_clear(struct server *server)
{
    checks_clear(server);
    trials_clear(server);
    results_clear(&server->calibration.results);
    free(server->calibration.turns.at);
}
