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
            size_t first = key ? clues_first(clues.at, clues.count, key) : clues.count;
            size_t at = first + spent[first];
            while (at < clues.count && strcmp(clues.at[at].key, key) == 0 &&
                   taken[clues.at[at].device->index])
                at++;
            spent[first] = at - first;
            if (at == clues.count || strcmp(clues.at[at].key, key) != 0)
                continue;
            struct device *device = clues.at[at].device;
            if (evidence > BY_UUID && views_differ(group, &device->views))
                continue;
            found[g] = (struct recognition){device, !device->lost && evidence <= BY_POSITION, NULL};
            taken[device->index] = true;
        }
    }
    for (size_t i = 0; i < clues.count; i++)
        free(clues.at[i].key);
    free(clues.at);
}

struct recognition *groups_recognise(const struct inventory *inventory, const struct merger *merger)
{
    struct recognition *found = xcalloc(merger->groups.count, sizeof(*found));
    AUTO_FREE bool *taken = xcalloc(inventory->devices.count, sizeof(bool));
    for (enum evidence evidence = 0; evidence < EVIDENCE_COUNT; evidence++)
        evidence_apply(inventory, merger, evidence, found, taken);

    /* A leased device that was not found may be there under another guise. */
    VECTOR(struct device *) missing = {0};
    for (size_t i = 0; i < inventory->devices.count; i++)
        if (inventory->devices.at[i]->leases && !taken[i])
            VECTOR_PUSH(missing, inventory->devices.at[i]);
    for (size_t g = 0; g < merger->groups.count; g++) {
        const struct view_list *group = &merger->groups.at[g];
        if (found[g].certain || (found[g].device && found[g].device->leases))
            continue;
        for (size_t i = 0; i < missing.count && !found[g].shadow; i++)
            if (view_compare_class(group->at[0], missing.at[i]->views.at[0]) == 0 &&
                !views_differ(group, &missing.at[i]->views))
                found[g].shadow = missing.at[i];
    }
    free(missing.at);
    return found;
}
