/* One open connection to the daemon: frames out, and frames with their lifelines in. */
#pragma once

#include "common/strbuf.h"
#include "proto/arena.h"

struct wire {
    int fd; /* -1 while it is closed */
    struct strbuf input, output;
    size_t consumed;
    struct strbuf passed; /* ints: the descriptors that came, or -1 for one that was dropped */
};

/* A reply, with the memory that it lives in. */
struct answer {
    struct arena arena;
    Cldev__Reply *reply;
    int lifeline; /* -1 if none came */
};

#define ANSWER_INIT                                                                                \
    {                                                                                              \
        .lifeline = -1                                                                             \
    }
void answer_clear(struct answer *answer);

/* These return -ECONNRESET once the connection is broken. */
int wire_flush(struct wire *wire);
/* Reads what has come. Returns 0 if that is nothing. */
int wire_receive(struct wire *wire);
/* Takes the next reply that has come: 1, or 0 if there is none. */
int wire_next(struct wire *wire, struct answer *answer);
void wire_close(struct wire *wire);
