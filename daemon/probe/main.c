/* cldev-probe: the only part of the daemon that loads vendor libraries. cldevd starts it. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sysexits.h>

#include "common/mask.h"
#include "common/system.h"
#include "daemon/probe/channel.h"
#include "daemon/probe/probe.h"

static const struct {
    const char *name;
    int arguments;
    void (*run)(const char *subject);
} modes[] = {
    {"calibrate", 1, probe_calibrate},
    {"list", 1, probe_list},
    {"machine", 0, probe_machine},
    {"usage", 0, probe_usage},
};

/* The probe must see the whole machine, whatever confined the process that started the daemon. */
static void environment_clear(void)
{
    static const char *const names[] = {"OPENCL_LAYERS", "CUDA_DEVICE_ORDER", "CLDEV_LEASE",
                                        "NOTIFY_SOCKET"};
    for (size_t i = 0; i < COUNT(names); i++)
        unsetenv(names[i]);
    for (enum mask mask = 0; mask < MASK_COUNT; mask++)
        unsetenv(mask_names[mask]);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; i < COUNT(modes); i++) {
        if (argc != 2 + modes[i].arguments || strcmp(argv[1], modes[i].name) != 0 ||
            fcntl(CHANNEL_FD, F_SETFD, FD_CLOEXEC) < 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        environment_clear();
        modes[i].run(argv[2]);
        /* Not exit(): drivers crash and hang in their exit handlers too. */
        _exit(EXIT_SUCCESS);
    }
    fputs("cldev-probe is started by cldevd. To see what it finds, run `cldevctl doctor`.\n",
          stderr);
    return EX_USAGE;
}
