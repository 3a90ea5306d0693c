/* Clients, and the options of a request. */
#include <errno.h>
#include <string.h>

#include "client/lib/private.h"

int cldev_client_new(const char *socket_path, struct cldev_client **result)
{
    if (!result)
        return -EINVAL;
    struct cldev_client *client = calloc(1, sizeof(*client));
    if (!client || connection_init(&client->connection, socket_path) < 0) {
        free(client);
        return -ENOMEM;
    }
    client->references = 1;
    *result = client;
    return 0;
}

void cldev_client_free(struct cldev_client *client)
{
    if (!client || --client->references)
        return;
    connection_clear(&client->connection);
    free(client);
}

const char *cldev_client_error(const struct cldev_client *client)
{
    return client ? strbuf_text(&client->connection.why) : "there is no client";
}

void cldev_client_allow_personal(struct cldev_client *client, int allow)
{
    if (client)
        client->connection.dialler.may_start = allow;
}

int cldev_client_fd(struct cldev_client *client)
{
    return client ? connection_poll_fd(&client->connection) : -EINVAL;
}

int cldev_client_dispatch(struct cldev_client *client)
{
    return client ? connection_dispatch(&client->connection) : -EINVAL;
}

int cldev_options_new(struct cldev_options **result)
{
    struct cldev_options *options = result ? calloc(1, sizeof(*options)) : NULL;
    if (!options)
        return result ? -ENOMEM : -EINVAL;
    *result = options;
    return 0;
}

void cldev_options_free(struct cldev_options *options)
{
    if (options)
        free(options->label);
    free(options);
}

int cldev_options_set_label(struct cldev_options *options, const char *label)
{
    char *copy = strdup(label ? label : "");
    if (!copy)
        return -ENOMEM;
    free(options->label);
    options->label = copy;
    return 0;
}

void cldev_options_set_priority(struct cldev_options *options, int priority)
{
    options->priority = priority;
}

void cldev_options_set_time_limit(struct cldev_options *options, uint64_t milliseconds)
{
    options->time_limit = milliseconds;
}

void cldev_options_set_blocking(struct cldev_options *options, int blocking)
{
    options->blocking = blocking;
}
