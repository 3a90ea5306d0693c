/*
 * Times the library.
 *
 *   cycle N REQUIREMENT   an acquire and its release
 *   drain N REQUIREMENT   serving N waiters, each with its own connection, one after the other
 *   park N REQUIREMENT    queues N such waiters, prints 0, and keeps them until its input ends
 *   context 1 REQUIREMENT from the request to a context on all its devices
 */
#include <cldev.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/timing.h"

struct waiter {
    struct cldev_client *client;
    struct cldev_lease *lease;
};

static void check(int result, const struct cldev_client *client)
{
    require(result == 0, cldev_client_error(client));
}

static double cycle(struct cldev_client *client, long count, const char *requirement)
{
    struct cldev_lease *lease;
    double start = 0;
    for (long i = -count / 10; i < count; i++) {
        start = i == 0 ? seconds() : start;
        check(cldev_acquire(client, requirement, -1, &lease), client);
        cldev_release(lease);
    }
    return (seconds() - start) / (double)count;
}

static struct waiter *waiters_queue(long count, const char *requirement)
{
    struct waiter *waiters = calloc((size_t)count, sizeof(*waiters));
    for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
        cldev_client_new(NULL, &waiter->client);
        check(cldev_acquire_start(waiter->client, requirement, NULL, &waiter->lease),
              waiter->client);
        while (!cldev_lease_id(waiter->lease))
            require(cldev_lease_wait(waiter->lease, 0) == 0 ||
                        cldev_lease_status(waiter->lease) == -EINPROGRESS,
                    cldev_client_error(waiter->client));
    }
    return waiters;
}

static double drain(long count, const char *requirement)
{
    AUTO_FREE struct waiter *waiters = waiters_queue(count, requirement);
    double start = seconds();
    for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
        check(cldev_lease_wait(waiter->lease, -1), waiter->client);
        cldev_release(waiter->lease);
        cldev_client_free(waiter->client);
    }
    return seconds() - start;
}

static double context(struct cldev_client *client, const char *requirement)
{
    struct cldev_lease *lease;
    cl_context made;
    double start = seconds();
    check(cldev_acquire(client, requirement, -1, &lease), client);
    check(cldev_lease_create_context(lease, &made), client);
    return seconds() - start;
}

int main(int argc, char **argv)
{
    require(argc == 4, "wrong arguments");
    struct cldev_client *client;
    cldev_client_new(NULL, &client);
    long count = strtol(argv[2], NULL, 10);
    bool parks = strcmp(argv[1], "park") == 0;
    if (parks)
        waiters_queue(count, argv[3]);
    printf("%.9f\n", parks                           ? 0
                     : strcmp(argv[1], "cycle") == 0 ? cycle(client, count, argv[3])
                     : strcmp(argv[1], "drain") == 0 ? drain(count, argv[3])
                                                     : context(client, argv[3]));
    fflush(stdout);
    return parks ? (int)read(STDIN_FILENO, &(char){0}, 1) : 0;
}
