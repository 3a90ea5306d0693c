#include "daemon/core/recognise.h"

#include <inttypes.h>
#include <string.h>

#include "common/identity.h"

/* From the surest down. A leased device is recognised only by the exact ones. */
enum evidence {
    BY_ADDRESS,
    BY_UUID,
    BY_BUS,      /* where one side lacks the domain */
    BY_POSITION, /* among as many look-alikes as before */
    BY_GUESSED_POSITION,
    BY_CLASS,
    EVIDENCE_COUNT,
};

struct clue {
    char *key;
    struct device *device;
};

static char *key_make(const struct view *view, enum evidence evidence)
{
    const char *vendor = view_text(view, PROP_VENDOR), *type = view_text(view, PROP_TYPE);
    const char *address = view_text(view, PROP_PCI), *uuid = view_text(view, PROP_UUID);
    switch (evidence) {
    case BY_ADDRESS:
    case BY_BUS:
        if (!*address)
            return NULL;
        return xformat("%s\n%s", vendor, evidence == BY_BUS ? pci_bus_part(address) : address);
    case BY_UUID:
        return *uuid ? xformat("%s\n%s", view_text(view, PROP_PLATFORM), uuid) : NULL;
    case BY_CLASS:
        return xformat("%s\n%s", type, strcmp(type, "cpu") == 0 ? "" : vendor);
    default:
        return xformat("%s\n%" PRIu64 "\n%s\n%s\n%" PRIu64 "\n%" PRIu64,
                       view_text(view, PROP_DRIVER), view_number(view, PROP_PLATFORM_INDEX), type,
                       view_text(view, PROP_NAME), view_number(view, PROP_POSITION),
                       evidence == BY_POSITION ? view_number(view, PROP_ALIKE) : 0);
    }
}

static int clue_compare(const void *left, const void *right)
{
    const struct clue *a = left, *b = right;
    int order = strcmp(a->key, b->key);
    if (order == 0)
        order = ORDER(b->device->leases, a->device->leases);
    return order ? order : ORDER(a->device->index, b->device->index);
}

