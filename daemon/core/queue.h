/* The waiters of a pool, in lanes, and the order in which they are served. */
#pragma once

#include "daemon/core/scheduler.h"

void queue_add(struct request *request, struct demand *demand);
void queue_remove(struct request *request);

static inline struct request *lane_head(const struct lane *lane)
{
    return lane->queue.at[lane->first];
}

/*
 * Priority; then whoever has been passed over too often; then the user who holds the fewest
 * devices; then the user served longest ago; then arrival.
 */
int request_compare(const struct request *a, const struct request *b);
/* A waiter's place among those who want the same devices, if users take turns. 1 is next. */
size_t request_place(const struct request *request);
