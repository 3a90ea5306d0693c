/* The daemon's log: one clean line each, on standard error. */
#pragma once

#include "common/macros.h"

void log_line(const char *format, ...) PRINTF(1, 2);
/* For what a client can cause at will: past a burst, lines are counted instead of written. */
void log_limited(const char *format, ...) PRINTF(1, 2);
