/* cldev-manage: every command of cldevctl but `run`. */
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>

#include "client/ctl/commands.h"
#include "common/text.h"

static const struct command command_run = COMMAND_RUN(NULL);

static const struct command *const commands[] = {
    &command_run,     &command_status,  &command_devices,    &command_leases,  &command_explain,
    &command_doctor,  &command_reserve, &command_renew,      &command_release, &command_revoke,
    &command_drain,   &command_undrain, &command_rescan,     &command_check,   &command_history,
    &command_metrics, &command_export,  &command_timekeeper,
};

static void help_print(void)
{
    puts("Usage: cldevctl [COMMAND] [OPTION]...\n"
         "Runs jobs on this machine's compute devices in turn, and shows who has what.\n\n"
         "  cldevctl run -r 'gpu fp64 memory>=8G' -- ./simulate\n");
    for (size_t i = 0; i < COUNT(commands); i++)
        if (commands[i]->summary)
            printf("  %-8s %s\n", commands[i]->name, commands[i]->summary);
    puts("\nWithout a command it shows the status. `cldevctl COMMAND --help` lists the options.\n"
         "Exit status: 64 bad usage, 69 no daemon, 75 busy, 77 not permitted, 78 never possible.");
}

int main(int argc, char **argv)
{
    /* All text is UTF-8, and the tables need to know its width. */
    setlocale(LC_CTYPE, "C.UTF-8");
    const char *name = argc > 1 ? argv[1] : "";
    if (text_has_word("--help -h help", name)) {
        help_print();
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--version") == 0) {
        puts("cldevctl " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    if (argc < 2 || *name == '-')
        return command_main(&command_status, argc, argv);

    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0 && commands[i]->run)
            return command_main(commands[i], argc - 1, argv + 1);
        if (commands[i]->summary)
            suggestion_offer(&suggestion, commands[i]->name);
    }
    if (suggestion.best)
        complain("unknown command \"%s\"; did you mean \"%s\"?", name, suggestion.best);
    else
        complain("unknown command \"%s\"; try `cldevctl --help`", name);
    return EX_USAGE;
}
