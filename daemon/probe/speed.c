/*
 * Measures peak rates. What a driver says about a device's size proves little, so every measurement
 * starts with a launch that is tiny anywhere and grows it by the clock. No launch so comes near a
 * display's watchdog, or keeps the device for long once the probe is killed.
 */
#include "common/alloc.h"
#include "daemon/probe/rig.h"
#include "kernels/answers.h"

#define AIM_MAX 0.05 /* seconds for one launch */

enum {
    GROWTH_MAX = 8,   /* from one launch to the next */
    LAUNCHES_MIN = 4, /* of the final size */
    ROUNDS_MAX = 256, /* keeps the sums of the chains exact in a float */
    SUMS_MAX = 32 << 20,
    BUFFER_MIN = 256 << 10,
};

/* Work that comes in equal portions. */
struct load {
    struct rig *rig;
    double (*launch)(struct load *load); /* returns seconds */
    double aim;                          /* seconds for one launch, as a rule */
    size_t portions, most;
};

/* The most portions in a second. It goes on while that still rises, as clocks take time to. */
static double load_peak(struct load *load)
{
    /* A CPU is shared with everything else, and needs more tries to get one undisturbed launch. */
    double patience = load->rig->is_gpu ? 0.025 : 0.25;
    double best = 0, spent = 0, risen_at = 0, shortest = AIM_MAX;
    unsigned launches = 0;
    load->portions = 1;
    while (launches < LAUNCHES_MIN || (spent < risen_at + patience && spent < 2.5 * patience)) {
        double seconds = load->launch(load);
        shortest = LESSER(shortest, seconds);
        /* Where even the least launch is slow, the work has to outweigh that. */
        double aim = GREATER(load->aim, LESSER(20 * shortest, AIM_MAX));
        if (seconds < aim / 2 && load->portions < load->most) {
            double grown = (double)load->portions * LESSER(aim / seconds, GROWTH_MAX);
            load->portions = LESSER((size_t)grown, load->most);
            best = spent = launches = 0;
            continue;
        }
        double rate = (double)load->portions / seconds;
        /* A launch that the driver had to compile for must not use up the time. */
        spent += LESSER(seconds, 2 * aim);
        launches++;
        risen_at = rate > best * 1.005 ? spent : risen_at;
        best = GREATER(best, rate);
    }
    return best;
}

/* As near to `wanted` as leaves most of the device to others, such as a desktop. */
static size_t buffer_size(const struct rig *rig, uint64_t wanted)
{
    uint64_t size = LESSER(wanted, view_number(rig->view, PROP_MEMORY) / 8);
    size = LESSER(size, view_number(rig->view, PROP_ALLOC));
    return rig->is_emulator ? BUFFER_MIN : (size_t)GREATER(size, BUFFER_MIN);
}

/* A portion is one round by one work-group on each compute unit. */
struct arithmetic {
    struct load load;
    struct kernel kernel;
    size_t wave; /* items in a portion */
    size_t items;
    cl_uint rounds;
};

static double arithmetic_launch(struct load *load)
{
    struct arithmetic *work = CONTAINER_OF(load, struct arithmetic, load);
    size_t waves = (load->portions + ROUNDS_MAX - 1) / ROUNDS_MAX;
    work->rounds = (cl_uint)(load->portions / waves);
    work->items = waves * work->wave;
    load->portions = waves * work->rounds;
    return rig_launch(load->rig, &work->kernel, work->items, (cl_uint[]){work->rounds, 1}, 2);
}

