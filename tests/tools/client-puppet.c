/* Calls the library. A lease is named by its index among those asked for. */
#include "tests/tools/puppet.h"

#include <cldev.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static struct cldev_client *client;
static struct cldev_options *options;
static struct cldev_lease *leases[1 << 14];
static size_t lease_count;

static json_t *outcome(int result, json_t *details)
{
    json_t *answer = json_pack("{siss}", "result", result, "error",
                               result < 0 ? cldev_client_error(client) : "");
    if (details)
        json_object_update_new(answer, details);
    return answer;
}

static json_t *lease_outcome(int result, size_t index)
{
    struct cldev_lease *lease = leases[index];
    json_t *answer = outcome(result, NULL), *names = json_array();
    for (size_t i = 0; i < cldev_lease_device_count(lease) && i < 64; i++)
        json_array_append_new(names, json_string(cldev_lease_device_name(lease, i)));
    json_object_update_new(answer, json_pack("{sIsIsosIsssI}", "lease", (json_int_t)index, "id",
                                             (json_int_t)cldev_lease_id(lease), "devices", names,
                                             "share", (json_int_t)cldev_lease_share(lease),
                                             "reason", cldev_lease_reason(lease), "platforms",
                                             (json_int_t)cldev_lease_platform_count(lease)));
    return answer;
}

static json_t *do_acquire(char **words)
{
    size_t index = lease_count++;
    return lease_outcome(
        cldev_acquire_with(client, words[0], options, (int)number_of(words[1]), &leases[index]),
        index);
}

static json_t *do_start(char **words)
{
    int r = 0;
    for (long long i = 0; r == 0 && i < GREATER(number_of(words[1]), 1); i++)
        r = cldev_acquire_start(client, words[0], options, &leases[lease_count++]);
    return lease_outcome(r, lease_count - 1);
}

static json_t *do_wait(char **words)
{
    size_t index = (size_t)number_of(words[0]);
    return lease_outcome(cldev_lease_wait(leases[index], (int)number_of(words[1])), index);
}

static json_t *do_status(char **words)
{
    size_t index = (size_t)number_of(words[0]);
    return lease_outcome(cldev_lease_status(leases[index]), index);
}

static json_t *do_release(char **words)
{
    return outcome(cldev_release(TAKE(leases[number_of(words[0])])), NULL);
}

static json_t *do_context(char **words)
{
    struct cldev_lease *lease = leases[number_of(words[0])];
    cl_context context;
    int r = *words[1]
                ? cldev_lease_create_platform_context(lease, (size_t)number_of(words[1]), &context)
                : cldev_lease_create_context(lease, &context);
    json_t *answer = outcome(r, r == 0 ? context_describe(context) : NULL);
    if (r == 0)
        clReleaseContext(context);
    return answer;
}

static json_t *do_device(char **words)
{
    cl_device_id device;
    int r = cldev_lease_device(leases[number_of(words[0])], (size_t)number_of(words[1]), &device);
    return outcome(r, r == 0 ? device_describe(device) : NULL);
}

static json_t *do_notice(char **words)
{
    return json_integer(cldev_lease_notice(leases[number_of(words[0])]));
}

static json_t *do_variables(char **words)
{
    json_t *variables = json_object();
    const char *name, *value;
    for (size_t i = 0; cldev_lease_variable(leases[number_of(words[0])], i, &name, &value) == 0;
         i++)
        json_object_set_new(variables, name, json_string(value));
    return variables;
}

/* Whether the client's descriptor became readable in time. */
static json_t *do_poll(char **words)
{
    int ready = poll(&(struct pollfd){.fd = cldev_client_fd(client), .events = POLLIN}, 1,
                     (int)number_of(words[0]));
    return json_boolean(ready > 0 && cldev_client_dispatch(client) == 0);
}

static json_t *do_option(char **words)
{
    if (!options)
        cldev_options_new(&options);
    if (strcmp(words[0], "label") == 0)
        cldev_options_set_label(options, words[1]);
    else if (strcmp(words[0], "priority") == 0)
        cldev_options_set_priority(options, (int)number_of(words[1]));
    else if (strcmp(words[0], "time") == 0)
        cldev_options_set_time_limit(options, (uint64_t)number_of(words[1]));
    else if (strcmp(words[0], "personal") == 0)
        cldev_client_allow_personal(client, (int)number_of(words[1]));
    else
        cldev_options_set_blocking(options, (int)number_of(words[1]));
    return json_object();
}

/* The list, and its first row's value of a key through the typed calls. */
static json_t *do_list(char **words)
{
    struct cldev_list *list = NULL;
    int r = strcmp(words[0], "leases") == 0 ? cldev_list_leases(client, &list)
            : strcmp(words[0], "explain") == 0
                ? cldev_explain(client, words[1], &list)
                : cldev_list_devices(client, *words[1] ? words[1] : NULL, &list);
    double number = -1;
    cldev_list_number(list, 0, words[2], &number);
    json_t *answer = outcome(
        r, r < 0 ? NULL
                 : json_pack("{sosIss?sf}", "rows", json_loads(cldev_list_json(list), 0, NULL),
                             "size", (json_int_t)cldev_list_size(list), "text",
                             cldev_list_text(list, 0, words[2]), "number", number));
    cldev_list_free(list);
    return answer;
}

/* A child that releases its copy of a lease and exits; or, without one, that sleeps. */
static json_t *do_fork(char **words)
{
    pid_t child = fork();
    if (child == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        _exit(*words[0] ? cldev_release(leases[number_of(words[0])]) : (int)sleep(60));
    }
    if (*words[0])
        waitpid(child, NULL, 0);
    return json_integer(child);
}

static json_t *do_cycle(char **words)
{
    int r = 0;
    for (long long i = number_of(words[1]); r == 0 && i > 0; i--) {
        struct cldev_lease *lease;
        if ((r = cldev_acquire(client, words[0], -1, &lease)) == 0)
            cldev_release(lease);
    }
    return outcome(r, NULL);
}

/* Leaves no room for another descriptor, or with 0 gives it back. */
static json_t *do_crowd(char **words)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    int next = dup(STDIN_FILENO);
    close(next);
    files.rlim_cur = number_of(words[0]) ? (rlim_t)next : files.rlim_max;
    return json_boolean(setrlimit(RLIMIT_NOFILE, &files) == 0);
}

static json_t *do_free(char **words)
{
    cldev_client_free(client);
    return outcome(cldev_client_new(NULL, &client), NULL);
}

int main(void)
{
    static const struct verb verbs[] = {
        {"acquire", do_acquire},
        {"start", do_start},
        {"wait", do_wait},
        {"status", do_status},
        {"release", do_release},
        {"context", do_context},
        {"device", do_device},
        {"notice", do_notice},
        {"variables", do_variables},
        {"poll", do_poll},
        {"option", do_option},
        {"list", do_list},
        {"fork", do_fork},
        {"cycle", do_cycle},
        {"crowd", do_crowd},
        {"free", do_free},
        {0},
    };
    return cldev_client_new(NULL, &client) < 0 ? EXIT_FAILURE : puppet_main(verbs);
}
