#include "common/cl/find.h"

#include <errno.h>
#include <string.h>

#include "common/identity.h"

/* The listing's views, sorted three ways, so that a lease of many devices is found in n log n. */
enum key {
    KEY_UUID,
    KEY_BUS,
    KEY_LOOK,
    KEY_COUNT,
};

struct catalogue {
    struct view **sorted[KEY_COUNT];
    size_t count;
    bool has_uuids, has_addresses;
};

static int key_compare(const struct view *a, const struct view *b, enum key key)
{
    if (key == KEY_BUS)
        return strcmp(pci_bus_part(view_text(a, PROP_PCI)), pci_bus_part(view_text(b, PROP_PCI)));
    return key == KEY_UUID ? view_compare(a, b, PROP_UUID) : view_compare_look(a, b);
}

static int sort_compare(const void *left, const void *right, void *key)
{
    const struct view *a = *(struct view *const *)left, *b = *(struct view *const *)right;
    int order = key_compare(a, b, *(enum key *)key);
    return order ? order : view_compare(a, b, PROP_INDEX);
}

static void catalogue_clear(struct catalogue *catalogue)
{
    for (enum key key = 0; key < KEY_COUNT; key++)
        free(catalogue->sorted[key]);
}

static int catalogue_fill(struct catalogue *catalogue, const struct view_list *views)
{
    catalogue->count = views->count;
    for (enum key key = 0; key < KEY_COUNT; key++) {
        catalogue->sorted[key] = calloc(views->count + 1, sizeof(struct view *));
        if (!catalogue->sorted[key])
            return -ENOMEM;
        for (size_t i = 0; i < views->count; i++) {
            catalogue->sorted[key][i] = views->at[i];
            catalogue->has_uuids |= view_has(views->at[i], PROP_UUID);
            catalogue->has_addresses |= view_has(views->at[i], PROP_PCI);
        }
        qsort_r(catalogue->sorted[key], views->count, sizeof(struct view *), sort_compare,
                &(enum key){key});
    }
    return 0;
}

