/* Acquiring and releasing. */
#include <errno.h>

#include "client/connection/want.h"
#include "client/lib/private.h"
#include "common/system.h"

static int lease_start(struct cldev_client *client, const char *requirement,
                       const struct cldev_options *options, Cldev__Acquire__Wait wait,
                       struct cldev_lease **result)
{
    struct want want;
    int r =
        want_init(&want, (char **)&requirement, requirement != NULL, 0, &client->connection.why);
    if (r < 0)
        return r;
    Cldev__Acquire acquire = CLDEV__ACQUIRE__INIT;
    acquire.want = &want.message;
    acquire.wait = wait;
    if (options) {
        acquire.label = options->label ? options->label : acquire.label;
        acquire.priority = options->priority;
        acquire.time_limit = options->time_limit;
    }

    AUTO_FREE struct cldev_lease *lease = malloc(sizeof(*lease));
    if (!lease)
        return client_fail(client, -ENOMEM, "out of memory");
    *lease = (struct cldev_lease){.client = client, .variables = ANSWER_INIT};
    r = ticket_open(&lease->ticket, &client->connection, &acquire);
    if (r < 0)
        return r;
    client->references++;
    *result = TAKE(lease);
    return 0;
}

static int arguments_check(struct cldev_client *client, struct cldev_lease **lease)
{
    return !client ? -EINVAL
           : lease ? 0
                   : client_fail(client, -EINVAL, "there is nowhere to put the lease");
}

int cldev_acquire_start(struct cldev_client *client, const char *requirement,
                        const struct cldev_options *options, struct cldev_lease **lease)
{
    int r = arguments_check(client, lease);
    if (r < 0)
        return r;
    r = lease_start(client, requirement, options,
                    options && options->blocking ? CLDEV__ACQUIRE__WAIT__BLOCKING
                                                 : CLDEV__ACQUIRE__WAIT__QUEUE,
                    lease);
    connection_signal(&client->connection);
    return r;
}

static int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? NEVER : clock_now() + timeout_ms;
}

int cldev_acquire_with(struct cldev_client *client, const char *requirement,
                       const struct cldev_options *options, int timeout_ms,
                       struct cldev_lease **result)
{
    struct cldev_lease *lease = NULL;
    int r = arguments_check(client, result);
    if (r == 0)
        r = lease_start(client, requirement, options,
                        timeout_ms ? CLDEV__ACQUIRE__WAIT__BLOCKING : CLDEV__ACQUIRE__WAIT__NO_WAIT,
                        &lease);
    if (r < 0)
        return r;
    r = ticket_complete(&lease->ticket, timeout_ms < 0 ? NEVER : timeout_ms, NULL);
    if (r < 0)
        cldev_release(lease);
    else
        *result = lease;
    return r;
}

int cldev_acquire(struct cldev_client *client, const char *requirement, int timeout_ms,
                  struct cldev_lease **lease)
{
    return cldev_acquire_with(client, requirement, NULL, timeout_ms, lease);
}

int cldev_release(struct cldev_lease *lease)
{
    if (!lease)
        return 0;
    ticket_close(&lease->ticket);
    if (lease->granted)
        granted_clear(lease->granted);
    free(lease->granted);
    answer_clear(&lease->variables);
    cldev_client_free(lease->client);
    free(lease);
    return 0;
}

int cldev_lease_status(struct cldev_lease *lease)
{
    if (!lease)
        return -EINVAL;
    int status = lease->ticket.status;
    if (status == 0)
        return 0;
    return client_fail(lease->client, status, "%s%s",
                       status == -EINPROGRESS ? "the lease is not granted yet: " : "",
                       strbuf_text(&lease->ticket.why));
}

int cldev_lease_wait(struct cldev_lease *lease, int timeout_ms)
{
    return lease ? ticket_wait(&lease->ticket, deadline_after(timeout_ms)) : -EINVAL;
}

const char *cldev_lease_reason(const struct cldev_lease *lease)
{
    return lease && lease->ticket.status == -EINPROGRESS ? strbuf_text(&lease->ticket.why) : "";
}

enum cldev_notice cldev_lease_notice(struct cldev_lease *lease)
{
    if (!lease)
        return CLDEV_NOTICE_NONE;
    struct connection *connection = &lease->client->connection;
    while (connection_pump(connection, 0) > 0)
        ;
    connection_signal(connection);
    return lease->ticket.revoked ? CLDEV_NOTICE_REVOKED : (enum cldev_notice)lease->ticket.notice;
}

uint64_t cldev_lease_id(const struct cldev_lease *lease)
{
    return lease ? lease->ticket.id : 0;
}

static const Cldev__Lease *lease_grant(const struct cldev_lease *lease)
{
    static const Cldev__Lease none = CLDEV__LEASE__INIT;
    return lease && lease->ticket.status == 0 ? lease->ticket.grant.reply->lease : &none;
}

uint64_t cldev_lease_share(const struct cldev_lease *lease)
{
    return lease_grant(lease)->share;
}

size_t cldev_lease_device_count(const struct cldev_lease *lease)
{
    return lease_grant(lease)->n_granted;
}

int lease_decode(struct cldev_lease *lease)
{
    int r = cldev_lease_status(lease);
    if (r < 0 || lease->granted)
        return r;
    AUTO_FREE struct granted *granted = calloc(1, sizeof(*granted));
    if (!granted)
        return client_fail(lease->client, -ENOMEM, "out of memory");
    r = granted_decode(granted, lease_grant(lease), &lease->client->connection.why);
    if (r < 0)
        granted_clear(granted);
    else
        lease->granted = TAKE(granted);
    return r;
}

const char *cldev_lease_device_name(struct cldev_lease *lease, size_t index)
{
    if (index >= cldev_lease_device_count(lease) || lease_decode(lease) < 0)
        return NULL;
    return view_text(lease->granted->views.at[index], PROP_DEVICE);
}

int cldev_lease_variable(struct cldev_lease *lease, size_t index, const char **name,
                         const char **value)
{
    int r = name && value ? cldev_lease_status(lease) : -EINVAL;
    if (r == 0 && !lease->variables.reply) {
        r = connection_attach(&lease->client->connection, lease->ticket.id,
                              CLDEV__ATTACH__ROLE__LOOK, true, &lease->variables);
        if (r < 0)
            answer_clear(&lease->variables);
    }
    if (r < 0)
        return r;
    const Cldev__Lease *message = lease->variables.reply->lease;
    if (index >= message->n_environment)
        return -ENOENT;
    *name = message->environment[index]->name;
    *value = message->environment[index]->value;
    return 0;
}
