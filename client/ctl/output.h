/* Tables and JSON on standard output. Tables fit the terminal, and have colour only on one. */
#pragma once

#include <jansson.h>
#include <libsmartcols/libsmartcols.h>

#include "common/units.h"

struct column {
    const char *name;
    int flags;     /* SCOLS_FL_* */
    double weight; /* with SCOLS_FL_TRUNC or _WRAP: its part of a terminal that is too narrow */
    bool optional; /* left out where no row has a value in it */
};

struct table {
    struct libscols_table *table;
    struct libscols_line *line;
    const struct column *columns;
    size_t count, next;
    uint64_t filled; /* a bit for each column */
};

void table_init(struct table *table, const struct column *columns, size_t count);
/* Fills the next cell; the one after a row's last starts a new row. */
void table_add(struct table *table, const char *format, ...) PRINTF(2, 3);
/* The same for a text that is cut, with a mark, to `most` characters; 0 leaves it whole. */
void table_add_clipped(struct table *table, const char *text, int most);
/* The same for a state, in its colour. */
void table_add_state(struct table *table, const char *state);
/* Prints it, unless it has no rows, and frees it. */
void table_print(struct table *table);

/* One clean line. */
void line_print(const char *format, ...) PRINTF(1, 2);
/* Takes over `value`. */
int json_print(json_t *value);
/* "" where the object has no text of that key. */
const char *row_text(const json_t *row, const char *key);
/* In whole seconds from `since` to `until`, both in milliseconds; "" if either is 0. */
struct figure span_format(uint64_t since, uint64_t until);
