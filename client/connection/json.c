#include "client/connection/json.h"

#include <errno.h>

#include "proto/views.h"

int device_views_decode(struct device_views *decoded, const Cldev__DeviceList *list)
{
    decoded->first = calloc(list->n_devices + 1, sizeof(size_t));
    for (size_t i = 0; decoded->first && i < list->n_devices; i++) {
        if (list->devices[i]->n_views == 0)
            return -EPROTO;
        if (views_decode(&decoded->views, list->devices[i]->views, list->devices[i]->n_views) < 0)
            return -ENOMEM;
        decoded->first[i + 1] = decoded->views.count;
    }
    return decoded->first ? 0 : -ENOMEM;
}

void device_views_clear(struct device_views *decoded)
{
    view_list_clear(&decoded->views);
    free(TAKE(decoded->first));
}

static json_t *text_or_null(const char *text)
{
    return text && *text ? json_string(text) : json_null();
}

static json_t *number_or_null(uint64_t number)
{
    return number ? json_integer((json_int_t)number) : json_null();
}

static json_t *seconds_or_null(uint64_t milliseconds)
{
    return milliseconds ? json_real((double)milliseconds / 1000) : json_null();
}

static json_t *texts_to_json(char *const *texts, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_string(texts[i]));
    return array;
}

static json_t *value_to_json(const struct view *view, enum property property)
{
    enum property_type type = property_table[property].type;
    uint64_t number = view_number(view, property);
    if (type == TYPE_FLAG)
        return json_boolean(number);
    if (!view_has(view, property))
        return json_null();
    if (property_is_text(property))
        return json_string_nocheck(view_text(view, property));
    return type == TYPE_DECIMAL ? json_real((double)number / 1000)
                                : json_integer((json_int_t)LESSER(number, INT64_MAX));
}

json_t *device_to_json(const Cldev__Device *device, const struct view_list *views)
{
    json_t *object =
        json_pack("{ssssss}", "id", device->id, "state", device->state, "reason", device->reason);
    json_t *view_array = json_array(), *leases = json_array(), *outsiders = json_array();
    for (size_t i = 0; i < views->count; i++) {
        json_t *view = json_object();
        for (enum property property = PROP_NAME; property < PROP_COUNT; property++) {
            const struct property_row *row = &property_table[property];
            json_t *value = value_to_json(views->at[i], property);
            /* The device has its best view's values, and any view's identifiers. */
            bool is_term =
                row->role != ROLE_NONE || property == PROP_BOARD || property == PROP_MEASURED;
            if ((i == 0 && is_term) ||
                (row->physical && json_string_length(value) >
                                      json_string_length(json_object_get(object, row->name))))
                json_object_set_nocheck(object, row->name, value);
            json_object_set_new_nocheck(view, row->name, value);
        }
        json_array_append_new(view_array, view);
    }
    for (size_t i = 0; i < device->n_leases; i++)
        json_array_append_new(leases, json_integer((json_int_t)device->leases[i]));
    for (size_t i = 0; i < device->n_outsiders; i++) {
        const Cldev__Outsider *process = device->outsiders[i];
        json_array_append_new(outsiders, json_pack("{sisososo}", "pid", (int)process->pid, "user",
                                                   text_or_null(process->user), "command",
                                                   text_or_null(process->command), "memory",
                                                   number_or_null(process->memory)));
    }
    json_object_update_new(
        object,
        json_pack(
            "{sosIsosososo}", "leases", leases, "shared", (json_int_t)device->shared, "memory_used",
            device->has_usage ? json_integer((json_int_t)device->memory_used) : json_null(),
            "utilisation", device->has_usage ? json_integer(device->utilisation) : json_null(),
            "outsiders", outsiders, "views", view_array));
    return object;
}

json_t *devices_to_json(const Cldev__DeviceList *list)
{
    CLEANUP(device_views_clear) struct device_views decoded = {0};
    json_auto_t *array = device_views_decode(&decoded, list) < 0 ? NULL : json_array();
    for (size_t i = 0; array && i < list->n_devices; i++) {
        struct view_list views = device_views_of(&decoded, i);
        if (json_array_append_new(array, device_to_json(list->devices[i], &views)) < 0)
            return NULL;
    }
    return json_incref(array);
}

const char *lease_state_name(const Cldev__Lease *lease)
{
    return lease->state == CLDEV__LEASE__STATE__WAITING ? "waiting"
           : lease->state == CLDEV__LEASE__STATE__HELD  ? "held"
                                                        : "ended";
}

const char *lease_notice_name(const Cldev__Lease *lease)
{
    static const char *const names[] = {NULL, "lost", "expired", "revoked"};
    return (size_t)lease->notice < COUNT(names) ? names[lease->notice] : NULL;
}

static json_t *lease_to_json(const Cldev__Lease *lease)
{
    return json_pack(
        "{sI ss so ss sI so ss ss si so so sb sb so so so so so so so}", "id",
        (json_int_t)lease->id, "state", lease_state_name(lease), "devices",
        texts_to_json(lease->devices, lease->n_devices), "user", lease->user, "uid",
        (json_int_t)lease->uid, "pid", number_or_null(lease->pid), "label", lease->label,
        "requirement", lease->requirement, "priority", lease->priority, "share",
        number_or_null(lease->share), "parent", number_or_null(lease->parent), "reservation",
        lease->reservation, "lingering", lease->lingering, "notice",
        text_or_null(lease_notice_name(lease)), "place", number_or_null(lease->place), "reason",
        text_or_null(lease->reason), "requested_at", seconds_or_null(lease->requested_at),
        "granted_at", seconds_or_null(lease->granted_at), "expires_at",
        seconds_or_null(lease->expires_at), "ended_at", seconds_or_null(lease->ended_at));
}

json_t *leases_to_json(Cldev__Lease *const *leases, size_t count)
{
    json_auto_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(array, lease_to_json(leases[i])) < 0)
            return NULL;
    return json_incref(array);
}

json_t *explanation_to_json(const Cldev__Explanation *explanation)
{
    static const char *const outcomes[] = {"grant", "wait", "never", "denied"};
    json_t *verdicts = json_array();
    for (size_t i = 0; i < explanation->n_verdicts; i++) {
        const Cldev__Verdict *verdict = explanation->verdicts[i];
        json_array_append_new(verdicts,
                              json_pack("{sssssbss}", "id", verdict->device, "name", verdict->name,
                                        "matches", verdict->matches, "reason", verdict->text));
    }
    return json_pack("{sssssososo}", "outcome",
                     outcomes[LESSER((size_t)explanation->outcome, COUNT(outcomes) - 1)], "summary",
                     explanation->summary, "granted",
                     texts_to_json(explanation->devices, explanation->n_devices), "devices",
                     verdicts, "hints", texts_to_json(explanation->hints, explanation->n_hints));
}
