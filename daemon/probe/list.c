/* Lists one driver's devices. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>

#include "common/alloc.h"
#include "common/cl/driver.h"
#include "common/text.h"
#include "daemon/probe/channel.h"
#include "daemon/probe/probe.h"
#include "daemon/probe/rig.h"
#include "proto/daemon.pb-c.h"
#include "proto/views.h"

/* What the daemon works out again for itself. */
#define SETTLED (PROPERTY_BIT(PROP_INDEX) | PROPERTY_BIT(PROP_POSITION) | PROPERTY_BIT(PROP_ALIKE))

static uint64_t library_file(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map;
    const char *path =
        handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? realpath(map->l_name, NULL) : NULL;
    return path ? hash_bytes(HASH_START, path, strlen(path)) : 0;
}

void probe_list(const char *library)
{
    /* Nothing is freed: the answer points into it all, and the process ends after that. */
    struct arena arena = {0};
    struct strbuf why = {0};
    Cldev__DriverAnswer *answer = ARENA_NEW(&arena, driver_answer);
    answer->status = ARENA_NEW(&arena, driver_status);
    struct platform_list platforms = {0};
    int error = driver_open(library, &platforms, &why);

    struct view_series series = {.properties = EVERY_PROPERTY & ~SETTLED};
    for (cl_uint p = 0; p < platforms.count; p++) {
        const cl_icd_dispatch *calls = driver_calls(platforms.at[p]);
        struct view *platform = must(view_new(NULL));
        platform_read(calls, platforms.at[p], platform);
        ARENA_APPEND(&arena, answer->status, platforms, (char *)view_text(platform, PROP_PLATFORM));

        /* A platform that fails does not hide the driver's others. */
        struct listing listing = {0};
        int r = listing_read(calls, platforms.at[p], &listing, &why);
        error = r < 0 ? r : error;
        for (size_t i = 0; r == 0 && i < listing.views.count; i++) {
            view_set_number(listing.views.at[i], PROP_PLATFORM_INDEX, p);
            if (!rig_suits(calls))
                view_set_number(listing.views.at[i], PROP_COMPILER, false);
            ARENA_APPEND(&arena, answer, views, view_encode(&arena, &series, listing.views.at[i]));
        }
    }
    if (error < 0) {
        answer->status->outcome = error == -ENOENT ? CLDEV__DRIVER_STATUS__OUTCOME__MISSING
                                                   : CLDEV__DRIVER_STATUS__OUTCOME__RUBBISH;
        answer->status->message = (char *)strbuf_text(&why);
    }
    answer->file = library_file(library);
    channel_send(&answer->base);
}
