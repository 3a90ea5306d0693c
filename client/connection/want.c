#include "client/connection/want.h"

#include <errno.h>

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
    if (around && around != want->message.parent && getenv("CLDEV_DEVICES"))
        return 0;
    for (enum mask mask = 0; mask < MASK_COUNT; mask++) {
        Cldev__Variable *variable = &want->masks[mask];
        cldev__variable__init(variable);
        variable->name = (char *)mask_names[mask];
        variable->value = getenv(variable->name);
        if (variable->value)
            want->mask_list[want->message.n_masks++] = variable;
    }
    return 0;
}
