/* Finds the daemon and connects to it. */
#pragma once

#include "common/strbuf.h"

struct dialler {
    char *path;       /* the caller's choice, or the socket of the last connection */
    bool personal;    /* that is the personal daemon's */
    bool named;       /* by the caller or by CLDEV_SOCKET */
    bool may_start;   /* a personal daemon, where no service is installed */
    bool would_start; /* the last failure was only for want of `may_start` */
    int claim;        /* on the machine, while the daemon is a personal one; or -1 */
};

/* `path` NULL means CLDEV_SOCKET, else the system's socket, else the user's own. */
int dialler_init(struct dialler *dialler, const char *path);
/*
 * Returns a non-blocking socket; or -ECONNREFUSED, with how to get a daemon in `why`. After one
 * success it only ever tries the same socket, since no other daemon knows its leases.
 */
int dialler_connect(struct dialler *dialler, struct strbuf *why);
/* Makes it choose its daemon afresh. Returns false if the choice was the caller's. */
bool dialler_forget(struct dialler *dialler);
void dialler_clear(struct dialler *dialler);
