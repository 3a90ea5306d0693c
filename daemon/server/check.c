#include "daemon/server/check.h"

#include <errno.h>
#include <inttypes.h>

#include "daemon/core/merge.h"
#include "daemon/server/credentials.h"
#include "daemon/server/server.h"

struct check {
    uint64_t lease;
    struct device *device;
    struct view_list views; /* as they were at its start, since a scan replaces the device's */
    bool trusted;
    struct arena arena;
    Cldev__CheckReport report;
    LIST_ENTRY(check) link;
};

static struct check *check_find(const struct server *server, uint64_t lease)
{
    struct check *check;
    LIST_FOREACH (check, &server->calibration.checks, link)
        if (check->lease == lease)
            break;
    return check;
}

static struct check *check_new(struct server *server, const struct lease *lease, bool trusted)
{
    struct check *check = xcalloc(1, sizeof(*check));
    *check = (struct check){lease->request.id, lease->request.holds[0].device, .trusted = trusted,
                            .report = CLDEV__CHECK_REPORT__INIT};
    for (size_t i = 0; i < check->device->views.count; i++)
        views_add(&check->views, check->device->views.at[i]);
    LIST_INSERT_HEAD(&server->calibration.checks, check, link);
    server->calibration.review = true;
    return check;
}

int call_check(struct call *call)
{
    const Cldev__Check *question = call->request->check;
    struct lease *lease;
    int r = peer_find_lease(call->peer, question->lease, &lease, &call->why);
    if (r < 0)
        return r;
    const struct request *request = &lease->request;
    if (request->hold_count != 1 || request->share || request->parent)
        return strbuf_fail(&call->why, -EINVAL,
                           "a check needs one whole device, leased outside any other lease, and "
                           "lease %" PRIu64 " is not that",
                           request->id);
    struct check *check = check_find(call->server, request->id);
    if (!check)
        check = check_new(call->server, lease, peer_asker(call->peer).administrator);
    if (check->report.steps == question->seen && !check->report.done)
        return DISPATCH_PARKED;
    call->reply.body_case = CLDEV__REPLY__BODY_CHECK;
    call->reply.check = &check->report;
    return DISPATCH_DONE;
}

void check_note(struct server *server, uint64_t lease, const Cldev__Calibration *report)
{
    struct check *check = check_find(server, lease);
    if (!check)
        return;
    Cldev__Calibration *own = check->report.views[check->report.n_views - 1];
    own->outcome = report->outcome;
    own->text = arena_text(&check->arena, report->text);
    own->gflops = report->gflops;
    own->gflops64 = report->gflops64;
    own->bandwidth = report->bandwidth;
    check->report.steps++;
    check->report.done = own->outcome != CLDEV__CALIBRATION__OUTCOME__RUNNING &&
                         check->report.n_views == check->views.count;
    peers_unpark(server);
}

static void check_advance(struct server *server, struct check *check)
{
    struct view *view = check->views.at[check->report.n_views];
    Cldev__Calibration *own = ARENA_NEW(&check->arena, calibration);
    own->platform = arena_text(&check->arena, view_text(view, PROP_PLATFORM));
    ARENA_APPEND(&check->arena, &check->report, views, own);
    if (!view_untestable(view)) {
        trial_start(server, check->device, view, check->lease, check->trusted);
        return;
    }
    own->text = (char *)view_untestable(view);
    own->outcome = view_has(view, PROP_FAULT) ? CLDEV__CALIBRATION__OUTCOME__FAULTY
                                              : CLDEV__CALIBRATION__OUTCOME__UNTESTED;
    check_note(server, check->lease, own);
}

void checks_advance(struct server *server)
{
    struct check *check;
    LIST_FOREACH (check, &server->calibration.checks, link)
        while (check->report.n_views < check->views.count && trial_may_start(server, check->device))
            check_advance(server, check);
}

void check_drop(struct server *server, uint64_t lease)
{
    struct check *check = check_find(server, lease);
    if (!check)
        return;
    struct trial *trial;
    LIST_FOREACH (trial, &server->calibration.trials, link)
        if (trial->check == lease)
            trial_stop(trial);
    LIST_REMOVE(check, link);
    view_list_clear(&check->views);
    arena_clear(&check->arena);
    free(check);
    peers_unpark(server);
}

void checks_clear(struct server *server)
{
    while (!LIST_EMPTY(&server->calibration.checks))
        check_drop(server, LIST_FIRST(&server->calibration.checks)->lease);
}
