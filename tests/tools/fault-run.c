/*
 * fault-run KILLS GRANTS SEED DAEMON-COMMAND...
 *
 * Workers lease, nest, cancel and run commands while the daemon and they are killed at random. The
 * jobs themselves judge: each takes a flock on a file named for every device that it is granted,
 * which the kernel gives up only when the job has done so or is dead.
 */
#include <cldev.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/macros.h"

enum {
    WORKERS = 8,
    EXIT_DOUBLE_GRANT = 99,
    EXIT_NO_DAEMON = 69,
};

static const char *const requirements[] = {"gpu",          "gpu",         "any",
                                           "cpu",          "gpu count=2", "any mixed count=all",
                                           "gpu share=1G", "any share=2G"};

static struct {
    atomic_long grants, double_grants, lost_waiters;
    atomic_bool stopping;
} * shared;

static unsigned short random_state[3];

static long random_below(long bound)
{
    return nrand48(random_state) % bound;
}

static void pause_up_to(long microseconds)
{
    nanosleep(&(struct timespec){0, random_below(microseconds) * 1000}, NULL);
}

/* Uses the devices for a moment. Returns false if another job has one of them. */
static bool devices_use(char *names, bool is_share)
{
    int fds[8], count = 0;
    bool alone = true;
    for (char *name; (name = strsep(&names, ",")) && *name; count++) {
        fds[count] = open(name, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
        alone &= flock(fds[count], (is_share ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0;
    }
    /* Now and then long enough to outlast a restart. */
    pause_up_to(random_below(100) ? 300 : 30000);
    while (count)
        close(fds[--count]);
    return alone;
}

static void lease_use(struct cldev_lease *lease)
{
    char names[64] = "";
    for (size_t i = 0; i < cldev_lease_device_count(lease); i++)
        snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s,",
                 cldev_lease_device_name(lease, i));
    shared->double_grants += !devices_use(names, cldev_lease_share(lease));
    shared->grants++;
}

/* A request that the daemon has taken must be granted under the id that it was given. */
static void library_job(struct cldev_client *client, const char *requirement)
{
    struct cldev_lease *lease;
    int r = cldev_acquire_start(client, requirement, NULL, &lease);
    if (r == -ECONNREFUSED)
        pause_up_to(2000);
    if (r < 0) {
        shared->lost_waiters += r != -ECONNREFUSED;
        return;
    }
    bool gives_up = random_below(20) == 0;
    uint64_t id = 0;
    while ((r = cldev_lease_wait(lease, gives_up ? 0 : 1)) == -ETIMEDOUT && !gives_up)
        id = id ? id : cldev_lease_id(lease);
    if (r == 0)
        lease_use(lease);
    if ((r < 0 && r != -ETIMEDOUT) || (id && id != cldev_lease_id(lease))) {
        fprintf(stderr, "lost a waiter: %s\n", cldev_client_error(client));
        shared->lost_waiters++;
    }
    cldev_release(lease);
}

static void command_job(const char *requirement)
{
    pid_t job = fork();
    if (job == 0) {
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        const char *kind = strstr(requirement, "share") ? "share" : "whole";
        if (random_below(4))
            execlp("cldevctl", "cldevctl", "run", "-r", requirement, "fault-run", kind, NULL);
        else
            execlp("cldevctl", "cldevctl", "run", "-r", requirement, "cldevctl", "run", "fault-run",
                   kind, NULL);
        _exit(EXIT_FAILURE);
    }
    int status;
    waitpid(job, &status, 0);
    shared->grants += status == 0;
    shared->double_grants += WEXITSTATUS(status) == EXIT_DOUBLE_GRANT;
    shared->lost_waiters +=
        status && WEXITSTATUS(status) != EXIT_DOUBLE_GRANT && WEXITSTATUS(status) != EXIT_NO_DAEMON;
}

static pid_t worker_start(void)
{
    long seed = random_below(1L << 30);
    pid_t pid = fork();
    if (pid)
        return pid;
    memcpy(random_state, &seed, sizeof(random_state));
    struct cldev_client *client;
    cldev_client_new(NULL, &client);
    while (!shared->stopping) {
        const char *requirement = requirements[random_below(COUNT(requirements))];
        if (random_below(10))
            library_job(client, requirement);
        else
            command_job(requirement);
    }
    /* It stays, so that a lease which only its exit would end shows as a leak. */
    raise(SIGSTOP);
    _exit(EXIT_SUCCESS);
}

static pid_t daemon_start(char **command)
{
    pid_t pid = fork();
    if (pid == 0) {
        execvp(command[0], command);
        _exit(EXIT_FAILURE);
    }
    return pid;
}

static int process_end(pid_t pid)
{
    int status;
    kill(pid, SIGKILL);
    waitpid(pid, &status, 0);
    return status;
}

static size_t leases_left(void)
{
    struct cldev_client *client;
    size_t count = SIZE_MAX;
    cldev_client_new(NULL, &client);
    /* Commands whose workers were killed may still be running. */
    for (int tries = 0; count && tries < 1000; tries++, pause_up_to(20000)) {
        struct cldev_list *list = NULL;
        if (cldev_list_leases(client, &list) == 0)
            count = cldev_list_size(list);
        cldev_list_free(list);
    }
    cldev_client_free(client);
    return count;
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return devices_use(getenv("CLDEV_DEVICES"), strcmp(argv[1], "share") == 0)
                   ? 0
                   : EXIT_DOUBLE_GRANT;
    long kills = strtol(argv[1], NULL, 10), grants = strtol(argv[2], NULL, 10), daemon_kills = 0,
         client_kills = 0;
    random_state[0] = (unsigned short)strtol(argv[3], NULL, 10);
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    pid_t daemon = daemon_start(argv + 4), workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        workers[i] = worker_start();
    while (daemon_kills < kills || shared->grants < grants) {
        /* Some kills fall into the daemon's start, and so into its recovery. */
        pause_up_to(random_below(4) ? 150000 : 8000);
        if (random_below(3) == 0) {
            size_t victim = (size_t)random_below(WORKERS);
            process_end(workers[victim]);
            workers[victim] = worker_start();
            client_kills++;
        }
        if (process_end(daemon) != SIGKILL) {
            fputs("the daemon ended by itself\n", stderr);
            for (size_t i = 0; i < WORKERS; i++)
                process_end(workers[i]);
            return EXIT_FAILURE;
        }
        daemon_kills++;
        pause_up_to(3000);
        daemon = daemon_start(argv + 4);
    }

    /* A waiter that the daemon has forgotten hangs here, until the test's patience ends. */
    shared->stopping = true;
    for (size_t i = 0; i < WORKERS; i++)
        waitpid(workers[i], NULL, WUNTRACED);
    size_t leaked = leases_left();
    for (size_t i = 0; i < WORKERS; i++)
        process_end(workers[i]);
    process_end(daemon);
    printf("daemon_kills=%ld client_kills=%ld grants=%ld double_grants=%ld lost_waiters=%ld "
           "leaked=%zu\n",
           daemon_kills, client_kills, (long)shared->grants, (long)shared->double_grants,
           (long)shared->lost_waiters, leaked);
    return EXIT_SUCCESS;
}
