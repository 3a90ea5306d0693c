#include "tests/unit/unit.h"

#include <string.h>

#include "common/identity.h"

static uint64_t state;

void random_seed(uint64_t seed)
{
    state = seed;
}

uint64_t random_below(uint64_t bound)
{
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (state >> 33) % bound;
}

Suite *suite_make(const char *name, TCase **tests)
{
    Suite *suite = suite_create(name);
    *tests = tcase_create(name);
    tcase_set_timeout(*tests, 300);
    suite_add_tcase(suite, *tests);
    return suite;
}

struct view *view_add(struct view_list *views, const char *format, ...)
{
    AUTO_STRBUF struct strbuf text = {0};
    strbuf_add(&text,
               "type=gpu;vendor=nvidia;name=Card;driver=a;platform=A;memory=16000000000;units=10;");
    va_list arguments;
    va_start(arguments, format);
    strbuf_vadd(&text, format, arguments);
    va_end(arguments);

    struct view *view = view_new(NULL);
    for (char *rest = text.data, *value; (value = strsep(&rest, ";")) && *value;) {
        enum property property = property_find(strsep(&value, "="));
        ck_assert(property != PROP_COUNT && value);
        if (property_is_text(property))
            view_set_text(view, property, value);
        else
            view_set_number(view, property, strtoull(value, NULL, 10));
    }
    view_list_push(views, view);
    return view;
}

void inventory_scan(struct inventory *inventory, struct view_list *views)
{
    for (size_t start = 0, end = 0; start < views->count; start = end) {
        while (end < views->count && view_compare_platform(views->at[start], views->at[end]) == 0)
            end++;
        identity_settle(views->at + start, end - start);
    }
    inventory_update(inventory, views);
    view_list_clear(views);
}

struct demand *demand_make(struct scheduler *scheduler, struct request *parent, const char *text)
{
    CLEANUP(requirement_clear) struct requirement requirement = {0};
    CLEANUP(survey_clear) struct survey survey = {0};
    AUTO_STRBUF struct strbuf why = {0};
    if (requirement_parse(&requirement, (char **)&text, 1, &why) < 0)
        ck_abort_msg("%s", strbuf_text(&why));
    requirement_match(&survey, scheduler->inventory, scheduler_pool(scheduler, parent),
                      &requirement, &(struct asker){0}, &why);
    return TAKE(survey.demand);
}

int main(void)
{
    SRunner *runner = srunner_create(text_suite());
    srunner_add_suite(runner, requirement_suite());
    srunner_add_suite(runner, match_suite());
    srunner_add_suite(runner, inventory_suite());
    srunner_add_suite(runner, scheduler_suite());
    srunner_add_suite(runner, simulation_suite());
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
