/* What the check suites share. */
#pragma once

#include <check.h>

#include "daemon/core/match.h"
#include "daemon/core/scheduler.h"

Suite *text_suite(void);
Suite *requirement_suite(void);
Suite *match_suite(void);
Suite *inventory_suite(void);
Suite *scheduler_suite(void);
Suite *simulation_suite(void);

/* A suite of one case, with room for a slow machine. */
Suite *suite_make(const char *name, TCase **tests);

/* A seeded generator that gives the same numbers everywhere. */
void random_seed(uint64_t seed);
uint64_t random_below(uint64_t bound);

/* Adds a view from "name=value" pairs, separated by semicolons. It is a discrete GPU by default. */
struct view *view_add(struct view_list *views, const char *format, ...) PRINTF(2, 3);
/* Applies the views as a scan does, and clears them. */
void inventory_scan(struct inventory *inventory, struct view_list *views);
/* NULL if the pool can never satisfy it. */
struct demand *demand_make(struct scheduler *scheduler, struct request *parent, const char *text);
