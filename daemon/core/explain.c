#include "daemon/core/explain.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/units.h"
#include "daemon/core/placement.h"
#include "daemon/core/queue.h"
#include "daemon/core/reason.h"

/* How many devices an error lists; `explain` lists them all. */
enum {
    LISTED_MAX = 32
};

struct inquiry {
    struct explanation *explanation;
    struct scheduler *scheduler;
    struct pool *pool;
    struct request *request;
    const struct asker *asker;
    int64_t now;
};

static void miss_describe(const struct finding *finding, struct strbuf *out)
{
    const struct test *test = &finding->term->tests.at[0];
    const struct property_row *row = &property_table[test->property];
    strbuf_add(out, "misses %s", finding->term->source);
    if (test->property == PROP_DISPLAY) {
        strbuf_add(out, ": it drives %s display",
                   view_number(finding->view, PROP_DISPLAY) ? "a" : "no");
    } else if (test->property == PROP_TAG) {
        strbuf_add(out, ": its tags are: %s",
                   view_has(finding->view, PROP_TAG) ? view_text(finding->view, PROP_TAG) : "none");
    } else if (row->type != TYPE_FLAG && row->type != TYPE_WORDS && test->property != PROP_DEVICE) {
        strbuf_add(out, ": its %s is ", row->name);
        view_format(finding->view, test->property, out);
    }
    if (finding->misses > 1)
        strbuf_add(out, ", and %u more", finding->misses - 1);
}

static void finding_describe(const struct survey *survey, const struct clause *clause,
                             const struct slot *slot, const struct finding *finding,
                             struct strbuf *out)
{
    switch (finding->standing) {
    case STANDING_OTHER:
    case STANDING_UNABLE:
        miss_describe(finding, out);
        break;
    case STANDING_UNNAMED:
        strbuf_add(out, "an emulator, which must be named (type=emulator)");
        break;
    case STANDING_SLOWER:
        strbuf_add(out, "a slower kind than the %s", kind_name(survey->kind));
        if (finding->term) {
            strbuf_add(out, ", and it ");
            miss_describe(finding, out);
        }
        break;
    case STANDING_TOO_SMALL: {
        uint64_t capacity = slot_capacity(slot, finding->view);
        uint64_t room = capacity - LESSER(capacity, slot_allowance(slot));
        strbuf_add(out, "misses share=%s: beside a context it has room for %s (%" PRIu64 " bytes)",
                   size_format(clause->share).text, size_format(room).text, room);
        break;
    }
    case STANDING_MASKED:
        if (finding->mask == MASK_SLURM)
            strbuf_add(out, "outside your Slurm job");
        else
            strbuf_add(out, "hidden by %s", mask_names[finding->mask]);
        break;
    case STANDING_FORBIDDEN:
        strbuf_add(out, "kept by the configuration for groups that you are not in");
        break;
    case STANDING_MATCH:
        strbuf_add(out, "matches");
        break;
    default:
        strbuf_add(out, "excluded by the configuration");
    }
}

static int by_device(const void *a, const void *b)
{
    return device_compare(((const struct verdict *)a)->device, ((const struct verdict *)b)->device);
}

/* Adds one clause's findings to the verdicts, which are by slot until they are sorted. */
static void verdicts_extend(const struct inquiry *inquiry, const struct survey *survey,
                            const struct clause *clause)
{
    struct explanation *explanation = inquiry->explanation;
    const struct demand *demand = survey->demand;
    AUTO_FREE const struct choice **choices = xcalloc(inquiry->pool->slots.count, sizeof(*choices));
    for (size_t i = demand ? demand->choices.count : 0; i-- > 0;)
        choices[demand->choices.at[i].slot] = &demand->choices.at[i];

    for (size_t i = 0; i < inquiry->pool->slots.count; i++) {
        const struct slot *slot = inquiry->pool->slots.at[i];
        if (i == explanation->verdicts.count)
            VECTOR_PUSH(explanation->verdicts, ((struct verdict){slot->device, false, NULL}));
        struct verdict *verdict = &explanation->verdicts.at[i];
        struct strbuf text = {0};
        if (verdict->text)
            strbuf_add(&text, "%s; else ", verdict->text);
        if (choices[i])
            choice_describe(demand, choices[i], inquiry->request, inquiry->now, &text);
        else
            finding_describe(survey, clause, slot, &survey->findings[i], &text);
        free(verdict->text);
        verdict->text = must(text.data);
        verdict->matches = choices[i];
    }
}

