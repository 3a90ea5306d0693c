/*
 * cldevctl. It is `run` and nothing else, since every library that it linked would be paid for by
 * every job. For any other command it becomes cldev-manage.
 */
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "client/ctl/commands.h"
#include "client/ctl/run.h"
#include "common/paths.h"

int main(int argc, char **argv)
{
    static const struct command command_run = COMMAND_RUN(run_command);
    if (argc > 1 && strcmp(argv[1], command_run.name) == 0)
        return command_main(&command_run, argc - 1, argv + 1);

    struct path manage;
    path_of_part(DIR_LIBEXEC, "cldev-manage", &manage);
    execv(manage.text, argv);
    complain("cannot run %s: %m", manage.text);
    return EX_OSFILE;
}
