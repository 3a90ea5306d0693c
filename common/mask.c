#include "common/mask.h"

#include <ctype.h>
#include <string.h>

#include "common/alloc.h"

const char *const mask_names[MASK_COUNT] = {
    [MASK_ROCR] = "ROCR_VISIBLE_DEVICES", [MASK_HIP] = "HIP_VISIBLE_DEVICES",
    [MASK_CUDA] = "CUDA_VISIBLE_DEVICES", [MASK_ORDINAL] = "GPU_DEVICE_ORDINAL",
    [MASK_ZE] = "ZE_AFFINITY_MASK",       [MASK_SLURM] = "SLURM_STEP_GPUS",
};

/* NVIDIA follows AMD: both write CUDA_VISIBLE_DEVICES, and where both are present it is CUDA's. */
const char *const mask_vendors[3] = {"amd", "intel", "nvidia"};

/* The card that one entry of a mask names, or `count` for none. */
static size_t entry_resolve(const char *entry, size_t length, struct mask_card *const *cards,
                            size_t count)
{
    if (length && isdigit((unsigned char)*entry))
        return LESSER(strtoul(entry, NULL, 10), count);
    if (length <= 4 || (strncasecmp(entry, "GPU-", 4) != 0 && strncasecmp(entry, "MIG-", 4) != 0))
        return count;
    /* A UUID may be cut short, as long as only one card's starts so. */
    size_t found = count;
    for (size_t i = 0; i < count; i++) {
        if (strncasecmp(cards[i]->uuid, entry + 4, length - 4) != 0)
            continue;
        if (found < count)
            return count;
        found = i;
    }
    return found;
}

/* Reduces `visible` to the cards that `value` lists, in its order. Returns how many are left. */
static size_t stage_apply(enum mask mask, const char *value, struct mask_card **visible,
                          size_t count)
{
    AUTO_FREE struct mask_card **kept = xcalloc(count, sizeof(*kept));
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        visible[i]->hidden_by = mask;
    while (*(value += strspn(value, " ,"))) {
        size_t length = strcspn(value, " ,");
        size_t index = entry_resolve(value, length, visible, count);
        /* As in the runtimes, the list ends at the first entry that names no card. */
        if (index == count)
            break;
        if (visible[index]->hidden_by == mask) {
            visible[index]->hidden_by = MASK_COUNT;
            kept[left++] = visible[index];
        }
        value += length;
    }
    memcpy(visible, kept, left * sizeof(*kept));
    return left;
}

static bool is_set(const char *value)
{
    return value && *value;
}

void masks_apply(const struct masks *masks, const char *vendor, struct mask_card *cards,
                 size_t count)
{
    AUTO_FREE struct mask_card **visible = xcalloc(count, sizeof(*visible));
    for (size_t i = 0; i < count; i++) {
        visible[i] = &cards[i];
        cards[i].hidden_by = MASK_COUNT;
    }

    const char *const *values = masks->values;
    if (strcmp(vendor, "amd") == 0) {
        if (values[MASK_ROCR])
            count = stage_apply(MASK_ROCR, values[MASK_ROCR], visible, count);
        /* These three do not stack on each other: each runtime reads one of them. */
        enum mask second = MASK_HIP;
        while (second <= MASK_ORDINAL && !is_set(values[second]))
            second++;
        if (second <= MASK_ORDINAL)
            count = stage_apply(second, values[second], visible, count);
    } else if (strcmp(vendor, "nvidia") == 0 && values[MASK_CUDA]) {
        count = stage_apply(MASK_CUDA, values[MASK_CUDA], visible, count);
    } else if (strcmp(vendor, "intel") == 0 && is_set(values[MASK_ZE])) {
        count = stage_apply(MASK_ZE, values[MASK_ZE], visible, count);
    }
    for (size_t i = 0; i < count; i++)
        visible[i]->place = i;
}

void masks_write(const char *vendor, const struct mask_card *cards, size_t count, mask_setter *set,
                 void *context)
{
    AUTO_STRBUF struct strbuf numbers = {0}, renumbered = {0}, uuids = {0};
    bool all_have_uuids = true;
    for (size_t i = 0, leased = 0; i < count; i++) {
        if (!cards[i].leased)
            continue;
        strbuf_join(&numbers, ",", "%zu", i);
        strbuf_join(&renumbered, ",", "%zu", leased++);
        strbuf_join(&uuids, ",", "%s-%s", cards[i].partition ? "MIG" : "GPU", cards[i].uuid);
        all_have_uuids &= *cards[i].uuid != '\0';
    }

    if (strcmp(vendor, "nvidia") == 0) {
        /* CUDA's numbers count fastest first unless it is told otherwise. */
        set(context, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
        set(context, mask_names[MASK_CUDA], strbuf_text(all_have_uuids ? &uuids : &numbers));
    } else if (strcmp(vendor, "amd") == 0) {
        set(context, mask_names[MASK_ROCR], strbuf_text(&numbers));
        for (enum mask mask = MASK_HIP; mask <= MASK_ORDINAL; mask++)
            set(context, mask_names[mask], renumbered.length ? renumbered.data : "-1");
    } else {
        /* An empty mask would show every card; a number past the last shows none. */
        if (numbers.length == 0)
            strbuf_add(&numbers, "%zu", count);
        set(context, mask_names[MASK_ZE], strbuf_text(&numbers));
    }
}
