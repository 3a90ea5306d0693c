/* `history`: past leases, and what they add up to for each user. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "client/connection/json.h"
#include "client/ctl/commands.h"
#include "client/ctl/leases.h"
#include "client/ctl/output.h"
#include "common/system.h"

struct past {
    VECTOR(struct answer) pages;
    VECTOR(Cldev__Lease *) leases; /* those that pass the filters */
    int64_t since, until;
};

static void past_clear(struct past *past)
{
    for (size_t i = 0; i < past->pages.count; i++)
        answer_clear(&past->pages.at[i]);
    free(past->pages.at);
    free(past->leases.at);
}

static int moment_parse(struct invocation *invocation, enum option_id option, int64_t *moment)
{
    static const char *const forms[] = {"%F", "%F %R", "%F %T", "%FT%R", "%FT%T"};
    const char *text = invocation->text[option];
    int64_t ago;
    if (!text)
        return 0;
    if (duration_parse(text, &ago) == 0) {
        *moment = clock_wall() - ago;
        return 0;
    }
    for (size_t i = 0; i < COUNT(forms); i++) {
        struct tm fields = {.tm_isdst = -1};
        const char *end = strptime(text, forms[i], &fields);
        if (end && !*end) {
            *moment = mktime(&fields) * SECOND;
            return 0;
        }
    }
    return FAIL(invocation, -EINVAL,
                "\"%s\" is not a time such as 2h (ago), 2027-01-31 or '2027-01-31 14:00'", text);
}

static bool lease_passes(const struct invocation *invocation, const struct past *past,
                         const Cldev__Lease *lease)
{
    const char *user = invocation->text[OPTION_USER], *device = invocation->text[OPTION_DEVICE];
    uint64_t uid;
    if ((int64_t)lease->ended_at < past->since || (int64_t)lease->granted_at > past->until ||
        (user && strcmp(user, lease->user) != 0 &&
         (count_parse(user, &uid) < 0 || uid != lease->uid)))
        return false;
    for (size_t i = 0; device && i < lease->n_devices; i++)
        if (strcasecmp(lease->devices[i], device) == 0)
            return true;
    return !device;
}

static int past_read(struct invocation *invocation, struct past *past)
{
    Cldev__ReadHistory read = CLDEV__READ_HISTORY__INIT;
    do {
        VECTOR_PUSH(past->pages, (struct answer)ANSWER_INIT);
        struct answer *answer = &past->pages.at[past->pages.count - 1];
        int r =
            connection_call(&invocation->connection, &REQUEST(READ_HISTORY, read_history, &read),
                            CLDEV__REPLY__BODY_HISTORY, CALL_PATIENCE, answer);
        if (r < 0)
            return r;
        const Cldev__HistoryPage *page = answer->reply->history;
        for (size_t i = 0; i < page->n_leases; i++)
            if (lease_passes(invocation, past, page->leases[i]))
                VECTOR_PUSH(past->leases, page->leases[i]);
        read.position = page->next;
    } while (read.position);
    return 0;
}

static void past_print(const struct past *past)
{
    static const struct column columns[] = {
        {"ID"},
        {"STARTED"},
        {"USER"},
        {"DEVICES", SCOLS_FL_TRUNC, 0.15},
        {"WAITED", SCOLS_FL_RIGHT},
        {"RAN", SCOLS_FL_RIGHT},
        {"LABEL", SCOLS_FL_TRUNC, 0.2, true},
        {"NOTE", SCOLS_FL_TRUNC, 0.15, true},
    };
    struct table table;
    table_init(&table, columns, COUNT(columns));
    for (size_t i = 0; i < past->leases.count; i++) {
        const Cldev__Lease *lease = past->leases.at[i];
        AUTO_STRBUF struct strbuf devices = {0}, notes = {0};
        lease_format_devices(lease, &devices);
        lease_format_notes(lease, &notes);
        char started[32] = "";
        struct tm fields;
        if (localtime_r(&(time_t){(time_t)(lease->granted_at / SECOND)}, &fields))
            strftime(started, sizeof(started), "%F %R", &fields);
        table_add(&table, "%" PRIu64, lease->id);
        table_add(&table, "%s", started);
        table_add(&table, "%s", lease->user);
        table_add(&table, "%s", strbuf_text(&devices));
        table_add(&table, "%s", span_format(lease->requested_at, lease->granted_at).text);
        table_add(&table, "%s", span_format(lease->granted_at, lease->ended_at).text);
        table_add(&table, "%s", lease->label);
        table_add(&table, "%s", strbuf_text(&notes));
    }
    table_print(&table);
}

