#include "daemon/core/merge.h"

#include <string.h>

#include "common/identity.h"

void views_add(struct view_list *list, struct view *view)
{
    must(view_list_push(list, view_ref(view)) == 0 ? list : NULL);
}

int view_compare_class(const struct view *a, const struct view *b)
{
    int order = view_compare(a, b, PROP_TYPE);
    return order || view_is(a, PROP_TYPE, "cpu") ? order : view_compare(a, b, PROP_VENDOR);
}

static int driver_rank(const struct view *view)
{
    const char *platform = view_text(view, PROP_PLATFORM);
    if (view_is_native(view))
        return 0;
    return strcasecmp(platform, "clover") == 0 ? 3 : strcasecmp(platform, "rusticl") == 0 ? 2 : 1;
}

int view_compare_merit(const struct view *a, const struct view *b)
{
    if (view_compare_platform(a, b) == 0)
        return 0;
    int order = ORDER(driver_rank(a), driver_rank(b));
    if (order == 0)
        order = view_compare(b, a, PROP_OPENCL);
    return order ? order : view_compare_platform(a, b);
}

static int by_merit(const void *a, const void *b)
{
    return view_compare_merit(*(struct view *const *)a, *(struct view *const *)b);
}

static const char *reported_address(const struct view *view)
{
    return view_text(view, view_has(view, PROP_PCI) ? PROP_PCI : PROP_PCI_SHARED);
}

static int bus_compare(const struct view *a, const struct view *b)
{
    int order = view_compare(a, b, PROP_VENDOR);
    return order ? order
                 : strcmp(pci_bus_part(reported_address(a)), pci_bus_part(reported_address(b)));
}

static int by_address(const void *left, const void *right)
{
    const struct view *a = *(struct view *const *)left, *b = *(struct view *const *)right;
    int order = bus_compare(a, b);
    return order ? order : view_compare(a, b, PROP_PCI);
}

static int by_class(const void *left, const void *right)
{
    const struct view *a = *(struct view *const *)left, *b = *(struct view *const *)right;
    int order = view_compare_class(a, b);
    if (order == 0)
        order = view_compare_platform(a, b);
    return order ? order : view_compare(a, b, PROP_INDEX);
}

static int group_by_class(const void *a, const void *b)
{
    return view_compare_class(((const struct view_list *)a)->at[0],
                              ((const struct view_list *)b)->at[0]);
}

static struct view_list *group_open(struct merger *merger)
{
    VECTOR_PUSH(merger->groups, (struct view_list){0});
    return &merger->groups.at[merger->groups.count - 1];
}

static bool has_domain(const struct view *view)
{
    return pci_bus_part(view_text(view, PROP_PCI)) != view_text(view, PROP_PCI);
}

/* Whether the views of one vendor and bus address can be more than one card. */
static bool bus_is_ambiguous(struct view *const *run, size_t count)
{
    const struct view *with_domain = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!view_has(run[i], PROP_PCI) ||
            (with_domain && has_domain(run[i]) && view_compare(with_domain, run[i], PROP_PCI)))
            return true;
        if (has_domain(run[i]))
            with_domain = run[i];
    }
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < i; j++)
            if (view_compare_platform(run[i], run[j]) == 0)
                return true;
    return false;
}

static void bus_merge(struct merger *merger, struct view *const *run, size_t count,
                      struct view_list *nameless)
{
    bool ambiguous = bus_is_ambiguous(run, count);
    struct view_list *group = NULL;
    for (size_t i = 0; i < count; i++) {
        if (ambiguous && !has_domain(run[i])) {
            views_add(nameless, run[i]);
            continue;
        }
        if (!group || (ambiguous && view_compare(group->at[0], run[i], PROP_PCI)))
            group = group_open(merger);
        views_add(group, run[i]);
    }
}

/* The views without an address that one platform lists in one class. */
struct block {
    struct view *const *views;
    size_t count;
};

static int block_by_size(const void *left, const void *right)
{
    const struct block *a = left, *b = right;
    return a->count != b->count ? ORDER(b->count, a->count)
                                : view_compare_merit(a->views[0], b->views[0]);
}

