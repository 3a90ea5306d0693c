/* Tests and measures the one view that the daemon sends, and reports each step. */
#include <signal.h>

#include "daemon/probe/channel.h"
#include "daemon/probe/probe.h"
#include "daemon/probe/rig.h"
#include "proto/views.h"

void probe_calibrate(const char *device)
{
    /* Stopping the service signals all its processes, and that must not pass for a crash. */
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);

    struct arena arena = {0};
    struct view_list views = {0};
    const Cldev__View *message = channel_receive(&arena, &cldev__view__descriptor);
    if (!message || view_decode(&views, message) < 0)
        return;
    struct rig rig;
    rig_open(&rig, views.at[0]);
    selftest_run(&rig);
    speed_measure(&rig);
    RIG_FINISH(&rig, PASSED, "%s", "");
}
