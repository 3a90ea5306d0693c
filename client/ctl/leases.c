/* `leases`: every lease and every waiter. */
#include "client/ctl/leases.h"

#include <inttypes.h>

#include "client/connection/json.h"
#include "client/connection/query.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "common/system.h"

void lease_format_devices(const Cldev__Lease *lease, struct strbuf *out)
{
    for (size_t i = 0; i < lease->n_devices; i++)
        strbuf_join(out, ",", "%s", lease->devices[i]);
    if (lease->share && lease->n_devices)
        strbuf_add(out, " (%s)", size_format(lease->share).text);
}

void lease_format_notes(const Cldev__Lease *lease, struct strbuf *out)
{
    if (lease->notice)
        strbuf_join(out, "; ", "%s%s", lease->notice == CLDEV__LEASE__NOTICE__LOST ? "device " : "",
                    lease_notice_name(lease));
    if (lease->reservation)
        strbuf_join(out, "; ", "reservation");
    if (lease->parent)
        strbuf_join(out, "; ", "inside %" PRIu64, lease->parent);
}

static void leases_print(const Cldev__LeaseList *list)
{
    static const struct column columns[] = {
        {"ID"},
        {"STATE"},
        {"DEVICES", SCOLS_FL_TRUNC, 0.15},
        {"USER"},
        {"PID", SCOLS_FL_RIGHT},
        {"AGE", SCOLS_FL_RIGHT},
        {"LEFT", SCOLS_FL_RIGHT, .optional = true},
        {"LABEL", SCOLS_FL_TRUNC, 0.15, true},
        {"REQUEST", SCOLS_FL_TRUNC, 0.15, true},
        {"NOTE", SCOLS_FL_TRUNC, 0.15, true},
    };
    struct table table;
    table_init(&table, columns, COUNT(columns));
    uint64_t now = (uint64_t)clock_wall();
    for (size_t i = 0; i < list->n_leases; i++) {
        const Cldev__Lease *lease = list->leases[i];
        AUTO_STRBUF struct strbuf devices = {0}, notes = {0};
        lease_format_devices(lease, &devices);
        if (lease->place)
            strbuf_add(&notes, "place %u", lease->place);
        lease_format_notes(lease, &notes);
        if (lease->lingering)
            strbuf_join(&notes, "; ", "lingering");
        table_add(&table, "%" PRIu64, lease->id);
        table_add_state(&table, lease_state_name(lease));
        table_add(&table, "%s", strbuf_text(&devices));
        table_add(&table, "%s", lease->user);
        table_add(&table, "%.0u", lease->pid);
        table_add(
            &table, "%s",
            span_format(lease->granted_at ? lease->granted_at : lease->requested_at, now).text);
        table_add(&table, "%s", span_format(now, lease->expires_at).text);
        table_add(&table, "%s", lease->label);
        table_add(&table, "%s", lease->requirement);
        table_add(&table, "%s", strbuf_text(&notes));
    }
    table_print(&table);
}

static int leases_run(struct invocation *invocation)
{
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    int r = query_leases(&invocation->connection, &answer);
    if (r < 0)
        return r;
    const Cldev__LeaseList *list = answer.reply->leases;
    if (GIVEN(invocation, JSON))
        return json_print(leases_to_json(list->leases, list->n_leases));
    leases_print(list);
    return 0;
}

const struct command command_leases = {
    "leases", "", "List the leases and the waiting requests", TAKES(JSON), 0, 0, leases_run};
