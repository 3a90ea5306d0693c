/* The words for every refusal and every wait. */
#pragma once

#include "daemon/core/match.h"
#include "daemon/core/scheduler.h"

struct verdict {
    const struct device *device;
    bool matches;
    char *text;
};

struct explanation {
    /* 0 if it would be granted, -EBUSY if it would wait, else -ENODEV, -EPERM or -EDQUOT. */
    int outcome;
    struct strbuf summary;
    VECTOR(const struct device *) devices; /* that it would get */
    VECTOR(struct verdict) verdicts;       /* by id */
    VECTOR(char *) hints;
};

/* What would become of `request`, which is not queued, if it asked for `requirement` now. */
void explanation_make(struct explanation *explanation, struct scheduler *scheduler,
                      struct request *request, const struct requirement *requirement,
                      const struct asker *asker, int64_t now);
/* As the text of an error: the summary, a line for each device, and the hints. */
void explanation_format(const struct explanation *explanation, struct strbuf *out);
void explanation_clear(struct explanation *explanation);
