/* The listings as JSON, for `--json` and for the library. Each returns NULL if memory runs out. */
#pragma once

#include <jansson.h>

#include "common/view.h"
#include "proto/cldev.pb-c.h"

/* The views of a device list, decoded: those of device i are views.at[first[i]] up to first[i + 1].
 */
struct device_views {
    struct view_list views;
    size_t *first;
};

int device_views_decode(struct device_views *decoded, const Cldev__DeviceList *list);
void device_views_clear(struct device_views *decoded);

static inline struct view_list device_views_of(const struct device_views *decoded, size_t device)
{
    return (struct view_list){decoded->views.at + decoded->first[device],
                              decoded->first[device + 1] - decoded->first[device], 0};
}

const char *lease_state_name(const Cldev__Lease *lease);
/* NULL if it has none. */
const char *lease_notice_name(const Cldev__Lease *lease);

json_t *device_to_json(const Cldev__Device *device, const struct view_list *views);
json_t *devices_to_json(const Cldev__DeviceList *list);
json_t *leases_to_json(Cldev__Lease *const *leases, size_t count);
json_t *explanation_to_json(const Cldev__Explanation *explanation);
