/* The probe talks to the daemon in frames on a descriptor of its own, since drivers print. */
#pragma once

#include "proto/arena.h"

enum {
    CHANNEL_FD = 3
};

/* Ends the process if the daemon is gone. */
void channel_send(const ProtobufCMessage *message);
/* NULL when there are no more. */
void *channel_receive(struct arena *arena, const ProtobufCMessageDescriptor *type);
