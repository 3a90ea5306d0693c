#include "daemon/core/inventory.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/identity.h"
#include "daemon/core/merge.h"
#include "daemon/core/recognise.h"

static const struct {
    const char *type, *prefix, *name;
} kinds[KIND_COUNT] = {
    [KIND_DISCRETE] = {"gpu", "gpu", "discrete GPU"},
    [KIND_INTEGRATED] = {"gpu", "gpu", "integrated GPU"},
    [KIND_CPU] = {"cpu", "cpu", "CPU"},
    [KIND_ACCELERATOR] = {"accelerator", "acc", "accelerator"},
    [KIND_EMULATOR] = {"emulator", "emu", "emulator"},
};

enum kind view_kind(const struct view *view)
{
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        if (view_is(view, PROP_TYPE, kinds[kind].type))
            return kind == KIND_DISCRETE && view_number(view, PROP_INTEGRATED) ? KIND_INTEGRATED
                                                                               : kind;
    return KIND_ACCELERATOR;
}

const char *kind_name(enum kind kind)
{
    return kinds[kind].name;
}

/* The first kind whose ids start as this one does, or KIND_COUNT. */
static enum kind id_family(const char *id)
{
    enum kind kind = 0;
    while (kind < KIND_COUNT && strncasecmp(id, kinds[kind].prefix, 3) != 0)
        kind++;
    return kind;
}

static int id_compare(const char *a, const char *b)
{
    int order = strncasecmp(a, b, 3) ? ORDER(id_family(a), id_family(b)) : 0;
    if (order == 0)
        order = ORDER(strlen(a), strlen(b));
    return order ? order : strcasecmp(a, b);
}

int device_compare(const struct device *a, const struct device *b)
{
    return id_compare(a->id, b->id);
}

int device_pointer_compare(const void *a, const void *b)
{
    return device_compare(*(struct device *const *)a, *(struct device *const *)b);
}

static int id_against_device(const void *id, const void *device)
{
    return id_compare(id, (*(struct device *const *)device)->id);
}

struct device *inventory_find(const struct inventory *inventory, const char *id)
{
    if (inventory->listed.count == 0)
        return NULL;
    struct device **found = bsearch(id, inventory->listed.at, inventory->listed.count,
                                    sizeof(struct device *), id_against_device);
    return found ? *found : NULL;
}

bool device_is_unhealthy(const struct device *device)
{
    for (size_t i = 0; i < device->views.count; i++)
        if (!view_has(device->views.at[i], PROP_FAULT))
            return false;
    return true;
}

const char *device_identity(const struct device *device)
{
    return view_text(device->views.at[0], PROP_IDENTITY);
}

static char *identity_make(const struct view_list *views)
{
    const struct view *view = views->at[0];
    const char *address = views_identifier(views, PROP_PCI);
    const char *uuid = views_identifier(views, PROP_UUID);
    const char *vendor = view_text(view, PROP_VENDOR);
    /* Only NVIDIA's UUIDs are sure to follow a card into another slot. */
    if (*uuid && (strcmp(vendor, "nvidia") == 0 || view_has(view, PROP_PCI_SHARED)))
        return xformat("uuid %s", uuid);
    if (*address)
        return xformat("pci %s %s", vendor,
                       strncmp(address, "0000:", 5) == 0 ? address + 5 : address);
    return xformat("%s %s %" PRIu64, view_text(view, PROP_TYPE), vendor,
                   view_number(view, PROP_INDEX));
}

static int views_order(const struct view_list *a, const struct view_list *b)
{
    const char *left = views_identifier(a, PROP_PCI), *right = views_identifier(b, PROP_PCI);
    int order = pci_compare(*left ? left : views_identifier(a, PROP_PCI_SHARED),
                            *right ? right : views_identifier(b, PROP_PCI_SHARED));
    if (order == 0)
        order = view_compare_platform(a->at[0], b->at[0]);
    return order ? order : view_compare(a->at[0], b->at[0], PROP_INDEX);
}

