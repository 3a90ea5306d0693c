/* Matching, against a model that takes the three steps in the plainest way. */
#include "tests/unit/unit.h"

enum {
    CARDS_MAX = 7
};

struct card {
    enum kind kind;
    int vendor, platform, memory;
    bool fp64;
};

/* -1 and false stand for a term that is left out. */
struct wish {
    int type, vendor, memory, count;
    bool fp64, any, mixed;
};

static const char *const type_names[] = {"gpu", "gpu", "cpu", "accelerator", "emulator"};
static const char *const vendor_names[] = {"nvidia", "amd"};

static struct wish wish_draw(struct strbuf *text)
{
    static const int types[] = {-1, -1, KIND_DISCRETE, KIND_CPU, KIND_EMULATOR};
    struct wish wish = {.type = types[random_below(COUNT(types))]};
    wish.vendor = (int)random_below(4) - 2;
    wish.memory = (int)random_below(4);
    wish.count = 1 + (random_below(3) == 0);
    wish.fp64 = random_below(3) == 0;
    wish.any = random_below(4) == 0;
    wish.mixed = random_below(3) == 0;
    strbuf_add(text, "memory>=%dG count=%d%s%s%s", wish.memory, wish.count,
               wish.fp64 ? " fp64" : "", wish.any ? " any" : "", wish.mixed ? " mixed" : "");
    if (wish.type >= 0)
        strbuf_add(text, " type=%s", type_names[wish.type]);
    if (wish.vendor >= 0)
        strbuf_add(text, " vendor=%s", vendor_names[wish.vendor]);
    return wish;
}

/* A bit for each card that the wish could ever be given. */
static unsigned model_match(const struct card *cards, int count, const struct wish *wish)
{
    bool picked[CARDS_MAX];
    enum kind best = KIND_COUNT;
    for (int i = 0; i < count; i++) {
        int type = cards[i].kind == KIND_INTEGRATED ? KIND_DISCRETE : (int)cards[i].kind;
        picked[i] = (wish->type < 0 ? type != KIND_EMULATOR : type == wish->type) &&
                    (wish->vendor < 0 || cards[i].vendor == wish->vendor);
        if (picked[i] && cards[i].kind < best)
            best = cards[i].kind;
    }
    unsigned by_platform[2] = {0, 0};
    for (int i = 0; i < count; i++)
        if (picked[i] && (wish->any || cards[i].kind == best) && cards[i].memory >= wish->memory &&
            (cards[i].fp64 || !wish->fp64))
            by_platform[wish->mixed ? 0 : cards[i].platform] |= 1U << i;
    unsigned result = 0;
    for (int p = 0; p < 2; p++)
        if (__builtin_popcount(by_platform[p]) >= wish->count)
            result |= by_platform[p];
    return result;
}

static int machine_draw(struct card *cards, struct inventory *inventory)
{
    struct view_list views = {0};
    int count = (int)random_below(CARDS_MAX + 1), on_first = (int)random_below(CARDS_MAX);
    for (int i = 0; i < count; i++) {
        struct card *card = &cards[i];
        card->kind = (enum kind)random_below(KIND_COUNT);
        card->vendor = (int)random_below(2);
        card->platform = i >= on_first;
        card->memory = 1 + (int)random_below(3);
        card->fp64 = random_below(2);
        view_add(&views,
                 "type=%s;integrated=%d;vendor=%s;driver=%d;memory=%d000000000;fp64=%d;pci=0000:0%"
                 "d:00.0;clock=%d",
                 type_names[card->kind], card->kind == KIND_INTEGRATED, vendor_names[card->vendor],
                 card->platform, card->memory, card->fp64, i + 1, i);
    }
    inventory_scan(inventory, &views);
    return count;
}

START_TEST(matching_agrees_with_the_model)
{
    random_seed(2);
    int satisfied = 0;
    for (int round = 0; round < 20000; round++) {
        struct card cards[CARDS_MAX];
        CLEANUP(inventory_clear) struct inventory inventory = {0};
        int count = machine_draw(cards, &inventory);
        CLEANUP(scheduler_clear) struct scheduler scheduler;
        scheduler_init(&scheduler, &inventory, (struct policy){0});

        AUTO_STRBUF struct strbuf text = {0};
        struct wish first = wish_draw(&text);
        strbuf_add(&text, " else ");
        struct wish second = wish_draw(&text);
        unsigned expected = model_match(cards, count, &first), got = 0;
        expected = expected ? expected : model_match(cards, count, &second);

        struct demand *demand = demand_make(&scheduler, NULL, text.data);
        for (size_t i = 0; demand && i < demand->choices.count; i++)
            got |= 1U << view_number(demand->choices.at[i].view, PROP_CLOCK);
        demand_unref(demand);
        if (got != expected)
            ck_abort_msg("round %d: \"%s\" gives %#x, not %#x", round, text.data, got, expected);
        satisfied += got != 0;
    }
    ck_assert(satisfied > 5000 && satisfied < 15000);
}
END_TEST

static const struct {
    const char *vendor;
    struct masks masks;
    int places[4]; /* -1 for hidden */
} maskings[] = {
    {"nvidia", {{[MASK_CUDA] = "2,0"}}, {1, -1, 0, -1}},
    {"nvidia", {{[MASK_CUDA] = "1,-1,2"}}, {-1, 0, -1, -1}},
    {"nvidia", {{[MASK_CUDA] = "GPU-ab, gpu-C"}}, {-1, 0, 1, -1}},
    {"nvidia", {{[MASK_CUDA] = "GPU-a"}}, {-1, -1, -1, -1}},
    {"nvidia", {{[MASK_ROCR] = "", [MASK_ZE] = "0"}}, {0, 1, 2, 3}},
    {"amd", {{[MASK_ROCR] = "3,1", [MASK_HIP] = "1", [MASK_CUDA] = "0"}}, {-1, 0, -1, -1}},
    {"amd", {{[MASK_ROCR] = "2,3", [MASK_ORDINAL] = "1,1"}}, {-1, -1, -1, 0}},
    {"intel", {{[MASK_ZE] = "1.0,1.1,3"}}, {-1, 0, -1, 1}},
    {"intel", {{[MASK_ZE] = ""}}, {0, 1, 2, 3}},
};

START_TEST(masks_select_and_stack_as_the_runtimes_do)
{
    struct mask_card cards[] = {{"aa"}, {"ab"}, {"cc"}, {""}};
    masks_apply(&maskings[_i].masks, maskings[_i].vendor, cards, COUNT(cards));
    for (size_t i = 0; i < COUNT(cards); i++)
        ck_assert_int_eq(cards[i].hidden_by == MASK_COUNT ? (int)cards[i].place : -1,
                         maskings[_i].places[i]);
}
END_TEST

Suite *match_suite(void)
{
    TCase *tests;
    Suite *suite = suite_make("match", &tests);
    tcase_add_test(tests, matching_agrees_with_the_model);
    tcase_add_loop_test(tests, masks_select_and_stack_as_the_runtimes_do, 0, COUNT(maskings));
    return suite;
}