/* Where the views equal to `view` start (`after` false) or end. */
static size_t catalogue_bound(const struct catalogue *catalogue, enum key key,
                              const struct view *view, bool after)
{
    size_t low = 0, high = catalogue->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (key_compare(catalogue->sorted[key][middle], view, key) < (after ? 1 : 0))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct view *by_identifier(const struct catalogue *catalogue, enum key key,
                                        const struct view *granted)
{
    const struct view *found = NULL;
    size_t end = catalogue_bound(catalogue, key, granted, true);
    for (size_t i = catalogue_bound(catalogue, key, granted, false); i < end; i++) {
        const struct view *seen = catalogue->sorted[key][i];
        /* Some UUIDs name only a model, so an address that differs outweighs them. */
        if (view_has(seen, PROP_PCI) && view_has(granted, PROP_PCI) &&
            !pci_matches(view_text(seen, PROP_PCI), view_text(granted, PROP_PCI)))
            continue;
        if (found)
            return NULL;
        found = seen;
    }
    return found;
}

static const struct view *catalogue_find(const struct catalogue *catalogue,
                                         const struct wanted *wanted, struct strbuf *doubt)
{
    const struct view *granted = wanted->view;
    bool by_uuid = view_has(granted, PROP_UUID) && catalogue->has_uuids;
    if (by_uuid || (view_has(granted, PROP_PCI) && catalogue->has_addresses)) {
        const struct view *found = by_identifier(catalogue, by_uuid ? KEY_UUID : KEY_BUS, granted);
        if (!found)
            strbuf_add(doubt, "no device there has the %s %s", by_uuid ? "UUID" : "address",
                       view_text(granted, by_uuid ? PROP_UUID : PROP_PCI));
        return found;
    }

    size_t first = catalogue_bound(catalogue, KEY_LOOK, granted, false);
    size_t seen = catalogue_bound(catalogue, KEY_LOOK, granted, true) - first;
    uint64_t position = seen;
    if (seen == wanted->narrowed_alike)
        position = wanted->narrowed_position;
    else if (seen == view_number(granted, PROP_ALIKE))
        position = view_number(granted, PROP_POSITION);
    if (position < seen)
        return catalogue->sorted[KEY_LOOK][first + position];
    strbuf_add(doubt, "this process sees %zu of that name where it should see %u", seen,
               wanted->narrowed_alike);
    return NULL;
}

static int platform_search(const cl_icd_dispatch *calls, cl_platform_id platform,
                           struct wanted *const *wanted, size_t count, struct strbuf *why)
{
    CLEANUP(listing_clear) struct listing listing = {0};
    CLEANUP(catalogue_clear) struct catalogue catalogue = {0};
    int r = listing_read(calls, platform, &listing, why);
    if (r < 0)
        return strbuf_fail(why, r == -ENOMEM ? r : -ENODEV, "the driver %s %s",
                           view_text(wanted[0]->view, PROP_DRIVER), strbuf_text(why));
    AUTO_FREE bool *taken = calloc(listing.views.count + 1, sizeof(bool));
    if (!taken || catalogue_fill(&catalogue, &listing.views) < 0)
        return strbuf_fail(why, -ENOMEM, "out of memory");

    for (size_t i = 0; i < count; i++) {
        AUTO_STRBUF struct strbuf doubt = {0};
        const struct view *granted = wanted[i]->view;
        const struct view *found = catalogue_find(&catalogue, wanted[i], &doubt);
        if (!found || taken[view_number(found, PROP_INDEX)])
            return strbuf_fail(why, -ENODEV,
                               "cannot find %s (%s) on the platform %s: %s. `cldevctl doctor` "
                               "compares what you and the daemon see",
                               view_text(granted, PROP_DEVICE), view_text(granted, PROP_NAME),
                               view_text(granted, PROP_PLATFORM),
                               found ? "it looks the same as another" : strbuf_text(&doubt));
        taken[view_number(found, PROP_INDEX)] = true;
        wanted[i]->platform = platform;
        wanted[i]->device = listing.devices[view_number(found, PROP_INDEX)];
    }
    return 0;
}

/* 0 if the platform is not the granted view's, and higher the surer it is. */
static int platform_likeness(const cl_icd_dispatch *calls, cl_platform_id platform,
                             const struct view *granted)
{
    struct view *seen = view_new(NULL);
    if (!seen)
        return 0;
    platform_read(calls, platform, seen);
    int likeness = 0;
    if (view_compare(seen, granted, PROP_PLATFORM) == 0)
        likeness = 1 + (view_compare(seen, granted, PROP_PLATFORM_VERSION) == 0);
    view_unref(seen);
    return likeness;
}

int devices_find(const cl_icd_dispatch *calls, const struct platform_list *platforms,
                 struct wanted *const *wanted, size_t count, struct strbuf *why)
{
    const struct view *granted = wanted[0]->view;
    int likeness[PLATFORMS_MAX];
    for (cl_uint i = 0; i < platforms->count; i++)
        likeness[i] = platform_likeness(calls ? calls : driver_calls(platforms->at[i]),
                                        platforms->at[i], granted);

    /* Platforms can share a name, and a container's driver can be of another version. */
    int r = -ENXIO;
    for (int level = 2; level > 0 && r == -ENXIO; level--)
        for (cl_uint i = 0; i < platforms->count && r < 0; i++)
            if (likeness[i] == level)
                r = platform_search(calls ? calls : driver_calls(platforms->at[i]),
                                    platforms->at[i], wanted, count, why);
    if (r == -ENXIO)
        strbuf_set(why, "cannot find %s: this process sees no platform named %s",
                   view_text(granted, PROP_DEVICE), view_text(granted, PROP_PLATFORM));
    for (size_t i = 0; r < 0 && i < count; i++)
        wanted[i]->device = NULL;
    return r;
}
