/* `devices`: the inventory, those that match a request, or everything about one. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "client/connection/json.h"
#include "client/connection/query.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "common/text.h"

static void figure_add(struct table *table, const struct view *view, enum property property)
{
    if (!view_has(view, property))
        table_add(table, "%s", "");
    else
        table_add(table, "%s%.0f", view_number(view, PROP_MEASURED) ? "" : "~",
                  (double)view_number(view, property) / 1000);
}

static void devices_print(const Cldev__DeviceList *list, const struct device_views *decoded)
{
    static const struct column columns[] = {
        {"ID"},
        {"NAME", SCOLS_FL_TRUNC, 0.3},
        {"MEMORY", SCOLS_FL_RIGHT},
        {"GFLOPS", SCOLS_FL_RIGHT},
        {"FP64", SCOLS_FL_RIGHT, .optional = true},
        {"GB/S", SCOLS_FL_RIGHT, .optional = true},
        {"STATE"},
        {"PCI", .optional = true},
        {"HAS", SCOLS_FL_TRUNC, 0.1, true},
        {"PLATFORM", SCOLS_FL_TRUNC, 0.1},
    };
    static const enum property flags[] = {PROP_INTEGRATED, PROP_DISPLAY, PROP_FP64, PROP_FP16};
    struct table table;
    table_init(&table, columns, COUNT(columns));
    for (size_t i = 0; i < list->n_devices; i++) {
        struct view_list views = device_views_of(decoded, i);
        const struct view *view = views.at[0];
        AUTO_STRBUF struct strbuf has = {0}, platforms = {0};
        for (size_t j = 0; j < COUNT(flags); j++)
            if (view_number(view, flags[j]))
                strbuf_join(&has, ",", "%s", property_table[flags[j]].name);
        if (view_has(view, PROP_TAG))
            strbuf_join(&has, ",", "tag=%s", view_text(view, PROP_TAG));
        for (size_t j = 0; j < views.count; j++)
            strbuf_join(&platforms, ", ", "%s", view_text(views.at[j], PROP_PLATFORM));

        table_add(&table, "%s", list->devices[i]->id);
        table_add(&table, "%s", view_title(view));
        table_add(&table, "%s", size_format(view_number(view, PROP_MEMORY)).text);
        figure_add(&table, view, PROP_GFLOPS);
        figure_add(&table, view, PROP_GFLOPS64);
        figure_add(&table, view, PROP_BANDWIDTH);
        table_add_state(&table, list->devices[i]->state);
        table_add(&table, "%s", views_identifier(&views, PROP_PCI));
        table_add(&table, "%s", strbuf_text(&has));
        table_add(&table, "%s", strbuf_text(&platforms));
    }
    table_print(&table);
    if (list->n_devices == 0)
        complain("this machine has no OpenCL device; `cldevctl doctor` says why");
}

static void device_print(const Cldev__Device *device, const struct view_list *views)
{
    static const struct column columns[] = {{"PROPERTY"}, {"VALUE", SCOLS_FL_WRAP, 0.7}};
    AUTO_FREE char *state = must(text_clean(device->reason));
    printf("%s: %s\nstate: %s\n", view_text(views->at[0], PROP_DEVICE), view_title(views->at[0]),
           state);
    for (size_t i = 0; i < views->count; i++) {
        printf("\nView %zu of %zu, through %s\n", i + 1, views->count,
               view_text(views->at[i], PROP_PLATFORM));
        struct table table;
        table_init(&table, columns, COUNT(columns));
        scols_table_enable_noheadings(table.table, true);
        for (enum property property = PROP_NAME; property < PROP_COUNT; property++) {
            if (!view_has(views->at[i], property))
                continue;
            AUTO_STRBUF struct strbuf value = {0};
            view_format(views->at[i], property, &value);
            table_add(&table, "  %s", property_table[property].name);
            table_add(&table, "%s", strbuf_text(&value));
        }
        table_print(&table);
    }
}

static bool is_device_id(const char *text)
{
    size_t letters = 0;
    while (isalpha((unsigned char)text[letters]))
        letters++;
    return letters == 3 && count_parse(text + 3, &(uint64_t){0}) == 0;
}

static int one_device_show(struct invocation *invocation, const Cldev__DeviceList *list,
                           const struct device_views *decoded, const char *id)
{
    size_t i;
    int r = invocation_find_device(invocation, list, id, &i);
    if (r < 0)
        return r;
    struct view_list views = device_views_of(decoded, i);
    if (GIVEN(invocation, JSON))
        return json_print(json_pack("[o]", device_to_json(list->devices[i], &views)));
    device_print(list->devices[i], &views);
    return 0;
}

static int devices_run(struct invocation *invocation)
{
    const char *id = invocation->operand_count == 1 && is_device_id(invocation->operands[0])
                         ? invocation->operands[0]
                         : NULL;
    if (!id)
        invocation_require_operands(invocation);
    bool asks = invocation->requirements.count || GIVEN(invocation, LEASE);
    struct want want;
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    int r = asks ? invocation_want(invocation, &want) : 0;
    if (r >= 0)
        r = query_devices(&invocation->connection, asks ? &want.message : NULL, &answer);
    if (r == -ENODEV && GIVEN(invocation, JSON))
        json_print(json_array());
    if (r < 0)
        return r;

    const Cldev__DeviceList *list = answer.reply->devices;
    if (GIVEN(invocation, JSON) && !id)
        return json_print(devices_to_json(list));
    CLEANUP(device_views_clear) struct device_views decoded = {0};
    must(device_views_decode(&decoded, list) == 0 ? &decoded : NULL);
    if (id)
        return one_device_show(invocation, list, &decoded, id);
    devices_print(list, &decoded);
    return 0;
}

const struct command command_devices = {
    "devices",
    "[DEVICE | REQUIREMENT...]",
    "List the devices, those that match a request, or all about one",
    TAKES_REQUEST | TAKES(JSON),
    0,
    INT32_MAX,
    devices_run};
