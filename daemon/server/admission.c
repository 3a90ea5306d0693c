#include "daemon/server/admission.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/paths.h"
#include "common/system.h"
#include "common/text.h"
#include "common/units.h"
#include "daemon/core/explain.h"
#include "daemon/core/placement.h"
#include "daemon/core/reason.h"
#include "daemon/server/credentials.h"
#include "daemon/server/server.h"

#define TIME_LIMIT_MAX (36500 * DAY)

struct masks want_masks(const Cldev__Want *want)
{
    struct masks masks = {{NULL}};
    for (size_t i = 0; i < want->n_masks; i++)
        for (enum mask mask = 0; mask < MASK_COUNT; mask++)
            if (strcmp(want->masks[i]->name, mask_names[mask]) == 0)
                masks.values[mask] = want->masks[i]->value;
    return masks;
}

static int parent_find(struct peer *peer, uint64_t id, struct lease **parent, struct strbuf *why)
{
    int r = peer_find_lease(peer, id, parent, why);
    if (r == 0 && !request_is_held(&(*parent)->request))
        return strbuf_fail(why, -EINVAL, "lease %" PRIu64 " is not granted yet", id);
    if (r == 0 && ((*parent)->notice > CLDEV__LEASE__NOTICE__LOST ||
                   ((*parent)->released && (*parent)->acquire->reservation)))
        r = strbuf_fail(why, -ESTALE, "lease %" PRIu64 " is %s", id,
                        (*parent)->notice == CLDEV__LEASE__NOTICE__EXPIRED ? "past its time"
                                                                           : "ending");
    if (r < 0)
        return strbuf_fail(
            why, r, "%s. If it comes from CLDEV_LEASE, unset that to ask for a lease of your own",
            strbuf_text(why));

    size_t depth = 0;
    for (const struct request *request = &(*parent)->request; request; request = request->parent)
        depth++;
    if (depth > NESTING_MAX)
        return strbuf_fail(why, -EDQUOT, "the limit of %d leases inside each other is reached",
                           NESTING_MAX);
    return 0;
}

int inquirer_init(struct inquirer *inquirer, struct peer *peer, const Cldev__Want *want,
                  struct strbuf *why)
{
    static const Cldev__Want anything = CLDEV__WANT__INIT;
    want = want ? want : &anything;
    size_t size = 0;
    for (size_t i = 0; i < want->n_masks; i++)
        size += strlen(want->masks[i]->name) + strlen(want->masks[i]->value) + 64;
    if (size > MASKS_MAX)
        return strbuf_fail(why, -EDQUOT,
                           "the vendor masks in the environment are over the limit of %d bytes",
                           MASKS_MAX);

    *inquirer = (struct inquirer){.want = want, .asker = peer_asker(peer)};
    inquirer->asker.masks = want_masks(want);
    int r = want->parent ? parent_find(peer, want->parent, &inquirer->parent, why) : 0;
    if (r < 0)
        return r;
    inquirer->request = (struct request){
        .id = UINT64_MAX,
        .account = &peer->user->account,
        .applicant = &peer_process(peer)->applicant,
        .handle = peer,
        .parent = inquirer->parent ? &inquirer->parent->request : NULL,
    };
    return 0;
}

/* Everything that the outcome of matching depends on, apart from the inventory. */
static void key_make(const struct inquirer *inquirer, struct strbuf *key)
{
    const struct asker *asker = &inquirer->asker;
    const size_t counts[] = {inquirer->want->n_requirements, asker->administrator, asker->checks,
                             asker->group_count};
    strbuf_append(key, counts, sizeof(counts));
    strbuf_append(key, asker->groups, asker->group_count * sizeof(*asker->groups));
    for (size_t i = 0; i < inquirer->want->n_requirements; i++)
        strbuf_append(key, inquirer->want->requirements[i],
                      strlen(inquirer->want->requirements[i]) + 1);
    for (enum mask mask = 0; mask < MASK_COUNT; mask++)
        if (asker->masks.values[mask])
            strbuf_add(key, "%d=%s%c", mask, asker->masks.values[mask], '\0');
}

