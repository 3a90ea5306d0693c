#pragma once

#include "client/ctl/arguments.h"

/* Returns only if the command was not started. */
int run_command(struct invocation *invocation);
