/* Has the device work out answers that the probe knows. */
#include <string.h>

#include "common/alloc.h"
#include "daemon/probe/rig.h"
#include "kernels/answers.h"

static const struct test {
    const char *kernel, *step;
    uint (*answer)(uint input); /* NULL for the running sum within a work-group */
} tests[] = {
    {"test_integer", "testing integers", integer_answer},
    {"test_fp32", "testing fp32", fp32_answer},
    {"test_fp64", "testing fp64", fp64_answer},
    {"test_local", "testing local memory", NULL},
};

static void word_expect(struct rig *rig, size_t index, uint got, uint expected)
{
    if (got != expected)
        RIG_FINISH(rig, FAULTY, "it gave a wrong answer while %s: word %zu is 0x%08x, not 0x%08x",
                   rig->report.text, index, got, expected);
}

static void test_run(struct rig *rig, const struct test *test, uint *inputs, size_t count)
{
    rig_announce(rig, test->step);
    cl_mem words = rig_buffer(rig, count * sizeof(uint), inputs);
    struct kernel kernel = rig_kernel(rig, test->kernel, GROUP_MAX, (cl_mem[]){words, NULL});
    rig_launch(rig, &kernel, count, NULL, 0);
    AUTO_FREE uint *got = rig_read(rig, words, count * sizeof(uint));
    uint sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum = inputs[i] + (i % kernel.group ? sum : 0);
        word_expect(rig, i, got[i], test->answer ? test->answer(inputs[i]) : sum);
    }
}

/* Once as it is and once inverted, so that every bit has to hold both values. */
static void pattern_test(struct rig *rig, size_t count)
{
    static const cl_uint flips[] = {0, UINT32_MAX};
    rig_announce(rig, "testing memory");
    cl_mem words = rig_buffer(rig, count * sizeof(uint), NULL);
    struct kernel kernel = rig_kernel(rig, "pattern_write", GROUP_MAX, (cl_mem[]){words, NULL});
    for (size_t f = 0; f < COUNT(flips); f++) {
        rig_launch(rig, &kernel, count / 4, &flips[f], 1);
        AUTO_FREE uint *got = rig_read(rig, words, count * sizeof(uint));
        for (uint i = 0; i < count; i++)
            word_expect(rig, i, got[i], pattern_sum(i, 1, 0) ^ flips[f]);
    }
}

void selftest_run(struct rig *rig)
{
    /* Enough work-groups to reach every unit of a large GPU. */
    size_t count = GROUP_MAX * (rig->is_emulator ? 2 : 256);
    AUTO_FREE uint *inputs = xcalloc(count, sizeof(uint));
    inputs[1] = UINT32_MAX;
    for (uint i = 2; i < count; i++)
        inputs[i] = integer_answer(i);
    for (const struct test *test = tests; test < tests + COUNT(tests); test++)
        if (test->answer != fp64_answer || view_number(rig->view, PROP_FP64))
            test_run(rig, test, inputs, count);
    pattern_test(rig, count * 8);
}
