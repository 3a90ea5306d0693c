#include "daemon/server/record.h"

#include <errno.h>
#include <string.h>

#include "common/text.h"
#include "daemon/core/merge.h"
#include "daemon/log.h"
#include "daemon/server/seal.h"
#include "daemon/server/server.h"
#include "proto/daemon.pb-c.h"
#include "proto/views.h"

/* Ids are reserved in blocks, so that only one grant in so many waits for the disk. */
enum {
    ID_BLOCK = 100000
};

int record_write(const struct lease *lease, struct lifeline *lifeline)
{
    const struct request *request = &lease->request;
    AUTO_ARENA struct arena arena = {0};
    Cldev__LeaseRecord record = CLDEV__LEASE_RECORD__INIT;
    record.id = request->id;
    record.boot_id = lease->server->runtime.boot_id;
    record.acquire = lease->acquire;
    record.uid = lease->user->account.uid;
    record.groups = lease->groups;
    record.n_groups = lease->group_count;
    record.pid = (uint32_t)request->applicant->pid;
    record.pid_started = lease->process->started;
    record.pid_namespace = lease->server->runtime.pid_namespace;
    record.requested = (uint64_t)lease->requested;
    record.granted = (uint64_t)request->granted;
    record.expires = (uint64_t)lease->expires;
    record.share = request->share;
    record.notice = lease->notice;
    record.released = lease->released;
    record.lifeline_inode = lifeline->former_inode ? lifeline->former_inode : lifeline->inode;
    struct view_series series = {.properties = IDENTIFYING_PROPERTIES};
    for (size_t i = 0; i < request->hold_count; i++)
        ARENA_APPEND(&arena, &record, views, view_encode(&arena, &series, request->holds[i].view));

    AUTO_STRBUF struct strbuf sealed = {0};
    seal_append(&sealed, &record.base);
    return lifeline_record(lifeline, &sealed);
}

void inventory_record_write(struct server *server)
{
    const struct inventory *inventory = &server->inventory;
    AUTO_ARENA struct arena arena = {0};
    Cldev__InventoryRecord record = CLDEV__INVENTORY_RECORD__INIT;
    record.boot_id = server->runtime.boot_id;
    if (inventory->driver_failure)
        record.driver_failure = inventory->driver_failure;
    struct view_series series = {.properties = EVERY_PROPERTY}, unlisted = series;
    for (size_t i = 0; i < inventory->devices.count; i++) {
        struct device *device = inventory->devices.at[i];
        for (size_t j = 0; j < device->views.count; j++)
            ARENA_APPEND(&arena, &record, views, view_encode(&arena, &series, device->views.at[j]));
        if (device->retired)
            ARENA_APPEND(&arena, &record, retired, device->id);
        else if (device->lost)
            ARENA_APPEND(&arena, &record, lost, device->id);
    }
    for (size_t i = 0; i < inventory->unlisted.count; i++)
        ARENA_APPEND(&arena, &record, unlisted,
                     view_encode(&arena, &unlisted, inventory->unlisted.at[i]));

    int r = seal_write(server->runtime.dir, "inventory", &record.base, false);
    if (r < 0)
        log_line("cannot record the inventory: %s", strerror(-r));
}

bool inventory_record_read(struct server *server)
{
    struct inventory *inventory = &server->inventory;
    AUTO_ARENA struct arena arena = {0};
    Cldev__InventoryRecord *record;
    int r = seal_read(server->runtime.dir, "inventory", &arena,
                      &cldev__inventory_record__descriptor, &record);
    if (r < 0 && r != -ENOENT)
        log_line("the inventory record is damaged; ids of devices that are not leased may move");
    if (r < 0 || strcmp(record->boot_id, server->runtime.boot_id) != 0)
        return false;

    CLEANUP(view_list_clear) struct view_list views = {0};
    views_decode(&views, record->views, record->n_views);
    for (size_t start = 0, end = 0; start < views.count; start = end) {
        while (end < views.count && view_compare(views.at[start], views.at[end], PROP_DEVICE) == 0)
            end++;
        inventory_restore(inventory, &(struct view_list){views.at + start, end - start, 0});
    }
    inventory_arrange(inventory);
    for (size_t i = 0; i < record->n_lost + record->n_retired; i++) {
        bool retired = i >= record->n_lost;
        struct device *device = inventory_find(
            inventory, retired ? record->retired[i - record->n_lost] : record->lost[i]);
        if (device) {
            device->lost = true;
            device->retired = retired;
        }
    }
    inventory_arrange(inventory);
    views_decode(&inventory->unlisted, record->unlisted, record->n_unlisted);
    if (*record->driver_failure)
        inventory->driver_failure = must(text_clean(record->driver_failure));
    return true;
}

static int ids_reserve(struct server *server)
{
    Cldev__IdRecord record = CLDEV__ID_RECORD__INIT;
    record.unused_from = server->ids.next + ID_BLOCK;
    int r = seal_write(server->runtime.state_dir, "ids", &record.base, true);
    if (r == 0)
        server->ids.reserved_until = record.unused_from;
    return r;
}

void lease_ids_load(struct server *server, uint64_t least)
{
    AUTO_ARENA struct arena arena = {0};
    Cldev__IdRecord *record;
    uint64_t first = 0;
    if (seal_read(server->runtime.state_dir, "ids", &arena, &cldev__id_record__descriptor,
                  &record) == 0) {
        first = record->unused_from;
    } else {
        /* A random start, so that an id of one daemon means nothing to another. */
        evutil_secure_rng_get_bytes(&first, sizeof(first));
        first = GREATER(least, 100000000) + first % 800000000;
    }
    server->ids.next = server->ids.reserved_until = GREATER(first, least);
    int r = ids_reserve(server);
    if (r < 0)
        log_line("cannot write to the state folder, and grants nothing until it can: %s",
                 strerror(-r));
}

int lease_id_take(struct server *server, uint64_t *id)
{
    int r = server->ids.next == server->ids.reserved_until ? ids_reserve(server) : 0;
    if (r == 0)
        *id = server->ids.next++;
    return r;
}