static int group_by_address(const void *a, const void *b)
{
    return views_order(a, b);
}

/*
 * CUDA can be told to count in PCI order. AMD's and Intel's runtimes count as their drivers list,
 * which is PCI order as a rule; and they cannot count a card that they do not list.
 */
static int by_mask_order(const void *left, const void *right)
{
    const struct device *a = *(struct device *const *)left, *b = *(struct device *const *)right;
    const struct view *a_view = a->views.at[0], *b_view = b->views.at[0];
    int order = ORDER(a->lost, b->lost);
    if (order == 0)
        order = ORDER(view_is_native(b_view), view_is_native(a_view));
    if (order == 0 && view_is_native(a_view) && !view_is(a_view, PROP_VENDOR, "nvidia")) {
        order = view_compare_platform(a_view, b_view);
        return order ? order : view_compare(a_view, b_view, PROP_INDEX);
    }
    return order ? order : views_order(&a->views, &b->views);
}

void inventory_arrange(struct inventory *inventory)
{
    inventory->listed.count = 0;
    for (size_t i = 0; i < inventory->devices.count; i++)
        if (!inventory->devices.at[i]->retired)
            VECTOR_PUSH(inventory->listed, inventory->devices.at[i]);
    VECTOR_SORT(inventory->listed, device_pointer_compare);

    for (size_t v = 0; v < COUNT(mask_vendors); v++) {
        inventory->cards[v].count = 0;
        for (size_t i = 0; i < inventory->listed.count; i++) {
            struct device *device = inventory->listed.at[i];
            if (device->kind <= KIND_INTEGRATED &&
                view_is(device->views.at[0], PROP_VENDOR, mask_vendors[v]))
                VECTOR_PUSH(inventory->cards[v], device);
        }
        VECTOR_SORT(inventory->cards[v], by_mask_order);

        free(inventory->described[v]);
        inventory->described[v] = xcalloc(inventory->cards[v].count, sizeof(struct mask_card));
        for (size_t i = 0; i < inventory->cards[v].count; i++) {
            /* Only the vendor's own driver has the UUID that its runtime knows. */
            const struct view *view = inventory->cards[v].at[i]->views.at[0];
            inventory->described[v][i].uuid =
                view_is_native(view) ? view_text(view, PROP_UUID) : "";
            inventory->described[v][i].partition = view_has(view, PROP_PCI_SHARED);
        }
    }
}

/* Only for ranking until a measurement exists: lanes a compute unit, times two for multiply-add. */
static void speed_estimate(struct view *view)
{
    uint64_t lanes = view_kind(view) > KIND_INTEGRATED      ? 8
                     : view_is(view, PROP_VENDOR, "nvidia") ? 128
                     : view_is(view, PROP_VENDOR, "amd")    ? 64
                                                            : 8;
    uint64_t clock = view_number(view, PROP_CLOCK) ? view_number(view, PROP_CLOCK) : 1000;
    uint64_t units = GREATER(view_number(view, PROP_UNITS), 1);
    view_set_number(view, PROP_GFLOPS, LESSER(units, 1 << 16) * LESSER(clock, 20000) * lanes * 2);
    view_set_number(view, PROP_MEASURED, false);
}

static void device_set_views(struct device *device, const struct view_list *views)
{
    /* While the driver that identifies it best is failing, a drain must still find it. */
    const struct view *before = device->views.count ? device->views.at[0] : views->at[0];
    bool keeps = view_has(before, PROP_IDENTITY) && !view_is_native(views->at[0]);
    AUTO_FREE char *identity =
        keeps ? xstrdup(view_text(before, PROP_IDENTITY)) : identity_make(views);
    view_list_clear(&device->views);
    for (size_t i = 0; i < views->count; i++) {
        view_set_text(views->at[i], PROP_IDENTITY, identity);
        view_set_text(views->at[i], PROP_DEVICE, device->id);
        views_add(&device->views, views->at[i]);
    }
    device->kind = view_kind(views->at[0]);
}