static size_t clues_first(const struct clue *clues, size_t count, const char *key)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(clues[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_address(const struct view_list *views)
{
    return *views_identifier(views, PROP_PCI);
}

/* Whether identifiers prove them to be two devices. */
static bool views_differ(const struct view_list *a, const struct view_list *b)
{
    const char *left = views_identifier(a, PROP_PCI), *right = views_identifier(b, PROP_PCI);
    if (*left && *right)
        return !pci_matches(left, right);
    /* UUIDs compare only within one driver. */
    return view_compare_platform(a->at[0], b->at[0]) == 0 && view_has(a->at[0], PROP_UUID) &&
           view_has(b->at[0], PROP_UUID) && view_compare(a->at[0], b->at[0], PROP_UUID) != 0;
}

/* Whether an equal key is enough to take the group for the device. */
static bool evidence_holds(const struct merger *merger, const struct view_list *group,
                           const struct device *device, enum evidence evidence)
{
    if (evidence > BY_UUID && views_differ(group, &device->views))
        return false;
    /* Nothing but an address picks one of the cards that are known by theirs. */
    if (evidence > BY_POSITION && !device->retired && has_address(&device->views) &&
        !has_address(group))
        return false;
    /* A lease on an address without a domain may be on any of the cards that have it. */
    const char *address = views_identifier(&device->views, PROP_PCI);
    for (size_t g = 0; evidence >= BY_BUS && device->leases && pci_bus_part(address) == address &&
                       *address && g < merger->groups.count;
         g++)
        if (&merger->groups.at[g] != group &&
            pci_matches(address, views_identifier(&merger->groups.at[g], PROP_PCI)))
            return false;
    return true;
}

static void evidence_apply(const struct inventory *inventory, const struct merger *merger,
                           enum evidence evidence, struct recognition *found, bool *taken)
{
    VECTOR(struct clue) clues = {0};
    for (size_t i = 0; i < inventory->devices.count; i++) {
        struct device *device = inventory->devices.at[i];
        if (taken[i] || (device->leases && evidence > BY_POSITION))
            continue;
        for (size_t j = 0; j < device->views.count; j++) {
            struct clue clue = {key_make(device->views.at[j], evidence), device};
            if (clue.key)
                VECTOR_PUSH(clues, clue);
        }
    }
    VECTOR_SORT(clues, clue_compare);

    /* For each key's first clue, how many of that key's clues are used up. */
    AUTO_FREE size_t *spent = xcalloc(clues.count + 1, sizeof(size_t));
    for (size_t g = 0; clues.count && g < merger->groups.count; g++) {
        const struct view_list *group = &merger->groups.at[g];
        for (size_t j = 0; j < group->count && !found[g].device; j++) {
            AUTO_FREE char *key = key_make(group->at[j], evidence);
            if (!key)
                continue;
            size_t first = clues_first(clues.at, clues.count, key);
            size_t at = first + spent[first];
            while (at < clues.count && strcmp(clues.at[at].key, key) == 0 &&
                   taken[clues.at[at].device->index])
                at++;
            spent[first] = at - first;
            if (at == clues.count || strcmp(clues.at[at].key, key) != 0)
                continue;
            struct device *device = clues.at[at].device;
            if (!evidence_holds(merger, group, device, evidence))
                continue;
            found[g] = (struct recognition){device, !device->lost && evidence <= BY_POSITION};
            taken[device->index] = true;
        }
    }
    for (size_t i = 0; i < clues.count; i++)
        free(clues.at[i].key);
    free(clues.at);
}

/* `own` is the leased device's group in this scan, if it has one. */
static bool could_be_leased(const struct view_list *group, const struct device *leased,
                            const struct view_list *own)
{
    if (view_compare_class(group->at[0], leased->views.at[0]) != 0)
        return false;
    /*
     * A view without an address was merged because there was only one card that it could be. With a
     * new card that no longer holds, unless that view's own platform lists the two apart.
     */
    for (size_t i = 0; own && i < own->count; i++)
        if (!view_has(own->at[i], PROP_PCI) && views_have_platform(group, own->at[i]))
            return false;
    return leased->blind_leases || !views_differ(group, &leased->views);
}

/* A card that has vanished is still one that a view without an address could be. */
static void absent_note(const struct inventory *inventory, const struct merger *merger,
                        struct recognition *found, const bool *taken)
{
    VECTOR(struct device *) absent = {0};
    for (size_t i = 0; i < inventory->devices.count; i++) {
        struct device *device = inventory->devices.at[i];
        if (!taken[i] && !device->retired && (device->leases || has_address(&device->views)))
            VECTOR_PUSH(absent, device);
    }
    for (size_t g = 0; g < merger->groups.count; g++)
        for (size_t v = 0; v < merger->groups.at[g].count; v++) {
            const struct view_list alone = {&merger->groups.at[g].at[v], 1, 0};
            for (size_t i = 0; !has_address(&alone) && i < absent.count && !found[g].absent; i++)
                if (view_compare_class(alone.at[0], absent.at[i]->views.at[0]) == 0 &&
                    !views_differ(&alone, &absent.at[i]->views))
                    found[g].absent = absent.at[i];
        }
    free(absent.at);
}

struct recognition *groups_recognise(const struct inventory *inventory, const struct merger *merger)
{
    struct recognition *found = xcalloc(merger->groups.count, sizeof(*found));
    AUTO_FREE bool *taken = xcalloc(inventory->devices.count, sizeof(bool));
    for (enum evidence evidence = 0; evidence < EVIDENCE_COUNT; evidence++)
        evidence_apply(inventory, merger, evidence, found, taken);
    absent_note(inventory, merger, found, taken);

    /* Leased devices that may be in this scan under another guise, each with its new group. */
    AUTO_FREE const struct view_list **group_of =
        xcalloc(inventory->devices.count, sizeof(*group_of));
    for (size_t g = 0; g < merger->groups.count; g++)
        if (found[g].device)
            group_of[found[g].device->index] = &merger->groups.at[g];
    VECTOR(struct device *) doubtful = {0};
    for (size_t i = 0; i < inventory->devices.count; i++)
        if (inventory->devices.at[i]->blind_leases ||
            (inventory->devices.at[i]->leases && !taken[i]))
            VECTOR_PUSH(doubtful, inventory->devices.at[i]);

    for (size_t g = 0; g < merger->groups.count; g++) {
        if (found[g].certain || (found[g].device && found[g].device->leases))
            continue;
        for (size_t i = 0; i < doubtful.count && !found[g].shadow; i++)
            if (could_be_leased(&merger->groups.at[g], doubtful.at[i],
                                group_of[doubtful.at[i]->index]))
                found[g].shadow = doubtful.at[i];
    }
    free(doubtful.at);
    return found;
}
