/*
 * A view is one driver's listing of one device: a value, or none, for each row of the property
 * table. Views and their texts are reference-counted (not atomically), since a hundred identical
 * cards would otherwise hold a hundred copies of one extension list. Texts are always clean.
 */
#pragma once

#include "common/property.h"
#include "common/strbuf.h"

struct view {
    unsigned references;
    uint64_t known; /* a bit for each property that has a value */
    union {
        uint64_t number;
        struct shared_text *text;
    } values[PROP_COUNT];
};

/* A copy of `model`, or an empty view for NULL. Returns NULL when memory runs out. */
struct view *view_new(const struct view *model);
struct view *view_ref(struct view *view);
void view_unref(struct view *view);

static inline bool view_has(const struct view *view, enum property property)
{
    return view->known >> property & 1;
}

/* 0 and "" where there is no value. */
static inline uint64_t view_number(const struct view *view, enum property property)
{
    return view->values[property].number;
}
const char *view_text(const struct view *view, enum property property);

void view_unset(struct view *view, enum property property);
void view_set_number(struct view *view, enum property property, uint64_t number);
/* Cleans the text. An empty one unsets the property, as does a lack of memory. */
void view_set_text(struct view *view, enum property property, const char *text);
void view_copy(struct view *to, const struct view *from, enum property property);

bool view_is(const struct view *view, enum property property, const char *text);
int view_compare(const struct view *a, const struct view *b, enum property property);
/* Orders by driver, then by platform within it; 0 means that one context can cover both. */
int view_compare_platform(const struct view *a, const struct view *b);
/* The name that people know: the board's, where the driver's own is a code such as gfx1100. */
const char *view_title(const struct view *view);
/* Appends a value for people to read. Sizes come rounded and exact. */
void view_format(const struct view *view, enum property property, struct strbuf *out);

/* A list that owns a reference to each of its views. All zeros is an empty one. */
struct view_list {
    struct view **at;
    size_t count, room;
};

/* Takes over the caller's reference, also when it fails. Accepts a failed view_new(). */
int view_list_push(struct view_list *list, struct view *view);
/* The most exact value that any of a device's views has for an identifier; "" if none has one. */
const char *views_identifier(const struct view_list *views, enum property property);
void view_list_clear(struct view_list *list);
