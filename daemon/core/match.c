#include "daemon/core/match.h"

#include <errno.h>
#include <string.h>

#include "common/identity.h"
#include "daemon/core/confine.h"
#include "daemon/core/merge.h"

struct candidate {
    struct choice choice;
    const struct device *device;
    unsigned tier; /* of speed; 0 is the fastest */
};

struct matcher {
    const struct clause *clause;
    const struct asker *asker;
    const struct pool *pool;
    VECTOR(struct candidate) candidates;
};

static struct view_list slot_views(struct slot *slot)
{
    return slot->view ? (struct view_list){&slot->view, 1, 0} : slot->device->views;
}

static bool is_figure(enum property property)
{
    return property == PROP_GFLOPS || property == PROP_GFLOPS64 || property == PROP_BANDWIDTH;
}

/* Whether the term asks for a figure whose measurement is still to come. */
static bool term_is_open(const struct term *term, const struct view *view)
{
    for (size_t i = 0; i < term->tests.count; i++)
        if (is_figure(term->tests.at[i].property) && !view_has(view, PROP_MEASURED))
            return true;
    return false;
}

static struct finding view_judge(const struct clause *clause, const struct slot *slot,
                                 struct view *view, bool *open)
{
    const struct view_list *siblings = &slot->device->views;
    struct finding finding = {STANDING_MATCH, view, NULL, 0, MASK_COUNT};
    for (size_t i = 0; i < clause->terms.count; i++) {
        const struct term *term = clause->terms.at[i];
        if (term_is_open(term, view)) {
            *open = true;
        } else if (!term_holds(term, view, siblings)) {
            if (term->role == ROLE_WHICH)
                return (struct finding){STANDING_OTHER, view, term, 0, MASK_COUNT};
            if (finding.misses++ == 0)
                finding.term = term;
            finding.standing = STANDING_UNABLE;
        }
    }
    /* Inside a lease, whoever took the lease has named the emulator. */
    if (slot->device->kind == KIND_EMULATOR && !slot->view && !clause_names(clause, view, siblings))
        finding.standing = STANDING_UNNAMED;
    else if (finding.standing == STANDING_MATCH && clause->share &&
             clause->share + slot_allowance(slot) > slot_capacity(slot, view))
        finding.standing = STANDING_TOO_SMALL;
    return finding;
}

static bool asker_may_use(const struct asker *asker, const struct device *device)
{
    for (size_t i = 0; i < device->groups.count; i++)
        for (size_t j = 0; j < asker->group_count; j++)
            if (device->groups.at[i] == asker->groups[j])
                return true;
    return !device->groups.count || asker->administrator;
}

static struct finding slot_judge(struct matcher *matcher, uint32_t index)
{
    struct slot *slot = matcher->pool->slots.at[index];
    const struct device *device = slot->device;
    struct view_list views = slot_views(slot);
    struct finding best = {STANDING_GONE, views.at[0], NULL, 0, MASK_COUNT};
    if (!slot->view && (device->retired || device->excluded)) {
        best.standing = device->retired ? STANDING_GONE : STANDING_EXCLUDED;
        return best;
    }
    for (size_t i = 0; i < views.count; i++) {
        bool open = false;
        struct finding finding = view_judge(matcher->clause, slot, views.at[i], &open);
        if (finding.standing > best.standing ||
            (finding.standing == best.standing && finding.misses < best.misses))
            best = finding;
        bool healthy = matcher->asker->checks || !view_has(views.at[i], PROP_FAULT);
        struct choice choice = {views.at[i], index, !open && healthy, 0};
        if (finding.standing == STANDING_MATCH)
            VECTOR_PUSH(matcher->candidates, ((struct candidate){choice, device, 0}));
    }
    return best;
}

static uint64_t candidate_speed(const struct candidate *candidate)
{
    return view_number(candidate->choice.view, PROP_GFLOPS);
}

/* Kind and display, which outweigh speed. */
static int candidate_class(const struct candidate *candidate)
{
    return (int)candidate->device->kind * 2 + !!view_number(candidate->choice.view, PROP_DISPLAY);
}

static int by_speed(const void *a, const void *b)
{
    int order = ORDER(candidate_class(a), candidate_class(b));
    return order ? order : ORDER(candidate_speed(b), candidate_speed(a));
}

