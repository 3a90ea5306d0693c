/* The words for a device's state and a waiter's situation. */
#pragma once

#include "daemon/core/scheduler.h"

/* free, leased, shared, outside, drained, unhealthy or lost. */
const char *slot_state(const struct slot *slot);
/* The same at length, with who holds it. */
void slot_describe(const struct pool *pool, const struct slot *slot, int64_t now,
                   struct strbuf *out);
/* What keeps one device from a request with this demand; "free" if nothing does. */
void choice_describe(const struct demand *demand, const struct choice *choice,
                     const struct request *request, int64_t now, struct strbuf *out);
/* Who has what a request with this demand needs, in one line. */
void wait_describe(const struct scheduler *scheduler, const struct request *request,
                   const struct demand *demand, int64_t now, struct strbuf *out);
/* The same in a few words, the cause that is least obvious first. */
void wait_summarise(const struct scheduler *scheduler, const struct request *request,
                    struct strbuf *out);
/* Names the masks that are set, if they hide any GPU. */
void masks_describe(const struct inventory *inventory, const struct masks *masks,
                    struct strbuf *out);
/* Returns -EDQUOT if no user may ever hold as many devices as the demand takes. */
int demand_check_limit(const struct scheduler *scheduler, const struct demand *demand,
                       struct strbuf *why);
