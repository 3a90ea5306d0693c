/* The requirement language: its parsed form, and what a term means for a view. */
#pragma once

#include "common/alloc.h"
#include "common/view.h"

enum {
    REQUIREMENT_MAX = 4096, /* bytes, over all the texts of one request */
    CLAUSES_MAX = 64,
};

enum relation {
    IS,
    IS_NOT,
    BELOW,
    AT_MOST,
    ABOVE,
    AT_LEAST,
    CONTAINS,
};

struct test {
    enum property property;
    enum relation relation;
    bool negated;
    uint64_t number;
    char *text;
};

/* Holds if any of its tests does; but `vendor!=a|b` and `!vendor=a|b` mean neither. */
struct term {
    VECTOR(struct test) tests;
    bool needs_all;
    enum property_role role;
    char *source; /* as typed, but clean */
};

/* What stands between two `else`s. */
struct clause {
    VECTOR(const struct term *) terms;
    uint64_t count; /* 0 where it is not given, which means 1 */
    uint64_t share;
    bool any, mixed;
};

#define COUNT_ALL UINT64_MAX

struct requirement {
    VECTOR(struct clause) clauses; /* at least one */
    VECTOR(struct term *) terms;   /* owns what the clauses point to */
};

/*
 * Parses texts that must all hold. Returns 0, -EINVAL with the column and a suggestion in `why`, or
 * -EDQUOT past a limit. Clear the requirement either way.
 */
int requirement_parse(struct requirement *requirement, char *const *texts, size_t count,
                      struct strbuf *why);
void requirement_clear(struct requirement *requirement);

/* `siblings` are all views of the same device, for the properties that are facts about it. */
bool test_holds(const struct test *test, const struct view *view, const struct view_list *siblings);
bool term_holds(const struct term *term, const struct view *view, const struct view_list *siblings);
bool clause_has_role(const struct clause *clause, enum property_role role);
/* Whether the clause takes slower kinds too: by `any`, or by listing types or devices. */
bool clause_spans_kinds(const struct clause *clause);
/* Whether the clause asks for this very view, as an emulator must be asked for. */
bool clause_names(const struct clause *clause, const struct view *view,
                  const struct view_list *siblings);
void clause_format(const struct clause *clause, struct strbuf *out);