static void verdicts_finish(struct explanation *explanation)
{
    size_t kept = 0;
    for (size_t i = 0; i < explanation->verdicts.count; i++) {
        if (explanation->verdicts.at[i].device->retired)
            free(explanation->verdicts.at[i].text);
        else
            explanation->verdicts.at[kept++] = explanation->verdicts.at[i];
    }
    explanation->verdicts.count = kept;
    VECTOR_SORT(explanation->verdicts, by_device);
}

#define HINT(inquiry, ...) VECTOR_PUSH((inquiry)->explanation->hints, xformat(__VA_ARGS__))

static bool would_match(const struct inquiry *inquiry, const struct clause *clause,
                        const struct asker *asker)
{
    CLEANUP(survey_clear) struct survey survey;
    survey_take(&survey, inquiry->scheduler->inventory, inquiry->pool, clause, asker);
    return survey.demand;
}

/* Whether `a` misses by less than `b`. */
static bool is_nearer(const struct finding *a, const struct finding *b)
{
    if (a->misses != b->misses || a->term != b->term)
        return a->misses < b->misses;
    const struct test *test = &a->term->tests.at[0];
    return (test->relation == AT_LEAST || test->relation == ABOVE) &&
           view_compare(a->view, b->view, test->property) > 0;
}

static void hint_nearest(const struct inquiry *inquiry, const struct survey *survey)
{
    const struct finding *nearest = NULL;
    for (size_t i = 0; i < inquiry->pool->slots.count; i++)
        if (survey->findings[i].standing == STANDING_UNABLE &&
            (!nearest || is_nearer(&survey->findings[i], nearest)))
            nearest = &survey->findings[i];
    if (!nearest)
        return;

    const char *id = view_text(nearest->view, PROP_DEVICE);
    const struct test *test = &nearest->term->tests.at[0];
    const struct property_row *row = &property_table[test->property];
    uint64_t own = view_number(nearest->view, test->property);
    if (nearest->misses > 1 || !own || (test->relation != AT_LEAST && test->relation != ABOVE))
        HINT(inquiry, "the nearest miss is %s, which %s without %s", id,
             nearest->misses > 1 ? "comes closer" : "matches", nearest->term->source);
    else if (row->type == TYPE_NUMBER)
        HINT(inquiry, "the nearest miss is %s, which matches %s>=%" PRIu64, id, row->name, own);
    else
        HINT(inquiry, "the nearest miss is %s, which matches %s>=%s", id, row->name,
             (row->type == TYPE_SIZE ? size_format : decimal_format)(own).text);
}

static void hint_changes(const struct inquiry *inquiry, const struct survey *survey,
                         const struct clause *clause)
{
    if (survey->matches)
        HINT(inquiry, "only %zu %s, and count=%" PRIu64 " needs that many%s", survey->matches,
             survey->matches == 1 ? "device matches" : "devices match", clause->count,
             survey->together < survey->matches ? " on one platform" : "");
    hint_nearest(inquiry, survey);

    static const char *const additions[] = {
        NULL, "`any` to accept slower kinds of device", "`mixed` to span platforms",
        "`any mixed` to accept slower kinds of device, on several platforms"};
    for (size_t i = 1; i < COUNT(additions); i++) {
        struct clause wider = *clause;
        wider.any |= i & 1;
        wider.mixed |= i >> 1;
        if (would_match(inquiry, &wider, inquiry->asker)) {
            HINT(inquiry, "add %s", additions[i]);
            break;
        }
    }

    struct asker administrator = *inquiry->asker;
    administrator.administrator = true;
    if (!inquiry->asker->administrator && would_match(inquiry, clause, &administrator))
        inquiry->explanation->outcome = -EPERM;
}

