/* The listings. */
#include <errno.h>

#include "client/connection/json.h"
#include "client/connection/query.h"
#include "client/connection/want.h"
#include "client/lib/private.h"

struct cldev_list {
    json_t *rows;
    char *json;
};

static int list_new(struct cldev_client *client, json_t *rows, struct cldev_list **result)
{
    struct cldev_list *list = rows && result ? calloc(1, sizeof(*list)) : NULL;
    if (!list) {
        json_decref(rows);
        return result ? client_fail(client, -ENOMEM, "out of memory") : -EINVAL;
    }
    list->rows = rows;
    *result = list;
    return 0;
}

int cldev_list_devices(struct cldev_client *client, const char *requirement,
                       struct cldev_list **list)
{
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    struct want want;
    int r = !client       ? -EINVAL
            : requirement ? want_init(&want, (char **)&requirement, 1, 0, &client->connection.why)
                          : 0;
    if (r >= 0)
        r = query_devices(&client->connection, requirement ? &want.message : NULL, &answer);
    return r < 0 ? r : list_new(client, devices_to_json(answer.reply->devices), list);
}

int cldev_list_leases(struct cldev_client *client, struct cldev_list **list)
{
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    int r = client ? query_leases(&client->connection, &answer) : -EINVAL;
    return r < 0 ? r
                 : list_new(
                       client,
                       leases_to_json(answer.reply->leases->leases, answer.reply->leases->n_leases),
                       list);
}

int cldev_explain(struct cldev_client *client, const char *requirement, struct cldev_list **list)
{
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    struct want want;
    int r = client ? want_init(&want, (char **)&requirement, requirement != NULL, 0,
                               &client->connection.why)
                   : -EINVAL;
    if (r >= 0)
        r = query_explanation(&client->connection, &want.message, &answer);
    return r < 0 ? r
                 : list_new(client,
                            json_pack("[o]", explanation_to_json(answer.reply->explanation)), list);
}

void cldev_list_free(struct cldev_list *list)
{
    if (!list)
        return;
    json_decref(list->rows);
    free(list->json);
    free(list);
}

size_t cldev_list_size(const struct cldev_list *list)
{
    return list ? json_array_size(list->rows) : 0;
}

static const json_t *list_value(const struct cldev_list *list, size_t row, const char *key)
{
    return list && key ? json_object_get(json_array_get(list->rows, row), key) : NULL;
}

const char *cldev_list_text(const struct cldev_list *list, size_t row, const char *key)
{
    return json_string_value(list_value(list, row, key));
}

int cldev_list_number(const struct cldev_list *list, size_t row, const char *key, double *number)
{
    const json_t *value = list_value(list, row, key);
    if (!number || (!json_is_number(value) && !json_is_boolean(value)))
        return number ? -ENOENT : -EINVAL;
    *number = json_is_boolean(value) ? json_is_true(value) : json_number_value(value);
    return 0;
}

const char *cldev_list_json(struct cldev_list *list)
{
    if (list && !list->json)
        list->json = json_dumps(list->rows, JSON_COMPACT | JSON_REAL_PRECISION(15));
    return list ? list->json : NULL;
}
