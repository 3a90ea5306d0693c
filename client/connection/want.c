#include "client/connection/want.h"

#include <errno.h>
#include <string.h>

#include "common/text.h"
#include "common/units.h"

int lease_id_from_environment(uint64_t *id, struct strbuf *why)
{
    const char *text = getenv("CLDEV_LEASE");
    *id = 0;
    if (!text || !*text || (count_parse(text, id) == 0 && *id))
        return 0;
    AUTO_FREE char *clean = text_clean(text);
    return strbuf_fail(why, -ESTALE, "CLDEV_LEASE is \"%.64s\", which is no lease id; unset it",
                       clean ? clean : "");
}

/* Whether `node` is the first of a list such as "a,b" or "rack[1-2]n[03,07],c". */
static bool node_is_first(const char *node, const char *list)
{
    for (bool in_range = false; *list && (in_range || *list != ','); list++) {
        if (*list == '[' || *list == ']')
            in_range = *list == '[';
        else if (in_range && (*list == '-' || *list == ','))
            list += strcspn(list, "]") - 1;
        else if (*list != *node++)
            return false;
    }
    return !*node;
}

/*
 * A batch script inherits the list of the step that submitted it. That shows by a GPU which is not
 * the job's. The job's list is that of its first node, which is where the script runs.
 */
static bool step_is_foreign(const char *step, const char *job)
{
    const char *nodes = getenv("SLURM_JOB_NODELIST"), *node = getenv("SLURMD_NODENAME");
    AUTO_FREE char *copy = job && nodes && node && node_is_first(node, nodes) ? strdup(step) : NULL;
    for (char *rest = copy, *gpu; (gpu = strsep(&rest, ","));)
        if (!text_has_word(job, gpu))
            return true;
    return false;
}

/* The GPUs of the Slurm job or step that this process is in; NULL outside Slurm. */
static char *slurm_gpus(void)
{
    if (!getenv("SLURM_JOB_ID"))
        return NULL;
    char *step = getenv("SLURM_STEP_GPUS"), *job = getenv("SLURM_JOB_GPUS");
    char *gpus = step && !step_is_foreign(step, job) ? step : job;
    /* A step without GPUs inherits its job's list, but not their number. */
    return gpus && getenv("SLURM_GPUS_ON_NODE") ? gpus : "";
}

int want_init(struct want *want, char **requirements, size_t count, uint64_t parent,
              struct strbuf *why)
{
    uint64_t around;
    int r = lease_id_from_environment(&around, why);
    if (r < 0 && !parent)
        return r;
    cldev__want__init(&want->message);
    want->message.requirements = requirements;
    want->message.n_requirements = count;
    want->message.parent = parent ? parent : around;
    want->message.masks = want->mask_list;

    /* The masks that one lease has set say nothing about a request inside another. */
    bool foreign = around && around != want->message.parent && getenv("CLDEV_DEVICES");
    for (enum mask mask = 0; mask < MASK_COUNT; mask++) {
        Cldev__Variable *variable = &want->masks[mask];
        cldev__variable__init(variable);
        variable->name = (char *)mask_names[mask];
        variable->value = mask == MASK_SLURM ? slurm_gpus()
                          : foreign          ? NULL
                                             : getenv(variable->name);
        if (variable->value)
            want->mask_list[want->message.n_masks++] = variable;
    }
    return 0;
}