static int by_preference(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int order = ORDER(a->tier, b->tier);
    if (order == 0)
        order = device_compare(a->device, b->device);
    return order ? order : view_compare_merit(a->choice.view, b->choice.view);
}

static int by_platform(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int order = view_compare_platform(a->choice.view, b->choice.view);
    return order ? order : by_preference(a, b);
}

/* Keeps each device's best view, which is its first usable one. They are in the order of merit. */
static void candidates_thin(struct matcher *matcher)
{
    struct candidate *at = matcher->candidates.at;
    size_t kept = 0;
    for (size_t i = 0; i < matcher->candidates.count; i++) {
        if (kept == 0 || at[kept - 1].device != at[i].device)
            at[kept++] = at[i];
        else if (!at[kept - 1].choice.usable && at[i].choice.usable)
            at[kept - 1] = at[i];
    }
    matcher->candidates.count = kept;
}

/* A device within 10% of the fastest of its tier ties with it. */
static void candidates_rank(struct matcher *matcher)
{
    VECTOR_SORT(matcher->candidates, by_speed);
    struct candidate *at = matcher->candidates.at;
    for (size_t i = 0, leader = 0; i < matcher->candidates.count; i++) {
        if (candidate_class(&at[i]) != candidate_class(&at[leader]) ||
            candidate_speed(&at[i]) * 10 < candidate_speed(&at[leader]) * 9)
            leader = i;
        at[i].tier = (unsigned)leader;
    }
}

struct group {
    const struct candidate *at;
    size_t count;
};

static int group_compare(const void *left, const void *right)
{
    const struct candidate *a = ((const struct group *)left)->at;
    const struct candidate *b = ((const struct group *)right)->at;
    /* Speeds from two drivers say little about which of them is the better one for a card. */
    int order = ORDER(a->device->kind, b->device->kind);
    if (order == 0)
        order = ORDER(view_is_native(b->choice.view), view_is_native(a->choice.view));
    return order ? order : by_preference(a, b);
}

static void demand_build(struct survey *survey, struct matcher *matcher, struct pool *pool)
{
    uint64_t count = matcher->clause->count ? matcher->clause->count : 1;
    bool one_group = count == 1 || matcher->clause->mixed;
    if (one_group)
        candidates_thin(matcher);
    candidates_rank(matcher);
    VECTOR_SORT(matcher->candidates, one_group ? by_preference : by_platform);

    VECTOR(struct group) groups = {0};
    for (size_t i = 0; i < matcher->candidates.count; i++) {
        const struct candidate *at = &matcher->candidates.at[i];
        if (i == 0 || (!one_group && view_compare_platform(at[-1].choice.view, at->choice.view)))
            VECTOR_PUSH(groups, ((struct group){at, 0}));
        groups.at[groups.count - 1].count++;
    }
    VECTOR_SORT(groups, group_compare);

    struct demand draft = {.pool = pool, .count = count, .share = matcher->clause->share};
    for (size_t g = 0; g < groups.count; g++) {
        survey->together = GREATER(survey->together, groups.at[g].count);
        if (count != COUNT_ALL && groups.at[g].count < count)
            continue;
        for (size_t i = 0; i < groups.at[g].count; i++) {
            struct choice choice = groups.at[g].at[i].choice;
            choice.ends_group = i + 1 == groups.at[g].count;
            VECTOR_PUSH(draft.choices, choice);
        }
    }
    free(groups.at);
    if (draft.choices.count)
        survey->demand = demand_intern(memcpy(xcalloc(1, sizeof(draft)), &draft, sizeof(draft)));
}

