/* Processes, as /proc shows them. A pid names a process only together with its start time. */
#pragma once

#include <sys/types.h>

#include "common/macros.h"

struct process_status {
    pid_t parent;
    uint64_t started; /* clock ticks after boot */
    char name[16];    /* not clean: the process chose it */
};

int process_status(pid_t pid, struct process_status *status);
/*
 * A pidfd, which becomes readable once the process has exited and its device memory is free.
 * Returns -ESRCH if that is so already, also where the pid now names another process.
 */
int process_open(pid_t pid, uint64_t started);
int process_signal(int pidfd, int signal);
/* The inode of this process's PID namespace, outside which its pids mean nothing. */
uint64_t process_namespace(void);
