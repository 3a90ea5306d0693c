/*
 * Times whole commands. It links nothing but libc, since it is also the command that is started.
 *
 *   once N COMMAND...            the median of N runs
 *   flood CLIENTS N COMMAND...   N runs from so many loops at once, in all; "{}" is the loop's slot
 *   handover N [WRAPPER...]      from killing a holder to the waiter's command; bare without one
 *   round-trip N                 a message and its answer on a Unix socket
 */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/timing.h"

enum {
    SLOTS = 4
};

static pid_t command_start(char **command, int output)
{
    require(*command, "no command");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    require(posix_spawnp(&pid, command[0], &actions, NULL, command, environ) == 0, command[0]);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

static double command_time(char **command)
{
    static int null;
    null = null ? null : open("/dev/null", O_WRONLY | O_CLOEXEC);
    double start = seconds();
    int status;
    waitpid(command_start(command, null), &status, 0);
    require(status == 0, "a command failed");
    return seconds() - start;
}

static double flood(long clients, long count, char **command)
{
    double start = seconds();
    for (long client = 0; client < clients; client++) {
        if (fork() != 0)
            continue;
        char slot[] = {(char)('0' + client % SLOTS), '\0'};
        for (char **word = command; *word; word++)
            *word = strcmp(*word, "{}") == 0 ? slot : *word;
        for (long job = client; job < count; job += clients)
            command_time(command);
        _exit(EXIT_SUCCESS);
    }
    for (int status; wait(&status) > 0;)
        require(status == 0, "a client failed");
    return seconds() - start;
}

/* Starts this program, in a mode that reports one number, behind the wrapper. */
static pid_t reporter_start(char **wrapper, char *self, char *mode, int output)
{
    char *command[32];
    size_t count = 0;
    while (*wrapper && count < COUNT(command) - 3)
        command[count++] = *wrapper++;
    memcpy(&command[count], (char *[]){self, mode, NULL}, 3 * sizeof(char *));
    return command_start(command, output);
}

static double report_read(int reports)
{
    char line[64] = "";
    require(read(reports, line, sizeof(line) - 1) > 0, "a command reported nothing");
    return strtod(line, NULL);
}

static double handover(char **wrapper, char *self)
{
    int reports[2];
    require(pipe2(reports, O_CLOEXEC) == 0, "no pipe");
    pid_t holder = 0;
    if (*wrapper) {
        reporter_start(wrapper, self, "hold", reports[1]);
        holder = (pid_t)report_read(reports[0]);
        reporter_start(wrapper, self, "stamp", reports[1]);
    }
    usleep(20000); /* for the waiter to fall asleep, and the caches to be as cold */
    double start = seconds();
    if (holder)
        kill(holder, SIGKILL);
    else
        reporter_start(wrapper, self, "stamp", reports[1]);
    double taken = report_read(reports[0]) - start;
    while (wait(NULL) > 0)
        ;
    close(reports[0]);
    close(reports[1]);
    return taken;
}

static double round_trip(long count)
{
    int ends[2];
    char message[64] = "";
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "no socket");
    if (fork() == 0) {
        close(ends[0]);
        while (read(ends[1], message, sizeof(message)) > 0 &&
               write(ends[1], message, sizeof(message)) > 0)
            ;
        _exit(EXIT_SUCCESS);
    }
    double start = seconds();
    for (long i = 0; i < count; i++)
        require(write(ends[0], message, sizeof(message)) > 0 &&
                    read(ends[0], message, sizeof(message)) > 0,
                "no answer");
    return (seconds() - start) / (double)count;
}

int main(int argc, char **argv)
{
    if (argc == 2) {
        bool holds = strcmp(argv[1], "hold") == 0;
        dprintf(STDOUT_FILENO, "%.9f\n", holds ? getpid() : seconds());
        return holds ? pause() : 0;
    }
    require(argc > 2, "too few arguments");
    long count = strtol(argv[2], NULL, 10);
    double result;
    if (strcmp(argv[1], "flood") == 0) {
        result = flood(count, strtol(argv[3], NULL, 10), argv + 4);
    } else if (strcmp(argv[1], "round-trip") == 0) {
        result = round_trip(count);
    } else {
        AUTO_FREE double *samples = calloc((size_t)count, sizeof(double));
        for (long i = 0; i < count; i++)
            samples[i] =
                strcmp(argv[1], "once") == 0 ? command_time(argv + 3) : handover(argv + 3, argv[0]);
        result = median(samples, (size_t)count);
    }
    printf("%.9f\n", result);
    return 0;
}