void survey_take(struct survey *survey, const struct inventory *inventory, struct pool *pool,
                 const struct clause *clause, const struct asker *asker)
{
    struct matcher matcher = {clause, asker, pool, {0}};
    *survey =
        (struct survey){xcalloc(pool->slots.count, sizeof(struct finding)), KIND_COUNT, 0, 0, NULL};
    for (uint32_t i = 0; i < pool->slots.count; i++) {
        survey->findings[i] = slot_judge(&matcher, i);
        if (survey->findings[i].standing > STANDING_SLOWER)
            survey->kind = LESSER(survey->kind, pool->slots.at[i]->device->kind);
    }

    bool spans = clause_spans_kinds(clause);
    AUTO_FREE struct visibility *visibility = masks_visibility(inventory, &asker->masks);
    for (size_t i = 0; i < pool->slots.count; i++) {
        struct finding *finding = &survey->findings[i];
        const struct device *device = pool->slots.at[i]->device;
        if (visibility)
            finding->mask = visibility[device->index].hidden_by;
        if (finding->standing > STANDING_SLOWER && device->kind > survey->kind && !spans)
            finding->standing = STANDING_SLOWER;
        else if (finding->standing == STANDING_MATCH && finding->mask != MASK_COUNT)
            finding->standing = STANDING_MASKED;
        else if (finding->standing == STANDING_MATCH && !pool->owner &&
                 !asker_may_use(asker, device))
            finding->standing = STANDING_FORBIDDEN;
        survey->matches += finding->standing == STANDING_MATCH;
    }

    size_t kept = 0;
    for (size_t i = 0; i < matcher.candidates.count; i++)
        if (survey->findings[matcher.candidates.at[i].choice.slot].standing == STANDING_MATCH)
            matcher.candidates.at[kept++] = matcher.candidates.at[i];
    matcher.candidates.count = kept;
    demand_build(survey, &matcher, pool);
    free(matcher.candidates.at);
}

void survey_clear(struct survey *survey)
{
    free(survey->findings);
    demand_unref(survey->demand);
    *survey = (struct survey){0};
}

/* Whether the *which* terms could pick a GPU of which only what `phantom` has is known. */
static bool clause_could_pick(const struct clause *clause, const struct view *phantom)
{
    for (size_t i = 0; i < clause->terms.count; i++) {
        const struct term *term = clause->terms.at[i];
        enum property property = term->tests.at[0].property;
        bool known = view_has(phantom, property) || property_table[property].naming;
        if (term->role == ROLE_WHICH && known && !term_holds(term, phantom, NULL))
            return false;
    }
    return true;
}

static bool has_discrete_gpu(const struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->listed.count; i++)
        if (inventory->listed.at[i]->kind == KIND_DISCRETE)
            return true;
    return false;
}

/* Whether clause `chosen` gets a device of `kind` only because a better GPU may be missing. */
static bool is_in_doubt(const struct inventory *inventory, const struct requirement *requirement,
                        size_t chosen, enum kind kind)
{
    if (kind == KIND_DISCRETE || (!inventory->driver_failure && !inventory->unlisted.count))
        return false;
    const struct clause *clause = &requirement->clauses.at[chosen];
    bool no_discrete = !has_discrete_gpu(inventory);
    if (no_discrete && !clause->any && !clause_has_role(clause, ROLE_WHICH))
        return true;
    if (!inventory->driver_failure)
        return false;

    /* With a driver down, an earlier clause is not known to be "never". */
    struct view *any_gpu = must(view_new(NULL));
    view_set_text(any_gpu, PROP_TYPE, "gpu");
    bool doubt = false;
    for (size_t c = 0; c <= chosen; c++) {
        clause = &requirement->clauses.at[c];
        if (c == chosen && clause_spans_kinds(clause))
            break;
        doubt |= c < chosen && no_discrete && clause_could_pick(clause, any_gpu);
        for (size_t i = 0; i < inventory->unlisted.count; i++)
            doubt |= view_kind(inventory->unlisted.at[i]) < kind &&
                     clause_could_pick(clause, inventory->unlisted.at[i]);
    }
    view_unref(any_gpu);
    return doubt;
}

int requirement_match(struct survey *survey, const struct inventory *inventory, struct pool *pool,
                      const struct requirement *requirement, const struct asker *asker,
                      struct strbuf *doubt)
{
    for (size_t i = 0; i < requirement->clauses.count; i++) {
        survey_take(survey, inventory, pool, &requirement->clauses.at[i], asker);
        if (survey->demand &&
            (pool->owner || !is_in_doubt(inventory, requirement, i, survey->kind)))
            return (int)i;
        if (survey->demand)
            strbuf_add(doubt, "a GPU may be missing, and the request would get only the %s",
                       kind_name(survey->kind));
        bool refused = survey->demand;
        survey_clear(survey);
        if (refused)
            break;
    }
    return -ENODEV;
}