static void hint_machine(const struct inquiry *inquiry)
{
    const struct inventory *inventory = inquiry->scheduler->inventory;
    if (inventory->driver_failure)
        HINT(inquiry, "%s", inventory->driver_failure);
    for (size_t i = 0; i < inventory->unlisted.count && i < LISTED_MAX; i++)
        HINT(inquiry, "no OpenCL driver lists the %s GPU at %s",
             view_text(inventory->unlisted.at[i], PROP_VENDOR),
             view_text(inventory->unlisted.at[i], PROP_PCI));
    if (inventory->withheld.count)
        HINT(inquiry, "%zu listed views are not offered", inventory->withheld.count);
    if (inventory->driver_failure || inventory->unlisted.count || inventory->withheld.count ||
        inventory->listed.count == 0)
        HINT(inquiry, "`cldevctl doctor` names the cause and the fix");
}

static void refusal_explain(const struct inquiry *inquiry, const struct requirement *requirement,
                            const struct strbuf *doubt)
{
    struct explanation *explanation = inquiry->explanation;
    const struct inventory *inventory = inquiry->scheduler->inventory;
    explanation->outcome = -ENODEV;
    AUTO_STRBUF struct strbuf asked = {0};
    for (size_t i = 0; i < requirement->clauses.count; i++) {
        const struct clause *clause = &requirement->clauses.at[i];
        CLEANUP(survey_clear) struct survey survey;
        survey_take(&survey, inventory, inquiry->pool, clause, inquiry->asker);
        verdicts_extend(inquiry, &survey, clause);
        if (!doubt->length)
            hint_changes(inquiry, &survey, clause);
        strbuf_add(&asked, "%s", i ? " else " : "");
        clause_format(clause, &asked);
    }

    struct strbuf *summary = &explanation->summary;
    if (doubt->length) {
        strbuf_add(summary, "%s", doubt->data);
        HINT(inquiry, "to accept that, say so: add `any`, or ask for `cpu` or `integrated`");
    } else if (inventory->listed.count == 0) {
        strbuf_add(summary, "this machine has no OpenCL device");
    } else {
        if (inquiry->pool->owner)
            strbuf_add(summary, "lease %" PRIu64 " (CLDEV_LEASE)", inquiry->pool->owner->id);
        else
            strbuf_add(summary, "this machine");
        strbuf_add(summary, " can never satisfy \"%s\"%s", strbuf_text(&asked),
                   explanation->outcome == -EPERM ? " for you" : "");
    }
    if (!inquiry->pool->owner)
        hint_machine(inquiry);
}

