/* The configuration file. None is needed. */
#pragma once

#include "daemon/core/requirement.h"
#include "daemon/core/scheduler.h"

enum setting_flag {
    UNSET,
    NO,
    YES,
};

struct group_list {
    VECTOR(uint32_t) ids;
};

/* A [devices NAME] section. */
struct rule {
    char *name;
    int line;
    struct requirement match;
    enum setting_flag exclude, display;
    char *tags;
    struct group_list groups;
};

struct config {
    struct policy policy;
    struct group_list admin_groups;
    int64_t default_time, max_time; /* 0 for none */
    int64_t probe_timeout;
    int64_t idle_exit; /* of a personal daemon */
    uint64_t outside_threshold;
    char *skip_drivers;
    VECTOR(struct rule) rules;
};

/*
 * Fills `config` only on success; otherwise `why` names the file, the line and the cause. Unless it
 * is `required`, a missing file gives the defaults.
 */
int config_load(struct config *config, const char *path, bool required, struct strbuf *why);
void config_clear(struct config *config);
/* Applies the rules to one device: its exclusion, tags, display and groups. */
void config_apply(const struct config *config, struct device *device);
