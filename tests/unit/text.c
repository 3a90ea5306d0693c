/* Numbers, identifiers and untrusted text. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "common/identity.h"
#include "common/text.h"

static const struct {
    const char *text;
    int error;
    uint64_t bytes;
} sizes[] = {
    {"8G", 0, 8000000000},
    {"8 gb", 0, 8000000000},
    {"8GiB", 0, 8589934592},
    {"1.5Ki", 0, 1536},
    {"512000", 0, 512000},
    {".5M", 0, 500000},
    {"85017493504", 0, 85017493504},
    {"", -EINVAL},
    {"G", -EINVAL},
    {"-1G", -EINVAL},
    {"8X", -EINVAL},
    {"1.2.3", -EINVAL},
    {"8G8", -EINVAL},
    {"99999999999T", -ERANGE},
};

START_TEST(sizes_parse)
{
    uint64_t bytes = 0;
    ck_assert_int_eq(size_parse(sizes[_i].text, &bytes), sizes[_i].error);
    ck_assert_uint_eq(bytes, sizes[_i].bytes);
}
END_TEST

START_TEST(a_shown_size_is_never_more_than_the_real_one)
{
    random_seed(1);
    for (int i = 0; i < 10000; i++) {
        uint64_t bytes = random_below(1 << 30) << random_below(14), shown;
        ck_assert_int_eq(size_parse(size_format(bytes).text, &shown), 0);
        ck_assert(shown <= bytes && shown >= bytes - bytes / 100);
    }
    ck_assert_str_eq(size_format(8184725504).text, "8.18G");
    ck_assert_str_eq(size_format(100000000).text, "100M");
    ck_assert_str_eq(size_format(0).text, "0B");
}
END_TEST

START_TEST(durations_need_units_and_may_have_several)
{
    int64_t duration = -1;
    ck_assert_int_eq(duration_parse("10", &duration), -EINVAL);
    ck_assert_int_eq(duration_parse("1h30", &duration), -EINVAL);
    ck_assert_int_eq(duration_parse("9999999d", &duration), -ERANGE);
    ck_assert(duration_parse("0", &duration) == 0 && duration == 0);
    ck_assert(duration_parse("1h 30M", &duration) == 0 && duration == 90 * MINUTE);
    ck_assert(duration_parse("0.25 seconds", &duration) == 0 && duration == 250);
    ck_assert_str_eq(duration_format(2 * HOUR + 5 * MINUTE + 7).text, "2h05m");
    ck_assert_str_eq(duration_format(DAY).text, "1d");
}
END_TEST

START_TEST(addresses_have_one_spelling)
{
    struct figure address;
    ck_assert(pci_parse("00000000:C3:00.0", &address) == 0);
    ck_assert_str_eq(address.text, "0000:c3:00.0");
    ck_assert(pci_parse("1:0", &address) == 0);
    ck_assert_str_eq(address.text, "01:00.0");
    ck_assert(pci_parse("01:20.0", &address) < 0 && pci_parse("1:2:3:4", &address) < 0 &&
              pci_parse("01:00.8", &address) < 0);
    ck_assert(pci_matches("0001:01:00.0", "01:00.0") &&
              !pci_matches("0001:01:00.0", "0000:01:00.0") && !pci_matches("", ""));
    ck_assert(pci_compare("0000:c3:00.0", "0001:02:00.0") < 0 &&
              pci_compare("10000:01:00.0", "ffff:01:00.0") > 0);
}
END_TEST

static const char *const cleanings[][2] = {
    {"caf\xc3\xa9 \xf0\x9f\x9a\x80", "caf\xc3\xa9 \xf0\x9f\x9a\x80"},
    {"a\tb\r\n\x7f", "a\\x09b\\x0d\\x0a\\x7f"},
    {"\xc2\x9b", "\\xc2\\x9b"},                   /* an eight-bit escape */
    {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
    {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
    {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past the last character */
    {"\xe2\x82", "\\xe2\\x82"},
};

START_TEST(cleaning_escapes_what_steers_and_is_then_done)
{
    AUTO_FREE char *once = text_clean(cleanings[_i][0]), *twice = text_clean(once);
    ck_assert_str_eq(once, cleanings[_i][1]);
    ck_assert_str_eq(twice, once);
}
END_TEST

Suite *text_suite(void)
{
    TCase *tests;
    Suite *suite = suite_make("text", &tests);
    tcase_add_loop_test(tests, sizes_parse, 0, COUNT(sizes));
    tcase_add_test(tests, a_shown_size_is_never_more_than_the_real_one);
    tcase_add_test(tests, durations_need_units_and_may_have_several);
    tcase_add_test(tests, addresses_have_one_spelling);
    tcase_add_loop_test(tests, cleaning_escapes_what_steers_and_is_then_done, 0, COUNT(cleanings));
    return suite;
}
