/* Decides which views of one scan are the same physical device. */
#pragma once

#include "common/alloc.h"
#include "common/view.h"

struct merger {
    VECTOR(struct view_list) groups; /* one for each device, best view first */
    struct view_list withheld;       /* could be one of several devices; PROP_FAULT says so */
};

/* `views` have their identities settled, platform by platform. */
void views_merge(const struct view_list *views, struct merger *merger);
void merger_clear(struct merger *merger);

/* Orders by type and, except for CPUs, vendor; 0 means that they could be one device. */
int view_compare_class(const struct view *a, const struct view *b);
/* Orders views of one device: its vendor's own driver first, Mesa's general ones last. */
int view_compare_merit(const struct view *a, const struct view *b);
/* Whether any of the group is on the view's platform. */
bool views_have_platform(const struct view_list *group, const struct view *view);
void views_add(struct view_list *list, struct view *view);