static double rate_measure(struct rig *rig, bool fp64)
{
    rig_announce(rig, fp64 ? "measuring fp64" : "measuring fp32");
    size_t width = fp64 ? rig->fp64_width : rig->fp32_width;
    size_t item_size = width * (fp64 ? sizeof(double) : sizeof(float));
    static union {
        float narrow[GROUP_MAX * 16];
        double wide[GROUP_MAX * 16];
    } starts;
    for (size_t i = 0; i < COUNT(starts.wide); i++)
        if (fp64)
            starts.wide[i] = (double)i;
        else
            starts.narrow[i] = (float)i;

    size_t room = buffer_size(rig, SUMS_MAX);
    cl_mem buffers[] = {rig_buffer(rig, room, NULL), rig_buffer(rig, sizeof(starts), &starts),
                        NULL};
    /* A core runs a group's items one after another, so small groups spread the work best. */
    struct arithmetic work = {
        {rig, arithmetic_launch, 0.005},
        rig_kernel(rig, fp64 ? "rate_fp64" : "rate_fp32", rig->is_gpu ? GROUP_MAX : 8, buffers)};
    size_t group = work.kernel.group, groups = room / item_size / group;
    size_t units = LESSER(GREATER(view_number(rig->view, PROP_UNITS), 1), groups);
    work.wave = units * group;
    work.load.most = groups / units * ROUNDS_MAX;
    double portions = load_peak(&work.load);

    AUTO_FREE void *sums = rig_read(rig, buffers[0], work.items * item_size);
    size_t counted = CHAINS * work.rounds * rig->steps + CHAINS * (CHAINS - 1) / 2;
    for (size_t i = 0; i < work.items * width; i++) {
        double got = fp64 ? ((double *)sums)[i] : ((float *)sums)[i];
        double expected = (double)(counted + CHAINS * (i & (group * width - 1)));
        if (got != expected)
            RIG_FINISH(rig, FAULTY, "it gave a wrong answer while %s: sum %zu is %.17g, not %.17g",
                       rig->report.text, i, got, expected);
    }
    return portions * (double)(work.wave * width * CHAINS * rig->steps * 2) * 1e-9;
}

/* A portion is what one work-group reads. */
struct traffic {
    struct load load;
    struct kernel writer, reader;
    size_t words;   /* in a portion */
    size_t written; /* portions */
};

static double traffic_launch(struct load *load)
{
    struct traffic *work = CONTAINER_OF(load, struct traffic, load);
    if (work->written < load->portions)
        rig_launch(load->rig, &work->writer, load->portions * work->words / 4, &(cl_uint){0}, 1);
    work->written = load->portions;
    return rig_launch(load->rig, &work->reader, load->portions * work->reader.group, NULL, 0);
}

/* Far beyond the caches. Less where it is the host's memory, which is slow to get and to free. */
static size_t traffic_size(const struct rig *rig)
{
    cl_ulong cache = 0;
    rig->calls->clGetDeviceInfo(rig->device, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, sizeof(cache), &cache,
                                NULL);
    uint64_t size = UINT64_C(2) << 30;
    if (!rig->is_gpu || view_number(rig->view, PROP_UNIFIED))
        size = LESSER(size, GREATER(cache * 8, 256 << 20));
    return buffer_size(rig, size);
}

static double bandwidth_measure(struct rig *rig)
{
    rig_announce(rig, "measuring bandwidth");
    size_t size = traffic_size(rig);
    cl_mem words = rig_buffer(rig, size, NULL);
    /* The reader's group, which sets the size of `sums`, is known only once there is a kernel. */
    size_t group = rig_kernel(rig, "pattern_read", GROUP_MAX, (cl_mem[]){NULL}).group;
    struct traffic work = {{rig, traffic_launch, 0.04}, .words = group * READS * rig->read_width};
    work.load.most = size / sizeof(uint) / work.words;
    size_t run_size = rig->read_width * sizeof(uint);
    AUTO_FREE uint *zeros = xcalloc(1 + work.load.most, run_size);
    cl_mem sums = rig_buffer(rig, (1 + work.load.most) * run_size, zeros);
    work.reader = rig_kernel(rig, "pattern_read", group, (cl_mem[]){words, sums, NULL});
    work.writer = rig_kernel(rig, "pattern_write", group, (cl_mem[]){words, NULL});
    double portions = load_peak(&work.load);

    AUTO_FREE uint *got = rig_read(rig, sums, (1 + work.written) * run_size);
    bool wrong = got[0];
    for (size_t i = 0; i < work.written; i++)
        for (uint lane = 0; lane < rig->read_width; lane++)
            wrong |=
                got[(1 + i) * rig->read_width + lane] !=
                pattern_sum((uint)(i * work.words) + lane, READS, (uint)group * rig->read_width);
    if (wrong)
        RIG_FINISH(rig, FAULTY, "it gave a wrong answer while %s: it did not read what it wrote",
                   rig->report.text);
    return portions * (double)(work.words * sizeof(uint)) * 1e-9;
}

void speed_measure(struct rig *rig)
{
    rig->report.gflops = rate_measure(rig, false);
    if (view_number(rig->view, PROP_FP64))
        rig->report.gflops64 = rate_measure(rig, true);
    rig->report.bandwidth = bandwidth_measure(rig);
}
