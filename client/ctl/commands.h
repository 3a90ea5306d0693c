/* Every subcommand. Each is defined in the file of its name, or of its pair's. */
#pragma once

#include "client/ctl/arguments.h"

/* `run` lives in cldevctl itself; its row is shared so that the help can list it. */
#define COMMAND_RUN(function)                                                                      \
    {                                                                                              \
        "run", "[--] COMMAND [ARGUMENT]...",                                                       \
            "Wait for devices, then become the command, confined to them",                         \
            TAKES_ACQUIRE | TAKES(GRACE), 1, -1, function                                          \
    }

extern const struct command command_status, command_devices, command_leases, command_explain,
    command_doctor, command_reserve, command_renew, command_release, command_revoke, command_drain,
    command_undrain, command_rescan, command_check, command_history, command_metrics,
    command_export, command_timekeeper;
