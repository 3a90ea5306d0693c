/*
 * One device, set up to run the kernels. Nothing here returns a failure: the first one is sent to
 * the daemon as the outcome, and ends the process. Nothing is released either, for the same reason.
 */
#pragma once

#include "common/cl/driver.h"
#include "proto/cldev.pb-c.h"

/* What the kernels are built with. */
enum {
    GROUP_MAX = 256, /* items in a work-group */
    CHAINS = 12,     /* of multiply-adds in an item */
    READS = 8,       /* by an item */
};

struct rig {
    const struct view *view;
    const cl_icd_dispatch *calls;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    bool is_gpu;
    bool is_emulator;                            /* which would take minutes over the usual sizes */
    unsigned fp32_width, fp64_width, read_width; /* of the kernels' vectors */
    unsigned steps;                              /* of each chain in a round */
    Cldev__Calibration report;
};

struct kernel {
    cl_kernel handle;
    size_t group; /* items in a work-group: a power of two */
    cl_uint arguments;
};

/* Whether a driver has all the calls that building and running a program takes. */
bool rig_suits(const cl_icd_dispatch *calls);
/* Finds the device and builds the program. */
void rig_open(struct rig *rig, const struct view *view);
/* Tells the daemon what comes next, which also renews its patience. */
void rig_announce(struct rig *rig, const char *step);
_Noreturn void rig_finish(struct rig *rig, Cldev__Calibration__Outcome outcome, const char *format,
                          ...) PRINTF(3, 4);
#define RIG_FINISH(rig, outcome, ...)                                                              \
    rig_finish(rig, CLDEV__CALIBRATION__OUTCOME__##outcome, __VA_ARGS__)

/* `content` may be NULL. */
cl_mem rig_buffer(struct rig *rig, size_t size, void *content);
/* The caller frees it. */
void *rig_read(struct rig *rig, cl_mem buffer, size_t size);
/* Its first arguments are `buffers`, which NULL ends. */
struct kernel rig_kernel(struct rig *rig, const char *name, size_t group, const cl_mem *buffers);
/* Runs it, with `numbers` as its other arguments, and returns the seconds that it took. */
double rig_launch(struct rig *rig, const struct kernel *kernel, size_t items,
                  const cl_uint *numbers, size_t count);

/* The parts of a calibration. */
void selftest_run(struct rig *rig);
void speed_measure(struct rig *rig);
