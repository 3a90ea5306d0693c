/* Matches a requirement against a pool, in three steps: which devices, their best kind, ability. */
#pragma once

#include "daemon/core/pool.h"
#include "daemon/core/requirement.h"

/* The circumstances of whoever asks. */
struct asker {
    struct masks masks;
    const uint32_t *groups;
    size_t group_count;
    bool administrator;
    bool checks; /* it wants to test the device, and so takes an unhealthy one */
};

/* From the farthest miss to a match. */
enum standing {
    STANDING_GONE, /* retired; never shown */
    STANDING_EXCLUDED,
    STANDING_OTHER,   /* fails a *which* term */
    STANDING_UNNAMED, /* an emulator that was not asked for */
    STANDING_SLOWER,
    STANDING_UNABLE,
    STANDING_TOO_SMALL, /* for the share */
    STANDING_MASKED,
    STANDING_FORBIDDEN,
    STANDING_MATCH,
};

/* How one slot fared under one clause. */
struct finding {
    enum standing standing;
    struct view *view;       /* the one that came nearest */
    const struct term *term; /* the first that it misses */
    unsigned misses;         /* how many *able* terms */
    enum mask mask;
};

struct survey {
    struct finding *findings; /* by slot */
    enum kind kind;           /* the best among the candidates */
    size_t matches;           /* devices */
    size_t together;          /* the most that one lease could have */
    struct demand *demand;    /* NULL unless there are enough */
};

void survey_take(struct survey *survey, const struct inventory *inventory, struct pool *pool,
                 const struct clause *clause, const struct asker *asker);
void survey_clear(struct survey *survey);

/*
 * Finds the first clause that the pool can ever satisfy, and returns its index and survey. Else it
 * returns -ENODEV, with a cause in `doubt` if that is only because a GPU may be missing.
 */
int requirement_match(struct survey *survey, const struct inventory *inventory, struct pool *pool,
                      const struct requirement *requirement, const struct asker *asker,
                      struct strbuf *doubt);
