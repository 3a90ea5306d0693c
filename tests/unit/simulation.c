/*
 * A million seeded events against the pure scheduler: requests whole and shared, inside each other,
 * cancelled, and devices drained. The checks keep their own books, from the grants alone.
 */
#include "tests/unit/unit.h"

#include <inttypes.h>

#include "daemon/core/placement.h"

enum {
    DEVICES = 6,
    USERS = 5,
    JOBS = 40,
    EVENTS = 250000, /* in each of the runs */
    MAX_SHARES = 3,
    /* In events. A job runs for at most 60, so this is many times the whole queue's work. */
    STARVATION = 15000,
};

#define GIGABYTE UINT64_C(1000000000)
#define MEMORY (16 * GIGABYTE)
#define ALLOWANCE UINT64_C(600000000)
#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("event %" PRId64 ": %s", now, #condition);                                \
    } while (0)

static const struct policy policies[] = {
    {0, MAX_SHARES, 1000}, {3, MAX_SHARES, 1000}, {0, MAX_SHARES, 15}, {3, MAX_SHARES, 15}};

struct job {
    struct request request;
    struct applicant applicant;
    bool live;
    struct job *parent;
    int inner;
    unsigned wanted, granted; /* a bit for each device */
    int count;
    uint64_t share;
    int64_t asked, ends;
};

static struct inventory inventory;
static struct scheduler scheduler;
static struct account accounts[USERS];
static struct job jobs[JOBS];
static int64_t now, undrain_at[DEVICES];
static uint64_t next_id, grants, nested_grants;

/* What the other jobs of the same pool have of each device. */
struct books {
    unsigned whole, by_user;
    int shares[DEVICES];
    uint64_t bytes[DEVICES];
};

static struct books books_read(const struct job *job)
{
    struct books books = {0};
    for (const struct job *other = jobs; other < jobs + JOBS; other++) {
        if (!other->granted || other == job || other->parent != job->parent)
            continue;
        books.whole |= other->share ? 0 : other->granted;
        books.by_user |= other->request.account == job->request.account ? other->granted : 0;
        for (int d = 0; other->share && d < DEVICES; d++)
            if (other->granted >> d & 1) {
                books.shares[d]++;
                books.bytes[d] += other->share + ALLOWANCE;
            }
    }
    return books;
}

static unsigned devices_with_room(const struct job *job, const struct books *books)
{
    uint64_t capacity = MEMORY;
    for (const struct job *around = job->parent; around && capacity == MEMORY;
         around = around->parent)
        capacity = around->share ? around->share + ALLOWANCE : MEMORY;
    unsigned room = 0;
    for (int d = 0; d < DEVICES; d++)
        if ((job->parent || !undrain_at[d]) &&
            (job->share ? books->shares[d] < MAX_SHARES &&
                              books->bytes[d] + job->share + ALLOWANCE <= capacity
                        : books->shares[d] == 0))
            room |= 1U << d;
    return room & job->wanted & ~books->whole;
}

static int headroom(const struct job *job, const struct books *books)
{
    int limit = (int)scheduler.policy.max_devices_per_user;
    return limit && !job->parent ? limit - __builtin_popcount(books->by_user) : DEVICES;
}

static void grant_check(struct job *job)
{
    unsigned granted = 0;
    for (size_t i = 0; i < job->request.hold_count; i++)
        granted |= 1U << job->request.holds[i].device->index;
    struct books books = books_read(job);
    CHECK(__builtin_popcount(granted) == job->count &&
          job->request.hold_count == (size_t)job->count);
    CHECK((granted & ~devices_with_room(job, &books)) == 0);
    CHECK(__builtin_popcount(granted & ~books.by_user) <= headroom(job, &books));
    job->granted = granted;
    job->ends = now + 1 + (int64_t)random_below(60);
    grants++;
    nested_grants += job->parent != NULL;
}

/* The devices that are held back, each of which must be for a waiter that may do that. */
static unsigned held_back_from(const struct job *job)
{
    const struct pool *pool = job->request.lane->demand->pool;
    unsigned held_back = 0;
    for (size_t i = 0; i < pool->slots.count; i++) {
        const struct slot *slot = pool->slots.at[i];
        if (!slot_is_claimed(pool, slot))
            continue;
        const struct job *claimant = (const struct job *)slot->claimant;
        CHECK(claimant->live && !claimant->granted &&
              (claimant->wanted >> slot->device->index & 1));
        CHECK(!claimant->request.holdback.lapsed_at);
        held_back |= 1U << slot->device->index;
    }
    return request_yields_to(&scheduler, &job->request) ? ~0U : held_back;
}

