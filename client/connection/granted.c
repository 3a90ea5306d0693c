#include "client/connection/granted.h"

#include <errno.h>

#include "proto/views.h"

static int by_listing(const void *left, const void *right)
{
    const struct view *a = (*(struct wanted *const *)left)->view,
                      *b = (*(struct wanted *const *)right)->view;
    int order = view_compare_platform(a, b);
    return order ? order : view_compare(a, b, PROP_INDEX);
}

static int by_grant(const void *a, const void *b)
{
    return ORDER(((const struct granted_platform *)a)->devices[0],
                 ((const struct granted_platform *)b)->devices[0]);
}

int granted_decode(struct granted *granted, const Cldev__Lease *lease, struct strbuf *why)
{
    size_t count = lease->n_granted;
    granted->devices = calloc(count + 1, sizeof(struct wanted));
    granted->sorted = calloc(count + 1, sizeof(struct wanted *));
    for (size_t i = 0; i < count; i++) {
        const Cldev__GrantedDevice *device = lease->granted[i];
        if (!granted->devices || !granted->sorted || view_decode(&granted->views, device->view) < 0)
            return strbuf_fail(why, -ENOMEM, "out of memory");
        granted->devices[i] = (struct wanted){granted->views.at[i], device->narrowed_position,
                                              device->narrowed_alike, NULL, NULL};
        granted->sorted[i] = &granted->devices[i];
    }
    if (count == 0)
        return strbuf_fail(why, -EPROTO, "the grant names no device");

    qsort(granted->sorted, count, sizeof(struct wanted *), by_listing);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 ||
            view_compare_platform(granted->sorted[i - 1]->view, granted->sorted[i]->view)) {
            if (granted->platform_count == PLATFORMS_MAX)
                return strbuf_fail(why, -EPROTO, "the grant spans over %d platforms",
                                   PLATFORMS_MAX);
            granted->platforms[granted->platform_count++] =
                (struct granted_platform){&granted->sorted[i], 0};
        }
        granted->platforms[granted->platform_count - 1].count++;
    }
    qsort(granted->platforms, granted->platform_count, sizeof(struct granted_platform), by_grant);
    return 0;
}

void granted_clear(struct granted *granted)
{
    view_list_clear(&granted->views);
    free(TAKE(granted->devices));
    free(TAKE(granted->sorted));
    granted->platform_count = 0;
}

int granted_find_directly(const struct granted_platform *platform, struct strbuf *why)
{
    const struct view *view = platform->devices[0]->view;
    struct platform_list platforms;
    if (driver_open(view_text(view, PROP_DRIVER), &platforms, why) < 0)
        return strbuf_fail(why, -ENXIO, "cannot use %s: its driver %s %s",
                           view_text(view, PROP_DEVICE), view_text(view, PROP_DRIVER),
                           strbuf_text(why));
    return devices_find(NULL, &platforms, platform->devices, platform->count, why);
}
