/* The listening socket: systemd's, or the daemon's own. */
#pragma once

#include "common/strbuf.h"

struct server;

struct listener {
    struct event *event, *resume_timer;
    bool bound; /* the daemon made the socket, and removes it */
};

/* The path of the socket that systemd passed, or NULL. */
char *listener_inherited_path(void);
int listener_open(struct server *server, struct strbuf *why);
/* Makes the socket, in place of any that it had. */
int listener_bind(struct server *server, struct strbuf *why);
void listener_close(struct server *server);