static void waiter_check(const struct job *job)
{
    CHECK(now - job->asked < STARVATION);
    struct books books = books_read(job);
    unsigned room = devices_with_room(job, &books);
    if (room && !job->request.applicant->held)
        room &= ~held_back_from(job);
    int own = __builtin_popcount(room & books.by_user),
        others = __builtin_popcount(room & ~books.by_user);
    CHECK(own + LESSER(others, headroom(job, &books)) < job->count);
}

static void job_start(struct job *job)
{
    struct job *other = &jobs[random_below(JOBS)];
    /* A lease takes work inside it only while it runs, or it would never end. */
    struct job *parent = other->granted && now < other->ends && random_below(2) ? other : NULL;
    *job = (struct job){
        .parent = parent, .asked = now, .count = random_below(5) ? 1 : 2 + (int)random_below(2)};
    job->wanted =
        random_below(2) ? (1U << DEVICES) - 1 : 1 + (unsigned)random_below((1 << DEVICES) - 1);
    job->share = random_below(3) ? 0 : (1 + random_below(12)) * GIGABYTE;
    AUTO_STRBUF struct strbuf text = {0};
    for (int d = 0; d < DEVICES; d++)
        if (job->wanted >> d & 1)
            strbuf_add(&text, "%sgpu%d", text.length ? "|" : "device=", d);
    strbuf_add(&text, " count=%d", job->count);
    if (job->share)
        strbuf_add(&text, " share=%" PRIu64, job->share);
    struct demand *demand = demand_make(&scheduler, parent ? &parent->request : NULL, text.data);
    if (!demand)
        return;

    applicant_init(&job->applicant, 0);
    /* The first user floods the queue. */
    job->request = (struct request){++next_id,
                                    parent ? parent->request.account
                                           : &accounts[random_below(2) * random_below(USERS)],
                                    &job->applicant, .priority = random_below(200) == 0,
                                    .parent = parent ? &parent->request : NULL};
    job->live = true;
    if (parent) {
        parent->inner++;
        job->wanted &= parent->granted;
        if (random_below(2))
            job->request.applicant = parent->request.applicant;
    }
    scheduler_submit(&scheduler, &job->request, demand);
    demand_unref(demand);
}

static void job_end(struct job *job)
{
    scheduler_remove(&scheduler, &job->request);
    job->live = false;
    job->granted = 0;
    if (job->parent)
        job->parent->inner--;
}

static void drains_change(bool more)
{
    for (int d = 0; d < DEVICES; d++) {
        bool drain = more && !undrain_at[d] && random_below(3000) == 0;
        if (!drain && undrain_at[d] != now)
            continue;
        undrain_at[d] = drain ? now + 1 + (int64_t)random_below(300) : 0;
        free(inventory.devices.at[d]->drained);
        inventory.devices.at[d]->drained = drain ? xstrdup("") : NULL;
        scheduler_touch(&scheduler);
    }
}

/* Returns whether any job is left. */
static bool event_run(bool more)
{
    now++;
    struct job *job = &jobs[random_below(JOBS)];
    if (!job->live && more)
        job_start(job);
    else if (job->live && !job->granted && job->request.id % 8 == 0)
        job_end(job); /* only some ever cancel, so that the rest can starve */
    for (job = jobs; job < jobs + JOBS; job++)
        if (job->granted && now >= job->ends && !job->inner)
            job_end(job);
    drains_change(more);
    if (now >= scheduler.next_lapse)
        scheduler_touch(&scheduler);

    for (struct request *granted; (granted = scheduler_next(&scheduler, now));)
        grant_check((struct job *)granted);
    bool any = false;
    for (job = jobs; job < jobs + JOBS; job++) {
        any |= job->live;
        if (job->live && !job->granted)
            waiter_check(job);
    }
    return any;
}

START_TEST(no_double_grant_no_starved_waiter_and_no_needless_idling)
{
    struct view_list views = {0};
    for (int d = 0; d < DEVICES; d++)
        view_add(&views, "pci=0000:0%d:00.0", d + 1);
    inventory_scan(&inventory, &views);
    scheduler_init(&scheduler, &inventory, policies[_i]);
    random_seed(10 + (uint64_t)_i);
    while (event_run(now < EVENTS) || now < EVENTS)
        ;
    ck_assert(grants > EVENTS / 20 && nested_grants > EVENTS / 1000);
    for (int user = 0; user < USERS; user++)
        ck_assert_uint_eq(accounts[user].devices, 0);
    ck_assert_ptr_null(scheduler.machine.demands);
    scheduler_clear(&scheduler);
    inventory_clear(&inventory);
}
END_TEST

Suite *simulation_suite(void)
{
    TCase *tests;
    Suite *suite = suite_make("simulation", &tests);
    tcase_add_loop_test(tests, no_double_grant_no_starved_waiter_and_no_needless_idling, 0,
                        COUNT(policies));
    return suite;
}