struct total {
    const char *user;
    size_t leases;
    double device_hours;
    int64_t waited, longest_wait;
};

static int by_user(const void *a, const void *b)
{
    return strcmp((*(Cldev__Lease *const *)a)->user, (*(Cldev__Lease *const *)b)->user);
}

static int by_hours(const void *a, const void *b)
{
    return ORDER(((const struct total *)b)->device_hours, ((const struct total *)a)->device_hours);
}

static void total_add(struct total *total, const struct invocation *invocation,
                      const struct past *past, const Cldev__Lease *lease)
{
    int64_t waited = GREATER((int64_t)(lease->granted_at - lease->requested_at), 0);
    int64_t ran = LESSER((int64_t)lease->ended_at, past->until) -
                  GREATER((int64_t)lease->granted_at, past->since);
    total->leases++;
    total->waited += waited;
    total->longest_wait = GREATER(total->longest_wait, waited);
    /* The hours of a lease inside another are the outer one's already. */
    if (!lease->parent)
        total->device_hours += (double)GREATER(ran, 0) / HOUR *
                               (GIVEN(invocation, DEVICE) ? 1 : (double)lease->n_devices);
}

static void summary_print(const struct invocation *invocation, struct past *past)
{
    static const struct column columns[] = {{"USER"},
                                            {"LEASES", SCOLS_FL_RIGHT},
                                            {"DEVICE-HOURS", SCOLS_FL_RIGHT},
                                            {"MEAN-WAIT", SCOLS_FL_RIGHT},
                                            {"LONGEST-WAIT", SCOLS_FL_RIGHT}};
    VECTOR(struct total) totals = {0};
    VECTOR_SORT(past->leases, by_user);
    for (size_t i = 0; i < past->leases.count; i++) {
        if (i == 0 || by_user(&past->leases.at[i - 1], &past->leases.at[i]))
            VECTOR_PUSH(totals, ((struct total){.user = past->leases.at[i]->user}));
        total_add(&totals.at[totals.count - 1], invocation, past, past->leases.at[i]);
    }
    VECTOR_SORT(totals, by_hours);

    json_auto_t *rows = json_array();
    struct table table;
    table_init(&table, columns, COUNT(columns));
    for (size_t i = 0; i < totals.count; i++) {
        const struct total *total = &totals.at[i];
        int64_t mean = total->waited / (int64_t)total->leases;
        if (GIVEN(invocation, JSON)) {
            json_array_append_new(rows,
                                  json_pack("{sssIsfsfsf}", "user", total->user, "leases",
                                            (json_int_t)total->leases, "device_hours",
                                            total->device_hours, "mean_wait", (double)mean / SECOND,
                                            "longest_wait", (double)total->longest_wait / SECOND));
            continue;
        }
        table_add(&table, "%s", total->user);
        table_add(&table, "%zu", total->leases);
        table_add(&table, "%.2f", total->device_hours);
        table_add(&table, "%s", duration_format(mean).text);
        table_add(&table, "%s", duration_format(total->longest_wait).text);
    }
    table_print(&table);
    if (GIVEN(invocation, JSON))
        json_print(json_incref(rows));
    free(totals.at);
}

static int history_run(struct invocation *invocation)
{
    CLEANUP(past_clear) struct past past = {.until = NEVER};
    int r;
    if ((r = moment_parse(invocation, OPTION_SINCE, &past.since)) < 0 ||
        (r = moment_parse(invocation, OPTION_UNTIL, &past.until)) < 0 ||
        (r = past_read(invocation, &past)) < 0)
        return r;
    if (GIVEN(invocation, SUMMARY))
        summary_print(invocation, &past);
    else if (GIVEN(invocation, JSON))
        json_print(leases_to_json(past.leases.at, past.leases.count));
    else
        past_print(&past);
    return 0;
}

const struct command command_history = {"history",
                                        "",
                                        "List past leases, or sum them up for each user",
                                        TAKES(USER) | TAKES(DEVICE) | TAKES(SINCE) | TAKES(UNTIL) |
                                            TAKES(SUMMARY) | TAKES(JSON),
                                        0,
                                        0,
                                        history_run};
