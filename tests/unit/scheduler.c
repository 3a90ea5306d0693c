/* The scheduler's rules, one by one. */
#include "tests/unit/unit.h"

#include "daemon/core/queue.h"

enum {
    ALICE,
    BOB,
    CAROL,
    USERS
};

static struct inventory inventory;
static struct scheduler scheduler;
static struct account accounts[USERS];
static struct applicant applicants[256];
static struct request requests[256];
static size_t request_count;
static int64_t now;

static void machine_make(int cards, uint64_t max_devices)
{
    struct view_list views = {0};
    for (int i = 0; i < cards; i++)
        view_add(&views, "pci=0000:0%d:00.0", i + 1);
    inventory_scan(&inventory, &views);
    scheduler_init(&scheduler, &inventory, (struct policy){max_devices, 8, 30 * MINUTE});
}

static void settle(void)
{
    while (scheduler_next(&scheduler, now))
        ;
}

static struct request *ask(int user, const char *text)
{
    struct request *request = &requests[request_count];
    applicant_init(&applicants[request_count], 0);
    *request = (struct request){request_count + 1, &accounts[user], &applicants[request_count]};
    request_count++;
    struct demand *demand = demand_make(&scheduler, NULL, text);
    scheduler_submit(&scheduler, request, demand);
    demand_unref(demand);
    settle();
    return request;
}

static void end(struct request *request)
{
    scheduler_remove(&scheduler, request);
    settle();
}

static void time_pass(int64_t duration)
{
    now += duration;
    if (now >= scheduler.next_lapse)
        scheduler_touch(&scheduler);
    settle();
}

static void machine_clear(void)
{
    while (request_count)
        scheduler_remove(&scheduler, &requests[--request_count]);
    scheduler_clear(&scheduler);
    inventory_clear(&inventory);
}

START_TEST(users_take_turns_and_know_their_places)
{
    machine_make(1, 0);
    struct request *running = ask(ALICE, "");
    struct request *a1 = ask(ALICE, ""), *a2 = ask(ALICE, "gpu"), *b1 = ask(BOB, ""),
                   *b2 = ask(BOB, ""), *c1 = ask(CAROL, "");
    struct request *order[] = {b1, c1, a1, b2, a2};
    for (size_t i = 0; i < COUNT(order); i++)
        ck_assert_uint_eq(request_place(order[i]), i + 1);
    for (size_t i = 0; i < COUNT(order); running = order[i++]) {
        ck_assert(!request_is_held(order[i]));
        end(running);
        ck_assert(request_is_held(order[i]));
    }
}
END_TEST

START_TEST(a_user_passed_over_64_times_goes_next)
{
    machine_make(2, 0);
    ask(ALICE, "");
    struct request *running = ask(BOB, ""), *patient = ask(ALICE, "");
    int passes = 0;
    for (; !request_is_held(patient); passes += !request_is_held(patient)) {
        struct request *next = ask(BOB, "");
        end(running);
        running = next;
    }
    ck_assert_int_eq(passes, PASSED_OVER_MAX);
}
END_TEST

START_TEST(a_hold_back_lapses_and_returns_at_twice_the_length)
{
    machine_make(3, 0);
    ask(ALICE, "");
    struct request *blocker = ask(ALICE, "");
    ask(BOB, "count=3");
    struct request *small = ask(CAROL, "");
    time_pass(30 * MINUTE - 1);
    ck_assert(!request_is_held(small));
    time_pass(1);
    ck_assert(request_is_held(small));

    /* A lease that began after the lapse was not what blocked it. */
    end(small);
    ck_assert(request_is_held(small = ask(CAROL, "")));
    end(small);
    end(blocker);
    small = ask(CAROL, "");
    time_pass(HOUR - 1);
    ck_assert(!request_is_held(small));
    time_pass(1);
    ck_assert(request_is_held(small));
}
END_TEST

START_TEST(time_without_an_idle_device_does_not_count_towards_a_lapse)
{
    machine_make(2, 0);
    struct request *first = ask(ALICE, "");
    ask(ALICE, "");
    ask(BOB, "count=2");
    struct request *small = ask(CAROL, "");
    time_pass(DAY);
    end(first);
    ck_assert(!request_is_held(small));
}
END_TEST

START_TEST(later_requests_pass_a_hold_back_on_other_devices)
{
    machine_make(3, 0);
    ask(ALICE, "device=gpu0");
    ask(BOB, "device=gpu0|gpu1 count=2");
    ck_assert_str_eq(ask(CAROL, "")->holds[0].device->id, "gpu2");
    ck_assert(!request_is_held(ask(CAROL, "")));
}
END_TEST

START_TEST(a_request_that_a_drain_blocks_holds_nothing_back)
{
    machine_make(2, 0);
    inventory.devices.at[0]->drained = xstrdup("");
    ask(BOB, "count=2");
    ck_assert(request_is_held(ask(CAROL, "")));
}
END_TEST

START_TEST(a_whole_request_drains_only_the_emptiest_shared_device)
{
    machine_make(2, 0);
    ask(ALICE, "share=10G");
    struct request *lighter = ask(ALICE, "share=6G"), *whole = ask(BOB, "");
    ck_assert_str_eq(ask(CAROL, "share=1G")->holds[0].device->id, "gpu0");
    ck_assert(!request_is_held(ask(CAROL, "share=5G")));
    end(lighter);
    ck_assert(request_is_held(whole));
}
END_TEST

START_TEST(a_users_small_jobs_do_not_starve_their_large_one_under_the_limit)
{
    machine_make(4, 2);
    struct request *small = ask(ALICE, ""), *large = ask(ALICE, "count=2");
    ck_assert(!request_is_held(ask(ALICE, "")));
    ck_assert(request_is_held(ask(BOB, "count=2")));
    end(small);
    ck_assert(request_is_held(large));
}
END_TEST

START_TEST(an_errand_puts_off_the_grant_and_keeps_the_device)
{
    machine_make(1, 0);
    inventory.devices.at[0]->errands = ERRAND_LOOK;
    struct request *first = ask(ALICE, "");
    ask(BOB, "share=1G");
    ck_assert(!request_is_held(first) && scheduler.errands == ERRAND_LOOK);
    inventory.devices.at[0]->errands = 0;
    scheduler_wake(&scheduler);
    settle();
    ck_assert(request_is_held(first) && !scheduler.errands);
}
END_TEST

Suite *scheduler_suite(void)
{
    TCase *tests;
    Suite *suite = suite_make("scheduler", &tests);
    tcase_add_checked_fixture(tests, NULL, machine_clear);
    tcase_add_test(tests, users_take_turns_and_know_their_places);
    tcase_add_test(tests, a_user_passed_over_64_times_goes_next);
    tcase_add_test(tests, a_hold_back_lapses_and_returns_at_twice_the_length);
    tcase_add_test(tests, time_without_an_idle_device_does_not_count_towards_a_lapse);
    tcase_add_test(tests, later_requests_pass_a_hold_back_on_other_devices);
    tcase_add_test(tests, a_request_that_a_drain_blocks_holds_nothing_back);
    tcase_add_test(tests, a_whole_request_drains_only_the_emptiest_shared_device);
    tcase_add_test(tests, a_users_small_jobs_do_not_starve_their_large_one_under_the_limit);
    tcase_add_test(tests, an_errand_puts_off_the_grant_and_keeps_the_device);
    return suite;
}
