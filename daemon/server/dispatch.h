/* Decodes one request and carries it out. */
#pragma once

#include "daemon/server/peer.h"
#include "proto/arena.h"

enum {
    DISPATCH_DONE,
    DISPATCH_PARKED,   /* nothing was done; try it again after peers_unpark() */
    DISPATCH_ANSWERED, /* for handlers: the reply is sent, or will be */
};

/* A request on its way through a handler, which fills `reply`, or `why` and returns an error. */
struct call {
    struct server *server;
    struct peer *peer;
    const Cldev__Request *request;
    struct arena arena;
    Cldev__Reply reply; /* `done`, unless the handler makes it something else */
    struct strbuf why;
};

/* DISPATCH_DONE, DISPATCH_PARKED, or a negative errno if the connection must be closed. */
int dispatch_request(struct peer *peer, const void *data, size_t size);
