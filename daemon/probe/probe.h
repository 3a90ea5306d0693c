/* The things that cldev-probe does, one in each process. */
#pragma once

void probe_calibrate(const char *device);
void probe_list(const char *library);
void probe_machine(const char *unused);
void probe_usage(const char *unused);
