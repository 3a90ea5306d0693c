/* The requirement language. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

static const struct {
    const char *text;
    bool holds;
} terms[] = {
    {"", true},
    {" GPU ,FP64, Memory >= 8 GB\r\n", true},
    {"\xef\xbb\xbfgpu\xc2\xa0"
     "fp64",
     true},
    {"memory>=8Gi", false},
    {"memory==8184725504", true},
    {"memory!=8G memory<9G memory>8G memory<=8.2G", true},
    {"cpu", false},
    {"!cpu", true},
    {"gpu|cpu", true},
    {"type = cpu | gpu", true},
    {"type!=cpu|gpu", false},
    {"!type=cpu|emulator", true},
    {"fp16|fp64", true},
    {"fp16", false},
    {"! display", true},
    {"display=no", true},
    {"integrated", false},
    {"vendor=NVIDIA", true},
    {"vendor='NVIDIA Corporation'", true},
    {"vendor=amd|name~rtx", true},
    {"name~\"rtx 4070\"", true},
    {"name=rtx", false},
    {"name~founders", true},
    {"!name~rtx", false},
    {"ext=cl_khr_fp6", false},
    {"ext=cl_amd_fp64|CL_KHR_FP64", true},
    {"ext!=cl_khr_icd", false},
    {"opencl>=1.2", true},
    {"opencl>=2", false},
    {"opencl=1.20", true},
    {"pci=1:0", true},
    {"pci=0001:01:00.0", false},
    {"uuid=GPU-00112233-4455-6677-8899-AABBCCDDEEFF", true},
    {"uuid=00112233445566778899aabbccddeeff", true},
    {"units>9 units<11", true},
    {"bandwidth<1", false},
    {"tag=fast", false},
    {"count=ALL share=1 G any mixed", true},
};

START_TEST(terms_mean_what_they_say)
{
    CLEANUP(view_list_clear) struct view_list views = {0};
    struct view *view = view_add(
        &views,
        "name=GeForce RTX 4070;board=Founders;memory=8184725504;fp64=1;opencl=1200;"
        "ext=cl_khr_fp64 cl_khr_icd;pci=0000:01:00.0;uuid=00112233-4455-6677-8899-aabbccddeeff");
    CLEANUP(requirement_clear) struct requirement requirement = {0};
    AUTO_STRBUF struct strbuf why = {0};
    ck_assert_msg(requirement_parse(&requirement, (char **)&terms[_i].text, 1, &why) == 0, "%s",
                  why.data);
    bool holds = true;
    for (size_t i = 0; i < requirement.clauses.at[0].terms.count; i++)
        holds &= term_holds(requirement.clauses.at[0].terms.at[i], view, &views);
    ck_assert_msg(holds == terms[_i].holds, "%s", terms[_i].text);
}
END_TEST

static const char *const errors[][2] = {
    {"memry>=8G", "column 1: unknown term \"memry\"; did you mean \"memory\""},
    {"name~\xc3\xa9 fp46", "column 8: unknown term \"fp46\"; did you mean \"fp64\""},
    {"gpu mem>8G", "\"memory\""},
    {"vram>8G", "\"memory\""},
    {"nvidia", "\"vendor=nvidia\""},
    {"gpu1", "\"device=gpu1\""},
    {"cl_khr_fp16", "\"ext=cl_khr_fp16\""},
    {"gpu and fp64", "side by side"},
    {"xyzzy", "cldev-requirements(7)"},
    {"memory", "put quotes around"},
    {"memory>=", "column 9: a value is missing"},
    {"memory=>8G", "operators are"},
    {"memory>=8Q", "column 9: \"8Q\" is not a size"},
    {"memory>=8", "did you mean 8G"},
    {"share=8", "did you mean 8G"},
    {"memory~8", "takes only"},
    {"name>a", "takes only"},
    {"units>=1.5", "whole number"},
    {"gpu=2", "count=2"},
    {"type=fpga", "not a type"},
    {"pci=slot1", "PCI address"},
    {"uuid=1234", "32 hex"},
    {"name~'open", "column 6: this quote is not closed"},
    {"name~'a'b", "missing here"},
    {"gpu|fp64", "use `else`"},
    {"gpu|", "term is missing"},
    {"!", "term is missing"},
    {"count=0", "above 0"},
    {"count>1", "count=2"},
    {"count=1 count=2", "twice"},
    {"else cpu", "both sides"},
    {"gpu else", "both sides"},
    {"gpu else else cpu", "both sides"},
    {"fp64=maybe", "yes nor no"},
    {"clock>1", "unknown term"},
};

START_TEST(errors_point_to_their_cause)
{
    CLEANUP(requirement_clear) struct requirement requirement = {0};
    AUTO_STRBUF struct strbuf why = {0};
    ck_assert_int_eq(requirement_parse(&requirement, (char **)errors[_i], 1, &why), -EINVAL);
    ck_assert_msg(strstr(why.data, errors[_i][1]), "%s", why.data);
}
END_TEST

START_TEST(repeated_texts_hold_in_each_alternative)
{
    CLEANUP(requirement_clear) struct requirement requirement = {0};
    AUTO_STRBUF struct strbuf text = {0};
    ck_assert_int_eq(requirement_parse(&requirement,
                                       (char *[]){"gpu else cpu any", "fp64 else fp16", "count=2"},
                                       3, &text),
                     0);
    for (size_t i = 0; i < requirement.clauses.count; i++) {
        clause_format(&requirement.clauses.at[i], &text);
        strbuf_add(&text, ";");
    }
    ck_assert_str_eq(
        text.data, "gpu fp64 count=2;gpu fp16 count=2;cpu fp64 count=2 any;cpu fp16 count=2 any;");
}
END_TEST

Suite *requirement_suite(void)
{
    TCase *tests;
    Suite *suite = suite_make("requirement", &tests);
    tcase_add_loop_test(tests, terms_mean_what_they_say, 0, COUNT(terms));
    tcase_add_loop_test(tests, errors_point_to_their_cause, 0, COUNT(errors));
    tcase_add_test(tests, repeated_texts_hold_in_each_alternative);
    return suite;
}
