/* The command line: every option is one row of one table, and each command names those it takes. */
#pragma once

#include "client/connection/connection.h"
#include "client/connection/want.h"
#include "common/alloc.h"

enum option_id {
    OPTION_REQUIRE,
    OPTION_GPUS,
    OPTION_SHARE,
    OPTION_LEASE,
    OPTION_NO_WAIT,
    OPTION_WAIT,
    OPTION_TIME,
    OPTION_GRACE,
    OPTION_LABEL,
    OPTION_PRIORITY,
    OPTION_MINE,
    OPTION_FORCE,
    OPTION_ALL,
    OPTION_REASON,
    OPTION_UNTIL_FREE,
    OPTION_USER,
    OPTION_DEVICE,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_SUMMARY,
    OPTION_NODE,
    OPTION_WATCH,
    OPTION_JSON,
    OPTION_COUNT,
};

#define TAKES(name) (1U << OPTION_##name)
#define TAKES_REQUEST (TAKES(REQUIRE) | TAKES(GPUS) | TAKES(SHARE) | TAKES(LEASE))
#define TAKES_ACQUIRE                                                                              \
    (TAKES_REQUEST | TAKES(NO_WAIT) | TAKES(WAIT) | TAKES(TIME) | TAKES(LABEL) | TAKES(PRIORITY))

struct invocation;

struct command {
    const char *name, *operands, *summary;
    unsigned options;
    int least, most; /* operands; `most` -1 means a command line, which ends the options */
    /* Returns an exit status, or a negative errno whose words are in the connection's `why`. */
    int (*run)(struct invocation *invocation);
};

struct invocation {
    const struct command *command;
    const char *text[OPTION_COUNT]; /* NULL where it is not given */
    int64_t number[OPTION_COUNT];   /* of the options whose values are numbers or durations */
    VECTOR(char *) requirements;
    char **operands;
    int operand_count;
    struct connection connection;
};

#define GIVEN(invocation, name) ((invocation)->text[OPTION_##name] != NULL)
#define FAIL(invocation, ...) strbuf_fail(&(invocation)->connection.why, __VA_ARGS__)

/* Parses, runs and reports. `argv[0]` is the command's name. Returns the exit status. */
int command_main(const struct command *command, int argc, char **argv);
/* Takes the operands as one more requirement. */
void invocation_require_operands(struct invocation *invocation);
int invocation_want(struct invocation *invocation, struct want *want);
int invocation_lease_id(struct invocation *invocation, const char *text, uint64_t *id);
int invocation_find_device(struct invocation *invocation, const Cldev__DeviceList *list,
                           const char *id, size_t *index);
/* "cldevctl: ..." on standard error. Only line ends may steer the terminal. */
void complain(const char *format, ...) PRINTF(1, 2);