static int inquirer_refuse(struct server *server, struct inquirer *inquirer,
                           const struct requirement *requirement, struct strbuf *why)
{
    CLEANUP(explanation_clear) struct explanation explanation = {0};
    explanation_make(&explanation, &server->scheduler, &inquirer->request, requirement,
                     &inquirer->asker, clock_now());
    strbuf_clear(why);
    explanation_format(&explanation, why);
    return explanation.outcome;
}

int inquirer_match(struct server *server, struct inquirer *inquirer, struct demand **demand,
                   struct strbuf *why)
{
    CLEANUP(requirement_clear) struct requirement requirement = {0};
    int r = requirement_parse(&requirement, inquirer->want->requirements,
                              inquirer->want->n_requirements, why);
    if (r < 0)
        return r;

    CLEANUP(survey_clear) struct survey survey = {0};
    struct pool *pool = scheduler_pool(&server->scheduler, inquirer->request.parent);
    if (requirement_match(&survey, &server->inventory, pool, &requirement, &inquirer->asker, why) >=
        0) {
        *demand = TAKE(survey.demand);
        return 0;
    }
    return inquirer_refuse(server, inquirer, &requirement, why);
}

/* Returns a reference. */
static int demand_get(struct server *server, struct inquirer *inquirer, struct demand **demand,
                      struct strbuf *why)
{
    /* A lease's pool goes with the lease, so its demands cannot be kept. */
    if (inquirer->request.parent)
        return inquirer_match(server, inquirer, demand, why);

    AUTO_STRBUF struct strbuf key = {0};
    key_make(inquirer, &key);
    struct admission *admission = &server->admission;
    __auto_type entry =
        &admission->cache[hash_bytes(HASH_START, key.data, key.length) % COUNT(admission->cache)];
    if (entry->demand && entry->key.length == key.length &&
        memcmp(entry->key.data, key.data, key.length) == 0) {
        *demand = demand_ref(entry->demand);
        return 0;
    }
    int r = inquirer_match(server, inquirer, demand, why);
    if (r == 0) {
        demand_unref(entry->demand);
        strbuf_clear(&entry->key);
        entry->demand = demand_ref(*demand);
        entry->key = key;
        key = (struct strbuf){0};
    }
    return r;
}

int admission_check_time(const struct server *server, uint64_t time_limit, struct strbuf *why)
{
    int64_t most = server->config.max_time ? server->config.max_time : TIME_LIMIT_MAX;
    if (time_limit <= (uint64_t)most)
        return 0;
    return strbuf_fail(why, -EDQUOT, "the time is over this machine's max_time of %s",
                       duration_format(most).text);
}

/* Checks the terms apart from the requirement, and fills in the machine's default time. */
static int terms_settle(struct peer *peer, const struct lease *parent, Cldev__Acquire *terms,
                        struct strbuf *why)
{
    const struct config *config = &peer->server->config;
    if (strlen(terms->label) > LABEL_MAX)
        return strbuf_fail(why, -EDQUOT, "the label has %zu bytes; the limit is %d",
                           strlen(terms->label), LABEL_MAX);
    if (terms->priority > 0 && peer_check_administrator(peer, "raise a priority above 0", why) < 0)
        return -EPERM;
    /* It would outlast the lease around it, and that lease's limits with it. */
    if (terms->reservation && parent)
        return strbuf_fail(why, -EINVAL,
                           "a reservation cannot be made inside lease %" PRIu64
                           "; unset CLDEV_LEASE, or renew that lease",
                           parent->request.id);
    /* Inside a running lease, the time of that one holds. */
    if (!terms->time_limit && (!parent || parent->acquire->reservation))
        terms->time_limit =
            (uint64_t)(config->default_time ? config->default_time : config->max_time);
    if (terms->reservation && !terms->time_limit)
        return strbuf_fail(why, -EINVAL, "a reservation needs a time, such as --time 2h");
    return admission_check_time(peer->server, terms->time_limit, why);
}

