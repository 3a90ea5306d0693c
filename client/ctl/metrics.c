/* `metrics`: the present state in Prometheus's text format, for a node exporter's textfile folder.
 */
#include <inttypes.h>
#include <string.h>

#include "client/connection/json.h"
#include "client/connection/query.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "common/system.h"

static void family_print(const char *name, const char *help)
{
    printf("# HELP cldev_%s %s\n# TYPE cldev_%s gauge\n", name, help, name);
}

/* `labels` are names and values by turns, and then NULL. Values are clean, so they have no line
 * ends. */
static void sample_print(const char *name, double value, const char *const *labels)
{
    printf("cldev_%s", name);
    for (size_t i = 0; labels[i]; i += 2) {
        printf("%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *c = labels[i + 1]; *c; c++)
            printf("%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        fputs(labels[i + 2] ? "\"" : "\"}", stdout);
    }
    printf(" %.15g\n", value);
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Each is a key of `devices --json`, where it is a number. */
static const struct {
    const char *name, *key;
    double scale;
    const char *help;
} device_figures[] = {
    {"device_memory_bytes", "memory", 1, "The device's memory."},
    {"device_memory_used_bytes", "memory_used", 1, "Memory in use, where the driver tells."},
    {"device_memory_shared_bytes", "shared", 1, "Memory that shares reserve."},
    {"device_utilisation_ratio", "utilisation", 0.01, "How busy it is, where the driver tells."},
};

static void devices_print(const Cldev__DeviceList *list)
{
    static const char *const states[] = {"free",    "leased",    "shared", "outside",
                                         "drained", "unhealthy", "lost"};
    json_auto_t *devices = must(devices_to_json(list));
    const json_t *device;
    size_t i;
    family_print("device_info", "What each device is.");
    json_array_foreach (devices, i, device)
        sample_print("device_info", 1,
                     LABELS("device", row_text(device, "id"), "name", row_text(device, "name"),
                            "type", row_text(device, "type"), "vendor", row_text(device, "vendor"),
                            "pci", row_text(device, "pci"), "uuid", row_text(device, "uuid")));
    family_print("device_state", "1 for the state that the device is in.");
    json_array_foreach (devices, i, device)
        for (size_t s = 0; s < COUNT(states); s++)
            sample_print("device_state", strcmp(row_text(device, "state"), states[s]) == 0,
                         LABELS("device", row_text(device, "id"), "state", states[s]));
    for (size_t f = 0; f < COUNT(device_figures); f++) {
        family_print(device_figures[f].name, device_figures[f].help);
        json_array_foreach (devices, i, device) {
            const json_t *value = json_object_get(device, device_figures[f].key);
            if (json_is_number(value))
                sample_print(device_figures[f].name,
                             json_number_value(value) * device_figures[f].scale,
                             LABELS("device", row_text(device, "id")));
        }
    }
    size_t failed = 0;
    for (i = 0; i < list->n_drivers; i++)
        failed += list->drivers[i]->outcome != CLDEV__DRIVER_STATUS__OUTCOME__LISTED &&
                  list->drivers[i]->outcome != CLDEV__DRIVER_STATUS__OUTCOME__SKIPPED;
    family_print("drivers_failed", "Drivers that failed in the last scan.");
    sample_print("drivers_failed", (double)failed, LABELS(NULL));
}

static int by_user_and_state(const void *left, const void *right)
{
    const Cldev__Lease *a = *(Cldev__Lease *const *)left, *b = *(Cldev__Lease *const *)right;
    int order = strcmp(a->user, b->user);
    return order ? order : ORDER(a->state, b->state);
}

static void leases_print(Cldev__LeaseList *list)
{
    if (list->n_leases)
        qsort(list->leases, list->n_leases, sizeof(Cldev__Lease *), by_user_and_state);
    family_print("leases", "Leases that are held, and requests that wait.");
    int64_t now = clock_wall(), longest = 0;
    size_t waiting = 0;
    for (size_t i = 0, first = 0; i < list->n_leases; i++) {
        const Cldev__Lease *lease = list->leases[i];
        if (lease->state == CLDEV__LEASE__STATE__WAITING && ++waiting)
            longest = GREATER(longest, now - (int64_t)lease->requested_at);
        if (i + 1 < list->n_leases &&
            by_user_and_state(&list->leases[i], &list->leases[i + 1]) == 0)
            continue;
        sample_print("leases", (double)(i + 1 - first),
                     LABELS("user", lease->user, "state", lease_state_name(lease)));
        first = i + 1;
    }
    family_print("queue_length", "Requests that wait.");
    sample_print("queue_length", (double)waiting, LABELS(NULL));
    family_print("queue_longest_wait_seconds", "How long the oldest waiting request has waited.");
    sample_print("queue_longest_wait_seconds", (double)longest / SECOND, LABELS(NULL));
}

static int metrics_run(struct invocation *invocation)
{
    CLEANUP(answer_clear) struct answer devices = ANSWER_INIT;
    CLEANUP(answer_clear) struct answer leases = ANSWER_INIT;
    int r = query_devices(&invocation->connection, NULL, &devices);
    if (r >= 0)
        r = query_leases(&invocation->connection, &leases);
    if (r < 0)
        return r;
    devices_print(devices.reply->devices);
    leases_print(leases.reply->leases);
    return 0;
}

const struct command command_metrics = {
    "metrics", "", "Print the present state for Prometheus", 0, 0, 0, metrics_run};
