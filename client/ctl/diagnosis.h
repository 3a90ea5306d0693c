/* What `doctor` makes of a scan: each finding has its cause and, where one is needed, its fix. */
#pragma once

#include "common/alloc.h"
#include "proto/cldev.pb-c.h"

enum level {
    LEVEL_OK,
    LEVEL_NOTE,
    LEVEL_FAULT,
};

struct finding {
    enum level level;
    char *text, *fix; /* the fix may be NULL */
};

struct diagnosis {
    VECTOR(struct finding) findings;
};

/* Copies `fix`. */
void diagnosis_add(struct diagnosis *diagnosis, enum level level, const char *fix,
                   const char *format, ...) PRINTF(4, 5);
/* Goes through one scan: the caller's own, or the daemon's. What was found before is not repeated.
 */
void diagnose_scan(struct diagnosis *diagnosis, const Cldev__DeviceList *scan, bool is_daemons);
/* Whether the caller will find every device that the daemon may grant. */
void diagnose_difference(struct diagnosis *diagnosis, const Cldev__DeviceList *own,
                         const Cldev__DeviceList *daemons);
void diagnose_loader(struct diagnosis *diagnosis);
void diagnosis_clear(struct diagnosis *diagnosis);