bool views_have_platform(const struct view_list *group, const struct view *view)
{
    for (size_t i = 0; i < group->count; i++)
        if (view_compare_platform(group->at[i], view) == 0)
            return true;
    return false;
}

/* Groups of one class: those known by address, and those that earlier blocks have defined. */
struct known {
    size_t first, end, defined_from;
};

static void block_place(struct merger *merger, const struct block *block, const struct known *known)
{
    /* Two devices of one platform never merge, so that platform's own groups are ruled out. */
    const size_t ranges[2][2] = {{known->first, known->end},
                                 {known->defined_from, merger->groups.count}};
    size_t possible = 0, last = 0;
    for (size_t r = 0; r < COUNT(ranges); r++)
        for (size_t i = ranges[r][0]; i < ranges[r][1]; i++)
            if (!views_have_platform(&merger->groups.at[i], block->views[0])) {
                possible++;
                last = i;
            }

    for (size_t i = 0; i < block->count; i++) {
        struct view *view = block->views[i];
        if (possible == 0) {
            views_add(group_open(merger), view);
        } else if (possible == 1 && block->count == 1) {
            views_add(&merger->groups.at[last], view);
        } else {
            AUTO_FREE char *why =
                possible > 1 ? xformat("it has no usable PCI address, and could be any of %zu "
                                       "devices that other drivers list",
                                       possible)
                             : xformat("its driver lists %zu such devices without a usable PCI "
                                       "address, and any of them could be the one that another "
                                       "driver lists",
                                       block->count);
            view_set_text(view, PROP_FAULT, why);
            views_add(&merger->withheld, view);
        }
    }
}

static void nameless_place(struct merger *merger, struct view_list *nameless)
{
    VECTOR_SORT(*nameless, by_class);
    VECTOR_SORT(merger->groups, group_by_class);
    size_t addressed = merger->groups.count;
    struct known known = {0};
    for (size_t at = 0; at < nameless->count;) {
        const struct view *model = nameless->at[at];
        VECTOR(struct block) blocks = {0};
        for (; at < nameless->count && view_compare_class(nameless->at[at], model) == 0; at++) {
            if (!blocks.count || view_compare_platform(nameless->at[at - 1], nameless->at[at]))
                VECTOR_PUSH(blocks, ((struct block){&nameless->at[at], 0}));
            blocks.at[blocks.count - 1].count++;
        }
        VECTOR_SORT(blocks, block_by_size);

        while (known.first < addressed &&
               view_compare_class(merger->groups.at[known.first].at[0], model) < 0)
            known.first++;
        known.end = known.first;
        while (known.end < addressed &&
               view_compare_class(merger->groups.at[known.end].at[0], model) == 0)
            known.end++;
        known.defined_from = merger->groups.count;
        for (size_t i = 0; i < blocks.count; i++)
            block_place(merger, &blocks.at[i], &known);
        free(blocks.at);
    }
}

void views_merge(const struct view_list *views, struct merger *merger)
{
    CLEANUP(view_list_clear) struct view_list addressed = {0};
    CLEANUP(view_list_clear) struct view_list nameless = {0};
    for (size_t i = 0; i < views->count; i++) {
        struct view *view = views->at[i];
        view_unset(view, PROP_FAULT);
        if (view_is(view, PROP_TYPE, "emulator"))
            views_add(group_open(merger), view);
        else
            views_add(*reported_address(view) ? &addressed : &nameless, view);
    }

    VECTOR_SORT(addressed, by_address);
    for (size_t start = 0, end = 0; start < addressed.count; start = end) {
        while (end < addressed.count && bus_compare(addressed.at[start], addressed.at[end]) == 0)
            end++;
        bus_merge(merger, addressed.at + start, end - start, &nameless);
    }
    nameless_place(merger, &nameless);
    for (size_t i = 0; i < merger->groups.count; i++)
        VECTOR_SORT(merger->groups.at[i], by_merit);
}

void merger_clear(struct merger *merger)
{
    for (size_t i = 0; i < merger->groups.count; i++)
        view_list_clear(&merger->groups.at[i]);
    free(merger->groups.at);
    view_list_clear(&merger->withheld);
    *merger = (struct merger){0};
}
