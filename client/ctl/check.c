/* `check`: tests and measures devices now, each under a lease of its own. */
#include <errno.h>
#include <poll.h>
#include <string.h>

#include "client/connection/query.h"
#include "client/ctl/acquire.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "common/system.h"
#include "common/text.h"

/* The daemon ends a test that hangs, so this has to cover only the wait for other tests. */
#define STEP_PATIENCE (10 * MINUTE)

static const char *const figure_keys[] = {"gflops", "gflops64", "bandwidth"};

static json_t *row_new(const char *id, const Cldev__Calibration *view, const char *result)
{
    json_t *row =
        json_pack("{ssss?ssss?}", "id", id, "platform", *view->platform ? view->platform : NULL,
                  "result", result, "reason", *view->text ? view->text : NULL);
    const double figures[] = {view->gflops, view->gflops64, view->bandwidth};
    for (size_t i = 0; i < COUNT(figures); i++)
        json_object_set_new(row, figure_keys[i], figures[i] ? json_real(figures[i]) : json_null());
    return must(row);
}

static const char *outcome_name(Cldev__Calibration__Outcome outcome)
{
    return outcome == CLDEV__CALIBRATION__OUTCOME__PASSED   ? "passed"
           : outcome == CLDEV__CALIBRATION__OUTCOME__FAULTY ? "unhealthy"
                                                            : "untested";
}

static int check_follow(struct invocation *invocation, const char *id, uint64_t lease, json_t *rows)
{
    Cldev__Check question = CLDEV__CHECK__INIT;
    question.lease = lease;
    for (int64_t broken_at = NEVER;;) {
        CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
        int r = connection_call(&invocation->connection, &REQUEST(CHECK, check, &question),
                                CLDEV__REPLY__BODY_CHECK, STEP_PATIENCE, &answer);
        broken_at = r == -ECONNREFUSED ? LESSER(broken_at, clock_now()) : NEVER;
        /* The lease outlasts a restart of the daemon, and the new one begins the check again. */
        if (broken_at != NEVER && clock_now() - broken_at < CALL_PATIENCE) {
            poll(NULL, 0, SECOND / 4);
            continue;
        }
        if (r < 0)
            return r;
        const Cldev__CheckReport *report = answer.reply->check;
        for (size_t i = 0; i < report->n_views; i++) {
            const Cldev__Calibration *view = report->views[i];
            if (report->done)
                json_array_append_new(rows, row_new(id, view, outcome_name(view->outcome)));
            else if (view->outcome == CLDEV__CALIBRATION__OUTCOME__RUNNING && *view->text)
                complain("%s (%s): %s", id, view->platform, view->text);
        }
        if (report->done)
            return 0;
        question.seen = report->steps;
    }
}

static int device_check(struct invocation *invocation, const char *id, json_t *rows)
{
    Cldev__Acquire acquire = CLDEV__ACQUIRE__INIT;
    acquire.label = "cldevctl check";
    acquire.for_check = true;
    struct ticket ticket;
    VECTOR_PUSH(invocation->requirements, xformat("device=%s", id));
    int r = invocation_ask(invocation, &acquire, &ticket);
    free(invocation->requirements.at[--invocation->requirements.count]);
    if (r < 0 || (r = invocation_await(invocation, &ticket, wait_announce)) < 0)
        return r;
    r = check_follow(invocation, id, ticket.id, rows);
    ticket_close(&ticket);
    return r;
}

/* Among all devices, one that is out of service or out of the caller's reach does not stop the
 * rest. */
static int device_offer(struct invocation *invocation, const Cldev__Device *device, json_t *rows)
{
    bool away = text_has_word("lost drained", device->state);
    int r = away ? 0 : device_check(invocation, device->id, rows);
    if (!away && r != -ENODEV && r != -EPERM)
        return r;
    Cldev__Calibration view = CLDEV__CALIBRATION__INIT;
    view.text = away ? device->reason : "it is hidden from you; `cldevctl explain` says why";
    json_array_append_new(rows, row_new(device->id, &view, "skipped"));
    return 0;
}

static int devices_check(struct invocation *invocation, const Cldev__DeviceList *list, json_t *rows)
{
    if (list->n_devices == 0)
        return FAIL(invocation, -ENODEV,
                    "this machine has no OpenCL device; `cldevctl doctor` says why");
    json_auto_t *by_device = json_array();
    for (size_t i = 0; i < list->n_devices; i++)
        json_array_append_new(by_device, json_array());
    /* Those that are in use come last, so that the others do not wait behind them. */
    int r = 0;
    for (int busy = 0; busy < 2; busy++)
        for (size_t i = 0; r == 0 && i < list->n_devices; i++)
            if (busy == text_has_word("leased shared outside", list->devices[i]->state))
                r = device_offer(invocation, list->devices[i], json_array_get(by_device, i));
    for (size_t i = 0; i < list->n_devices; i++)
        json_array_extend(rows, json_array_get(by_device, i));
    return r;
}

static void rows_print(const json_t *rows)
{
    static const struct column columns[] = {
        {"ID"},
        {"PLATFORM", SCOLS_FL_TRUNC, 0.2},
        {"RESULT"},
        {"GFLOPS", SCOLS_FL_RIGHT, .optional = true},
        {"FP64", SCOLS_FL_RIGHT, .optional = true},
        {"GB/S", SCOLS_FL_RIGHT, .optional = true},
        {"REASON", SCOLS_FL_WRAP, 0.4, true},
    };
    struct table table;
    table_init(&table, columns, COUNT(columns));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        table_add(&table, "%s", row_text(row, "id"));
        table_add(&table, "%s", row_text(row, "platform"));
        table_add_state(&table, row_text(row, "result"));
        for (size_t f = 0; f < COUNT(figure_keys); f++) {
            double figure = json_real_value(json_object_get(row, figure_keys[f]));
            if (figure)
                table_add(&table, "%.*f", figure < 1 ? 3 : figure < 100, figure);
            else
                table_add(&table, "%s", "");
        }
        table_add(&table, "%s", row_text(row, "reason"));
    }
    table_print(&table);
}

static int check_run(struct invocation *invocation)
{
    uint64_t around;
    int r = lease_id_from_environment(&around, &invocation->connection.why);
    if (r == 0 && around)
        r = FAIL(invocation, -EINVAL,
                 "`check` takes a lease of its own, and so does not work inside one (CLDEV_LEASE)");
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    if (r < 0 || (r = query_devices(&invocation->connection, NULL, &answer)) < 0)
        return r;

    const Cldev__DeviceList *list = answer.reply->devices;
    json_auto_t *rows = json_array();
    size_t index = 0;
    if (invocation->operand_count == 0)
        r = devices_check(invocation, list, rows);
    else if ((r = invocation_find_device(invocation, list, invocation->operands[0], &index)) == 0)
        r = device_check(invocation, list->devices[index]->id, rows);

    /* What was found before a failure is still worth showing. */
    if (!GIVEN(invocation, JSON))
        rows_print(rows);
    else if (r == 0 || json_array_size(rows))
        json_print(json_incref(rows));
    for (size_t i = 0; r == 0 && i < json_array_size(rows); i++)
        r = strcmp(row_text(json_array_get(rows, i), "result"), "unhealthy") == 0;
    return r;
}

const struct command command_check = {"check",
                                      "[DEVICE]",
                                      "Test and measure the devices now, each in its turn",
                                      TAKES(NO_WAIT) | TAKES(WAIT) | TAKES(PRIORITY) | TAKES(JSON),
                                      0,
                                      1,
                                      check_run};
