/* Getting a lease as the command line asks for it, for `run` and `reserve`. */
#pragma once

#include "client/connection/ticket.h"
#include "client/ctl/arguments.h"

/* Adds the options to `acquire`, and sends it. After either fails there is no ticket to close. */
int invocation_ask(struct invocation *invocation, const Cldev__Acquire *acquire,
                   struct ticket *ticket);
int invocation_await(const struct invocation *invocation, struct ticket *ticket,
                     void (*on_wait)(const struct ticket *));
/* Says its place, and who has what it needs. */
void wait_announce(const struct ticket *ticket);