static struct device *device_add(struct inventory *inventory, const char *id,
                                 const struct view_list *views)
{
    struct device *device = xcalloc(1, sizeof(*device));
    snprintf(device->id, sizeof(device->id), "%s", id);
    device->index = (uint32_t)inventory->devices.count;
    device_set_views(device, views);
    VECTOR_PUSH(inventory->devices, device);
    return device;
}

struct device *inventory_restore(struct inventory *inventory, const struct view_list *views)
{
    const char *id = view_text(views->at[0], PROP_DEVICE);
    uint64_t number;
    if (id_family(id) == KIND_COUNT || count_parse(id + 3, &number) < 0 || number > INT32_MAX ||
        strlen(id) > 13 || inventory_find(inventory, id))
        return NULL;
    return device_add(inventory, id, views);
}

/*
 * Moves the views that could be a leased or vanished device to `withheld`. Returns whether the end
 * of a lease may change that.
 */
static bool group_sift(struct view_list *group, const struct recognition *found,
                       struct view_list *withheld)
{
    bool in_doubt = !found->certain || *views_identifier(group, PROP_PCI);
    size_t kept = 0, count = group->count;
    for (size_t i = 0; i < count; i++) {
        struct view *view = group->at[i];
        const struct device *other = found->shadow                           ? found->shadow
                                     : in_doubt && !view_has(view, PROP_PCI) ? found->absent
                                                                             : NULL;
        if (!other) {
            group->at[kept++] = view;
            continue;
        }
        AUTO_FREE char *why = xformat("it could be %s, which is %sno longer listed as it was",
                                      other->id, other->leases ? "leased and " : "");
        view_set_text(view, PROP_FAULT, why);
        view_list_push(withheld, view);
    }
    group->count = kept;
    return kept < count && (found->shadow || found->absent->leases);
}

void inventory_update(struct inventory *inventory, const struct view_list *views)
{
    CLEANUP(merger_clear) struct merger merger = {0};
    views_merge(views, &merger);
    VECTOR_SORT(merger.groups, group_by_address);
    AUTO_FREE struct recognition *found = groups_recognise(inventory, &merger);

    unsigned long next[KIND_COUNT] = {0};
    for (size_t i = 0; i < inventory->devices.count; i++) {
        struct device *device = inventory->devices.at[i];
        unsigned long *number = &next[id_family(device->id)];
        *number = GREATER(*number, strtoul(device->id + 3, NULL, 10) + 1);
        device->lost = true;
    }

    inventory->withheld_for_lease = false;
    for (size_t i = 0; i < merger.groups.count; i++) {
        struct view_list *group = &merger.groups.at[i];
        inventory->withheld_for_lease |= group_sift(group, &found[i], &merger.withheld);
        for (size_t j = 0; j < group->count; j++)
            speed_estimate(group->at[j]);
        if (group->count == 0)
            continue;
        if (found[i].device) {
            device_set_views(found[i].device, group);
            found[i].device->lost = found[i].device->retired = false;
        } else {
            const char *prefix = kinds[view_kind(group->at[0])].prefix;
            char id[32];
            snprintf(id, sizeof(id), "%s%lu", prefix, next[id_family(prefix)]++);
            device_add(inventory, id, group);
        }
    }
    view_list_clear(&inventory->withheld);
    inventory->withheld = merger.withheld;
    merger.withheld = (struct view_list){0};
    inventory_arrange(inventory);
}

void inventory_clear(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->devices.count; i++) {
        struct device *device = inventory->devices.at[i];
        view_list_clear(&device->views);
        free(device->drained);
        free(device->outside);
        free(device->groups.at);
        free(device);
    }
    free(inventory->devices.at);
    free(inventory->listed.at);
    for (size_t v = 0; v < COUNT(mask_vendors); v++) {
        free(inventory->cards[v].at);
        free(inventory->described[v]);
    }
    view_list_clear(&inventory->withheld);
    view_list_clear(&inventory->unlisted);
    free(inventory->driver_failure);
    *inventory = (struct inventory){0};
}
