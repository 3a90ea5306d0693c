#include "daemon/core/slurm.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

uint32_t *slurm_lines(const struct inventory *inventory)
{
    VECTOR(struct device *) gpus = {0};
    for (enum kind kind = KIND_DISCRETE; kind <= KIND_INTEGRATED && gpus.count == 0; kind++)
        for (size_t i = 0; i < inventory->devices.count; i++)
            if (inventory->devices.at[i]->kind == kind && !inventory->devices.at[i]->excluded)
                VECTOR_PUSH(gpus, inventory->devices.at[i]);
    VECTOR_SORT(gpus, device_pointer_compare);

    uint32_t *lines = xcalloc(inventory->devices.count, sizeof(*lines));
    for (uint32_t i = 0; i < gpus.count; i++)
        lines[gpus.at[i]->index] = i + 1;
    free(gpus.at);
    return lines;
}

bool slurm_job_has(const struct masks *masks, uint32_t line)
{
    char number[16];
    snprintf(number, sizeof(number), "%u", line - 1);
    return line && text_has_word(masks->values[MASK_SLURM], number);
}

bool slurm_job_renumbers(const struct masks *masks)
{
    /*
     * Slurm does not say so, but then the vendor mask that it sets counts from 0, and so names a
     * GPU that is not the job's. If it names none, both ways of counting agree.
     */
    const char *const *values = masks->values;
    const char *vendors = values[MASK_ROCR] ? values[MASK_ROCR]
                          : values[MASK_ZE] ? values[MASK_ZE]
                                            : values[MASK_CUDA];
    AUTO_FREE char *copy = vendors && values[MASK_SLURM] ? xstrdup(vendors) : NULL;
    for (char *rest = copy, *entry; (entry = strsep(&rest, ","));)
        if (isdigit((unsigned char)*entry) && !text_has_word(values[MASK_SLURM], entry))
            return true;
    return false;
}