static void prospect_explain(const struct inquiry *inquiry, struct demand *demand)
{
    struct explanation *explanation = inquiry->explanation;
    struct scheduler *scheduler = inquiry->scheduler;
    struct strbuf *summary = &explanation->summary;
    explanation->outcome = demand_check_limit(scheduler, demand, summary);
    if (explanation->outcome < 0)
        return;

    /* Hold-backs bind the request only if it would come after their owners. */
    struct pool *pool = inquiry->pool;
    VECTOR(struct slot *) lifted = {0};
    for (size_t i = 0; i < pool->slots.count; i++)
        if (slot_is_claimed(pool, pool->slots.at[i]) &&
            request_compare(inquiry->request, pool->slots.at[i]->claimant) < 0) {
            pool->slots.at[i]->claim_round = 0;
            VECTOR_PUSH(lifted, pool->slots.at[i]);
        }
    bool found = placement_find(scheduler, inquiry->request, demand);
    for (size_t i = 0; i < lifted.count; i++)
        lifted.at[i]->claim_round = pool->round;
    free(lifted.at);

    if (!found) {
        explanation->outcome = -EBUSY;
        queue_add(inquiry->request, demand);
        strbuf_add(summary, "it would wait, in place %zu", request_place(inquiry->request));
        queue_remove(inquiry->request);
        if (request_is_capped(scheduler, inquiry->request, demand) ||
            request_yields_to(scheduler, inquiry->request))
            HINT(inquiry, "your other leases take the room that max_devices_per_user allows");
        return;
    }
    strbuf_add(summary, "it would be granted now:");
    for (size_t i = 0; i < scheduler->picked.count; i++) {
        const struct choice *choice = scheduler->picked.at[i];
        VECTOR_PUSH(explanation->devices, pool->slots.at[choice->slot]->device);
        if (i < LISTED_MAX)
            strbuf_add(summary, " %s", view_text(choice->view, PROP_DEVICE));
    }
    if (scheduler->picked.count > LISTED_MAX)
        strbuf_add(summary, " and %zu more", scheduler->picked.count - LISTED_MAX);
    else if (scheduler->picked.count == 1)
        strbuf_add(summary, ", through %s",
                   view_text(scheduler->picked.at[0]->view, PROP_PLATFORM));
}

void explanation_make(struct explanation *explanation, struct scheduler *scheduler,
                      struct request *request, const struct requirement *requirement,
                      const struct asker *asker, int64_t now)
{
    struct inquiry inquiry = {explanation, scheduler, scheduler_pool(scheduler, request->parent),
                              request,     asker,     now};
    CLEANUP(survey_clear) struct survey survey = {0};
    AUTO_STRBUF struct strbuf doubt = {0};
    int chosen =
        requirement_match(&survey, scheduler->inventory, inquiry.pool, requirement, asker, &doubt);
    if (chosen < 0) {
        refusal_explain(&inquiry, requirement, &doubt);
    } else {
        verdicts_extend(&inquiry, &survey, &requirement->clauses.at[chosen]);
        prospect_explain(&inquiry, survey.demand);
    }
    if (chosen > 0) {
        AUTO_STRBUF struct strbuf text = {0};
        clause_format(&requirement->clauses.at[chosen], &text);
        HINT(&inquiry, "\"%s\" applies, since what stands before its `else` can never be satisfied",
             strbuf_text(&text));
    }
    struct strbuf narrowing = {0};
    masks_describe(scheduler->inventory, &asker->masks, &narrowing);
    if (narrowing.data)
        VECTOR_PUSH(explanation->hints, narrowing.data);
    verdicts_finish(explanation);
}

void explanation_format(const struct explanation *explanation, struct strbuf *out)
{
    strbuf_add(out, "%s", strbuf_text(&explanation->summary));
    for (size_t i = 0; i < explanation->verdicts.count && i < LISTED_MAX; i++) {
        const struct verdict *verdict = &explanation->verdicts.at[i];
        strbuf_add(out, "\n  %s (%s): %s", verdict->device->id,
                   view_title(verdict->device->views.at[0]), verdict->text);
    }
    if (explanation->verdicts.count > LISTED_MAX)
        strbuf_add(out, "\n  and %zu more, which `cldevctl explain` lists",
                   explanation->verdicts.count - LISTED_MAX);
    for (size_t i = 0; i < explanation->hints.count; i++)
        strbuf_add(out, "\nhint: %s", explanation->hints.at[i]);
}

void explanation_clear(struct explanation *explanation)
{
    for (size_t i = 0; i < explanation->verdicts.count; i++)
        free(explanation->verdicts.at[i].text);
    for (size_t i = 0; i < explanation->hints.count; i++)
        free(explanation->hints.at[i]);
    strbuf_clear(&explanation->summary);
    free(explanation->devices.at);
    free(explanation->verdicts.at);
    free(explanation->hints.at);
    *explanation = (struct explanation){0};
}