/* The service waits for a personal daemon's open lifelines, and knows of nothing else in it. */
static bool is_superseded(const struct server *server, const struct lease *parent)
{
    return server->options.personal && (!parent || parent->acquire->reservation) &&
           access(path_system_socket().text, F_OK) == 0;
}

int admission_acquire(struct peer *peer, uint32_t serial, const Cldev__Acquire *acquire,
                      struct strbuf *why)
{
    struct server *server = peer->server;
    struct lease *lease =
        acquire->repeated ? lease_find_by_token(server, peer->user, acquire->token) : NULL;
    bool known = lease && lease->lifeline;
    int r = known ? 0 : budget_check(&server->users, peer->user, BUDGET_REQUESTS, why);
    if (r < 0 || (r = peer_check_unread(peer, why)) < 0)
        return r;
    if (known) {
        lease_attach(lease, peer);
        lease_answer(lease, serial);
        return 0;
    }

    struct inquirer inquirer;
    Cldev__Acquire terms = *acquire;
    struct demand *demand = NULL;
    uint64_t id;
    r = inquirer_init(&inquirer, peer, acquire->want, why);
    if (r < 0)
        return r;
    inquirer.asker.checks = acquire->for_check;
    if ((r = terms_settle(peer, inquirer.parent, &terms, why)) < 0 ||
        (r = demand_get(server, &inquirer, &demand, why)) < 0)
        return r;

    r = demand_check_limit(&server->scheduler, demand, why);
    if (r == 0 && is_superseded(server, inquirer.parent))
        r = strbuf_fail(why, -ECONNREFUSED,
                        "the machine now has the cldevd service, and this personal daemon only "
                        "finishes its leases; release them and ask again");
    if (r == 0 && terms.wait == CLDEV__ACQUIRE__WAIT__BLOCKING &&
        placement_deadlocks(&server->scheduler, &inquirer.request, demand))
        r = strbuf_fail(why, -EDEADLK,
                        "this would wait for ever, for devices that the same client holds; release "
                        "those first, or ask for all at once with count=N");
    if (r == 0 && (r = lease_id_take(server, &id)) < 0)
        r = strbuf_fail(why, -EIO, "cldevd cannot record the lease in its state folder: %s",
                        strerror(-r));
    if (r == 0) {
        lease = lease_new(server, &(struct lease_origin){
                                      id, peer->user, peer_process(peer), inquirer.parent, &terms,
                                      inquirer.asker.groups, inquirer.asker.group_count});
        usage_forget_stale(server);
        lease->serial = serial;
        lease_attach(lease, peer);
        scheduler_submit(&server->scheduler, &lease->request, demand);
    }
    demand_unref(demand);
    return r;
}

void admission_rematch(struct server *server)
{
    admission_clear(&server->admission);
    /* Ending a waiter can end the leases around it, but those come earlier in the list. */
    for (struct lease *lease = TAILQ_FIRST(&server->leases.all), *next; lease; lease = next) {
        next = TAILQ_NEXT(lease, link);
        if (request_is_held(&lease->request))
            continue;
        const struct request *request = &lease->request;
        struct inquirer inquirer = {
            .want = lease->acquire->want,
            .asker = asker_make(server, request->account->uid, lease->groups, lease->group_count),
            .request = {.account = request->account,
                        .applicant = request->applicant,
                        .parent = request->parent},
        };
        inquirer.asker.masks = want_masks(inquirer.want);
        inquirer.asker.checks = lease->acquire->for_check;
        AUTO_STRBUF struct strbuf why = {0};
        struct demand *demand = NULL;
        int r = demand_get(server, &inquirer, &demand, &why);
        if (r == 0)
            r = demand_check_limit(&server->scheduler, demand, &why);
        if (r == 0)
            scheduler_submit(&server->scheduler, &lease->request, demand);
        demand_unref(demand);
        if (r < 0)
            lease_end(lease, r, strbuf_text(&why));
    }
}

void admission_clear(struct admission *admission)
{
    for (size_t i = 0; i < COUNT(admission->cache); i++) {
        strbuf_clear(&admission->cache[i].key);
        demand_unref(TAKE(admission->cache[i].demand));
    }
}
