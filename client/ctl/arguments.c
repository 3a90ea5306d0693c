#include "client/ctl/arguments.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>

#include "common/text.h"
#include "common/units.h"

enum value_kind {
    VALUE_TEXT,
    VALUE_DURATION,
    VALUE_INTEGER,
};

static const struct {
    const char *name, *value, *help;
    enum value_kind kind;
} options[OPTION_COUNT] = {
    [OPTION_REQUIRE] = {"require", "TEXT",
                        "a requirement, such as 'gpu fp64 memory>=8G'; repeats must all hold"},
    [OPTION_GPUS] = {"gpus", "N|all", "short for 'gpu count=N'"},
    [OPTION_SHARE] = {"share", "SIZE",
                      "only this much of each device's memory, beside other shares"},
    [OPTION_LEASE] = {"lease", "ID", "inside this lease or reservation (default: CLDEV_LEASE)"},
    [OPTION_NO_WAIT] = {"no-wait", NULL, "exit with 75 instead of waiting"},
    [OPTION_WAIT] = {"wait", "DURATION", "wait at most this long (default: for ever)",
                     VALUE_DURATION},
    [OPTION_TIME] = {"time", "DURATION", "how long the lease may last", VALUE_DURATION},
    [OPTION_GRACE] = {"grace", "DURATION", "the time between TERM and KILL (default: 10s)",
                      VALUE_DURATION},
    [OPTION_LABEL] = {"label", "TEXT", "shown to others in listings"},
    [OPTION_PRIORITY] = {"priority", "N",
                         "higher goes first; above 0 for administrators (default: 0)",
                         VALUE_INTEGER},
    [OPTION_MINE] = {"mine", NULL, "all of your reservations and waiting requests"},
    [OPTION_FORCE] = {"force", NULL, "free the devices even if holders remain"},
    [OPTION_ALL] = {"all", NULL, "every device"},
    [OPTION_REASON] = {"reason", "TEXT", "shown to those who wait for it"},
    [OPTION_UNTIL_FREE] = {"wait", NULL, "return when the running leases have ended"},
    [OPTION_USER] = {"user", "NAME", "only this user's"},
    [OPTION_DEVICE] = {"device", "DEVICE", "only those that had this device"},
    [OPTION_SINCE] = {"since", "TIME",
                      "only those that ran after it: 2h (ago), 2027-01-31 or '2027-01-31 14:00'"},
    [OPTION_UNTIL] = {"until", "TIME", "only those that ran before it"},
    [OPTION_SUMMARY] = {"summary", NULL, "device hours and waits for each user"},
    [OPTION_NODE] = {"node", "NAME", "the node's name in Slurm (default: the short host name)"},
    [OPTION_WATCH] = {"watch", NULL, "redraw every 2s, until interrupted"},
    [OPTION_JSON] = {"json", NULL, "print JSON"},
};

void complain(const char *format, ...)
{
    AUTO_STRBUF struct strbuf raw = {0}, clean = {0};
    va_list arguments;
    va_start(arguments, format);
    strbuf_vadd(&raw, format, arguments);
    va_end(arguments);
    for (char *rest = raw.data, *line; (line = strsep(&rest, "\n"));) {
        text_add_clean(&clean, line);
        strbuf_add(&clean, "\n");
    }
    fprintf(stderr, "cldevctl: %s", strbuf_text(&clean));
}

static void help_print(const struct command *command)
{
    printf("Usage: cldevctl %s%s%s%s\n%s.\n\n", command->name,
           command->options ? " [OPTION]..." : "", *command->operands ? " " : "", command->operands,
           command->summary ? command->summary : "For cldevctl's own use");
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (!(command->options & 1U << id))
            continue;
        AUTO_FREE char *form =
            xformat("%s--%s %s", id == OPTION_REQUIRE ? "-r, " : "", options[id].name,
                    options[id].value ? options[id].value : "");
        printf("  %-19s %s\n", form, options[id].help);
    }
    printf("  %-19s %s\n\nSee cldevctl(1).\n", "--help", "print this");
}

static int number_take(struct invocation *invocation, enum option_id id, const char *value)
{
    int64_t *number = &invocation->number[id];
    uint64_t size;
    if (options[id].kind == VALUE_DURATION) {
        if (duration_parse(value, number) < 0)
            return FAIL(invocation, -EINVAL,
                        "--%s: \"%s\" is not a duration with a unit, such as 90s, 10m or 2h",
                        options[id].name, value);
        if (id == OPTION_TIME && *number == 0)
            return FAIL(invocation, -EINVAL, "--time must be above 0");
    } else if (options[id].kind == VALUE_INTEGER) {
        if (count_parse(value + (*value == '-' || *value == '+'), &size) < 0 || size > INT32_MAX)
            return FAIL(invocation, -EINVAL, "--%s: \"%s\" is not a whole number", options[id].name,
                        value);
        *number = *value == '-' ? -(int64_t)size : (int64_t)size;
    } else if (id == OPTION_GPUS && strcasecmp(value, "all") != 0 &&
               (count_parse(value, &size) < 0 || size == 0)) {
        return FAIL(invocation, -EINVAL, "--gpus: \"%s\" is neither a number above 0 nor \"all\"",
                    value);
    } else if (id == OPTION_SHARE && (size_parse(value, &size) < 0 || size == 0)) {
        return FAIL(invocation, -EINVAL, "--share: \"%s\" is not a size such as 512M or 8G", value);
    }
    return 0;
}

