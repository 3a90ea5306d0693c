/* Merging and rescans, against the truth about which physical card each view is. */
#include "tests/unit/unit.h"

enum {
    CARDS = 3
};

static const char *const drivers[] = {"rocm", "rusticl", "clover"};

/* The card's number is hidden in the clock, which identifies nothing. */
static unsigned card_of(const struct view *view)
{
    return (unsigned)view_number(view, PROP_CLOCK);
}

/* Each driver lists its own fixed part of the cards, or fails. With `domains` all share a bus. */
static void scan_draw(struct inventory *inventory, const unsigned *reach, bool domains)
{
    struct view_list views = {0};
    for (size_t d = 0; d < COUNT(drivers); d++) {
        bool works = random_below(3);
        for (unsigned card = 0; works && card < CARDS; card++) {
            if (!(reach[d] >> card & 1))
                continue;
            struct view *view = view_add(&views, "vendor=amd;driver=%s;platform=%s;clock=%u",
                                         drivers[d], drivers[d], card);
            AUTO_FREE char *address =
                xformat("000%u:0%u:00.0", domains ? card : 0, domains ? 1 : card + 1);
            view_set_text(view, PROP_PCI, d == 0 ? address + 5 : d == 1 ? address : "");
        }
    }
    inventory_scan(inventory, &views);
}

static unsigned cards_of(const struct device *device)
{
    unsigned cards = 0;
    for (size_t i = 0; i < device->views.count; i++)
        cards |= 1U << card_of(device->views.at[i]);
    return cards;
}

START_TEST(no_scan_offers_a_card_twice_or_beside_its_lease)
{
    random_seed(3);
    size_t offers = 0;
    for (int machine = 0; machine < 3000; machine++) {
        CLEANUP(inventory_clear) struct inventory inventory = {0};
        const unsigned reach[] = {(unsigned)random_below(8), (unsigned)random_below(8),
                                  (unsigned)random_below(8)};
        bool domains = random_below(4) == 0;
        unsigned leased[64] = {0}; /* by device: the card that its holder uses */
        for (int scan = 0; scan < 10; scan++) {
            scan_draw(&inventory, reach, domains);
            unsigned taken = 0;
            for (size_t i = 0; i < inventory.devices.count; i++) {
                struct device *device = inventory.devices.at[i];
                unsigned cards = device->leases ? leased[i] : device->lost ? 0 : cards_of(device);
                if (cards & taken)
                    ck_abort_msg("machine %d, scan %d: a card of %s is there twice", machine, scan,
                                 device->id);
                taken |= cards;
                offers += cards != 0;
                if (random_below(3) == 0) {
                    device->leases = !device->leases && !device->lost;
                    const struct view *view = device->views.at[random_below(device->views.count)];
                    device->blind_leases = device->leases && !view_has(view, PROP_PCI);
                    leased[i] = 1U << card_of(view);
                }
            }
        }
    }
    ck_assert_uint_gt(offers, 30000);
}
END_TEST

START_TEST(ids_follow_the_bus_and_then_stay)
{
    CLEANUP(inventory_clear) struct inventory inventory = {0};
    struct view_list views = {0};
    view_add(&views, "type=cpu");
    for (int bus = 12; bus > 1; bus--)
        view_add(&views, "pci=0000:%02x:00.0", bus);
    inventory_scan(&inventory, &views);
    ck_assert(view_is(inventory_find(&inventory, "GPU10")->views.at[0], PROP_PCI, "0000:0c:00.0"));
    ck_assert_str_eq(inventory.listed.at[11]->id, "cpu0");

    view_add(&views, "type=cpu;name=The same CPU after an upgrade");
    view_add(&views, "pci=0000:01:00.0");
    view_add(&views, "pci=03:00.0");
    inventory_scan(&inventory, &views);
    ck_assert(inventory_find(&inventory, "gpu0")->lost &&
              !inventory_find(&inventory, "gpu1")->lost);
    ck_assert(view_is(inventory_find(&inventory, "gpu11")->views.at[0], PROP_PCI, "0000:01:00.0"));
    ck_assert(!inventory_find(&inventory, "cpu0")->lost && !inventory_find(&inventory, "cpu1"));
}
END_TEST

Suite *inventory_suite(void)
{
    TCase *tests;
    Suite *suite = suite_make("inventory", &tests);
    tcase_add_test(tests, no_scan_offers_a_card_twice_or_beside_its_lease);
    tcase_add_test(tests, ids_follow_the_bus_and_then_stay);
    return suite;
}
