/* What is behind the library's opaque types. */
#pragma once

#include "client/connection/granted.h"
#include "client/connection/ticket.h"

#pragma GCC visibility push(default)
#include "client/lib/cldev.h"
#pragma GCC visibility pop

struct cldev_client {
    struct connection connection;
    size_t references; /* the caller's, and one for each lease */
};

struct cldev_options {
    char *label;
    int priority;
    uint64_t time_limit;
    bool blocking;
};

struct cldev_lease {
    struct cldev_client *client;
    struct ticket ticket;
    struct granted *granted;   /* decoded when first needed */
    uint64_t found, by_loader; /* a bit for each platform */
    struct answer variables;
};

/* Returns 0 if the lease is granted, and its devices decoded. */
int lease_decode(struct cldev_lease *lease);

#define client_fail(client, ...) strbuf_fail(&(client)->connection.why, __VA_ARGS__)