static int option_take(struct invocation *invocation, enum option_id id, const char *value)
{
    invocation->text[id] = value ? value : "";
    int r = number_take(invocation, id, invocation->text[id]);
    if (r == 0 && id <= OPTION_SHARE)
        VECTOR_PUSH(invocation->requirements, xformat("%s%s",
                                                      id == OPTION_GPUS    ? "gpu count="
                                                      : id == OPTION_SHARE ? "share="
                                                                           : "",
                                                      invocation->text[id]));
    return r;
}

enum {
    FIRST_CODE = 256
};

/* Returns 1 if it has printed the help. */
static int arguments_parse(struct invocation *invocation, int argc, char **argv)
{
    const struct command *command = invocation->command;
    struct option known[OPTION_COUNT + 2] = {{"help", no_argument, NULL, 'h'}};
    for (int id = 0, count = 1; id < OPTION_COUNT; id++)
        if (command->options & 1U << id)
            known[count++] =
                (struct option){options[id].name, options[id].value != NULL, NULL, FIRST_CODE + id};
    const char *letters = command->options & TAKES(REQUIRE) ? "+:hr:" : "+:h";

    for (int code;
         (code = getopt_long(argc, argv, letters + (command->most >= 0), known, NULL)) != -1;) {
        if (code == 'h') {
            help_print(command);
            return 1;
        }
        if (code == '?' && optopt && optopt < FIRST_CODE)
            return FAIL(invocation, -EINVAL,
                        "-%c is not an option of `%s`; try `cldevctl %s --help`", optopt,
                        command->name, command->name);
        if (code == '?' || code == ':')
            return FAIL(invocation, -EINVAL, "%s %s; try `cldevctl %s --help`", argv[optind - 1],
                        code == ':' ? "needs a value"
                        : optopt    ? "takes no value"
                                    : "is not an option here",
                        command->name);
        int r = option_take(
            invocation, code == 'r' ? OPTION_REQUIRE : (enum option_id)(code - FIRST_CODE), optarg);
        if (r < 0)
            return r;
    }
    invocation->operands = argv + optind;
    invocation->operand_count = argc - optind;
    if (invocation->operand_count < command->least ||
        (command->most >= 0 && invocation->operand_count > command->most))
        return FAIL(invocation, -EINVAL, "usage: cldevctl %s [OPTION]... %s", command->name,
                    command->operands);
    if (GIVEN(invocation, WAIT) && GIVEN(invocation, NO_WAIT))
        return FAIL(invocation, -EINVAL, "--wait and --no-wait exclude each other");
    return 0;
}

int invocation_lease_id(struct invocation *invocation, const char *text, uint64_t *id)
{
    if (count_parse(text, id) < 0 || *id == 0)
        return FAIL(invocation, -EINVAL, "\"%s\" is not a lease id; `cldevctl leases` lists them",
                    text);
    return 0;
}

int invocation_find_device(struct invocation *invocation, const Cldev__DeviceList *list,
                           const char *id, size_t *index)
{
    for (*index = 0; *index < list->n_devices; ++*index)
        if (strcasecmp(list->devices[*index]->id, id) == 0)
            return 0;
    return FAIL(invocation, -EINVAL, "there is no device \"%s\"; `cldevctl devices` lists them",
                id);
}

void invocation_require_operands(struct invocation *invocation)
{
    struct strbuf text = {0};
    for (int i = 0; i < invocation->operand_count; i++)
        strbuf_join(&text, " ", "%s", invocation->operands[i]);
    if (text.data)
        VECTOR_PUSH(invocation->requirements, text.data);
}

int invocation_want(struct invocation *invocation, struct want *want)
{
    uint64_t parent = 0;
    int r = GIVEN(invocation, LEASE)
                ? invocation_lease_id(invocation, invocation->text[OPTION_LEASE], &parent)
                : 0;
    return r < 0 ? r
                 : want_init(want, invocation->requirements.at, invocation->requirements.count,
                             parent, &invocation->connection.why);
}

static int exit_status(int error)
{
    switch (-error) {
    case EINVAL:
    case ESTALE:
    case ENAMETOOLONG:
        return EX_USAGE;
    case ECONNREFUSED:
    case EPROTO:
        return EX_UNAVAILABLE;
    case EBUSY:
    case ETIMEDOUT:
    case ECANCELED:
    case EDEADLK:
        return EX_TEMPFAIL;
    case EPERM:
    case EDQUOT:
    case EMFILE:
        return EX_NOPERM;
    case ENODEV:
        return EX_CONFIG;
    default:
        return EX_IOERR;
    }
}

int command_main(const struct command *command, int argc, char **argv)
{
    struct invocation invocation = {.command = command};
    must(connection_init(&invocation.connection, NULL) == 0 ? &invocation : NULL);
    invocation.connection.dialler.may_start = true;
    int r = arguments_parse(&invocation, argc, argv);
    r = r == 0 ? command->run(&invocation) : r > 0 ? 0 : r;
    if ((fflush(stdout) != 0 || ferror(stdout)) && r >= 0)
        r = FAIL(&invocation, -EIO, "cannot write the output: %m");
    if (r < 0)
        complain("%s", strbuf_text(&invocation.connection.why));

    for (size_t i = 0; i < invocation.requirements.count; i++)
        free(invocation.requirements.at[i]);
    free(invocation.requirements.at);
    connection_clear(&invocation.connection);
    return r < 0 ? exit_status(r) : r;
}
