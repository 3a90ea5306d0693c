#include "daemon/server/server.h"

#include <errno.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "common/system.h"
#include "daemon/log.h"
#include "daemon/server/hotplug.h"
#include "daemon/server/recovery.h"

struct event *server_event(struct server *server, int fd, short what, event_callback_fn callback)
{
    struct event *event = must(event_new(server->base, fd, what, callback, server));
    VECTOR_PUSH(server->events, event);
    if (fd >= 0)
        event_add(event, NULL);
    return event;
}

void timer_arm(struct event *timer, int64_t delay)
{
    delay = GREATER(delay, 0);
    event_add(timer, &(struct timeval){delay / SECOND, delay % SECOND * 1000});
}

static void on_stop(int signal, short what, void *context)
{
    struct server *server = context;
    sd_notify(0, "STOPPING=1");
    server->stopping = true;
}

static void on_reload(int signal, short what, void *context)
{
    struct server *server = context;
    AUTO_STRBUF struct strbuf why = {0};
    if (config_load(&server->config, server->options.config, server->options.config_required,
                    &why) < 0)
        log_line("keeping the old settings: %s", strbuf_text(&why));
    else
        log_line("reloaded the configuration");
    server->scheduler.policy = server->config.policy;
    server_inventory_changed(server);
    scan_request(server);
}

static void on_watchdog(int fd, short what, void *context)
{
    sd_notify(0, "WATCHDOG=1");
}

static void on_lapse(int fd, short what, void *context)
{
    struct server *server = context;
    server->lapse_armed = NEVER;
    scheduler_touch(&server->scheduler);
}

static bool server_is_idle(const struct server *server)
{
    return !server->peers.count && TAILQ_EMPTY(&server->leases.all) &&
           !lifelines_block(&server->lifelines);
}

static void on_idle(int fd, short what, void *context)
{
    struct server *server = context;
    server->stopping |= server_is_idle(server);
}

int server_init(struct server *server, const struct server_options *options, struct strbuf *why)
{
    *server = (struct server){.options = *options, .uid = geteuid(), .lapse_armed = NEVER};
    server->base = must(event_base_new());
    runtime_init(&server->runtime);
    users_init(&server->users);
    leases_init(&server->leases);
    history_init(&server->history);
    jobs_init(server);
    int r = config_load(&server->config, options->config, options->config_required, why);
    scheduler_init(&server->scheduler, &server->inventory, server->config.policy);
    server->lapse_timer = server_event(server, -1, 0, on_lapse);
    server->idle_timer = server_event(server, -1, 0, on_idle);
    usage_init(server);
    calibration_init(server);
    return r;
}

int server_open(struct server *server, struct strbuf *why)
{
    server_event(server, SIGTERM, EV_SIGNAL | EV_PERSIST, on_stop);
    server_event(server, SIGINT, EV_SIGNAL | EV_PERSIST, on_stop);
    server_event(server, SIGHUP, EV_SIGNAL | EV_PERSIST, on_reload);
    int r = runtime_open(server, why);
    if (r == 0)
        r = listener_open(server, why);
    if (r < 0)
        return r;
    runtime_watch(server);
    drains_load(server);
    former_holders_load(server);
    results_load(server);
    r = recovery_run(server, why);
    if (r < 0)
        return r;
    hotplug_watch(server);
    scan_request(server);

    uint64_t microseconds;
    if (sd_watchdog_enabled(0, &microseconds) > 0)
        timer_arm(server_event(server, -1, EV_PERSIST, on_watchdog),
                  GREATER((int64_t)microseconds / 2000, 1));
    sd_notify(0, "READY=1");
    return 0;
}

void server_inventory_changed(struct server *server)
{
    calibration_apply(server);
    for (size_t i = 0; i < server->inventory.devices.count; i++)
        config_apply(&server->config, server->inventory.devices.at[i]);
    drains_apply(server);
    usage_reset(server);
    scheduler_touch(&server->scheduler);
    if (!server->ready)
        return;
    admission_rematch(server);
    leases_notice_lost(server);
}

void server_settle(struct server *server)
{
    struct scheduler *scheduler = &server->scheduler;
    do {
        int64_t now = clock_now();
        bool blocked = !server->ready || lifelines_block(&server->lifelines);
        for (struct request *request; !blocked && (request = scheduler_next(scheduler, now));)
            lease_granted(lease_of(request));
        /* During an errand it is not yet known whether a new request has to wait. */
    } while ((!scheduler->errands || lifelines_block(&server->lifelines)) &&
             leases_answer_waiters(server));
    calibration_attend(server);
    usage_attend(server);

    if (scheduler->next_lapse < server->lapse_armed) {
        server->lapse_armed = scheduler->next_lapse;
        timer_arm(server->lapse_timer, server->lapse_armed - clock_now());
    }
}

void server_turn(struct server *server)
{
    if (server->options.personal && server_is_idle(server))
        timer_arm(server->idle_timer, server->config.idle_exit);
    event_base_loop(server->base, EVLOOP_ONCE | (peers_have_work(server) ? EVLOOP_NONBLOCK : 0));
    peers_serve(server);
    server_settle(server);
    history_flush(server);
}

void server_clear(struct server *server)
{
    /* A socket that stays keeps clients from turning to a personal daemon, which knows no leases.
     */
    server->listener.bound &= TAILQ_EMPTY(&server->leases.all) && !server->exit_status;
    leases_abandon(server);
    peers_clear(server);
    lifelines_clear(server);
    calibration_clear(server);
    usage_clear(server);
    scan_clear(&server->scan);
    jobs_clear(server);
    admission_clear(&server->admission);
    drains_clear(&server->drains);
    history_clear(&server->history);
    users_clear(&server->users);
    scheduler_clear(&server->scheduler);
    inventory_clear(&server->inventory);
    config_clear(&server->config);
    listener_close(server);
    for (size_t i = 0; i < server->events.count; i++) {
        int fd = event_get_fd(server->events.at[i]);
        bool is_descriptor = event_get_events(server->events.at[i]) & EV_READ;
        event_free(server->events.at[i]);
        if (is_descriptor)
            close(fd);
    }
    free(server->events.at);
    runtime_clear(&server->runtime);
    event_base_free(server->base);
}
