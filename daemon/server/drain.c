#include "daemon/server/drain.h"

#include <errno.h>
#include <string.h>

#include "common/text.h"
#include "daemon/log.h"
#include "daemon/server/seal.h"
#include "daemon/server/server.h"

static void entry_add(struct drains *drains, const char *identity, const char *reason)
{
    Cldev__DrainRecord__Entry *entry = ARENA_NEW(&drains->arena, drain_record__entry);
    entry->identity = arena_text(&drains->arena, identity);
    entry->reason = arena_text(&drains->arena, reason);
    ARENA_APPEND(&drains->arena, drains->record, entries, entry);
}

void drains_load(struct server *server)
{
    struct drains *drains = &server->drains;
    int r = seal_read(server->runtime.state_dir, "drains", &drains->arena,
                      &cldev__drain_record__descriptor, &drains->record);
    if (r == 0)
        return;
    drains->record = ARENA_NEW(&drains->arena, drain_record);
    if (r == -ENOENT)
        return;
    /* Any device could have been drained, perhaps because it is faulty. */
    log_line(
        "the record of drains is damaged; all devices are drained until `cldevctl undrain --all`");
    entry_add(drains, "", "the record of drains is damaged; an administrator can undrain");
}

void drains_save(struct server *server)
{
    if (server->drains.record->n_entries)
        seal_write(server->runtime.state_dir, "drains", &server->drains.record->base, true);
}

int drains_change(struct server *server, const struct device *device, const char *reason)
{
    const Cldev__DrainRecord *old = server->drains.record;
    struct drains changed = {0};
    changed.record = ARENA_NEW(&changed.arena, drain_record);
    const char *identity = device ? device_identity(device) : "";
    for (size_t i = 0; (device || reason) && i < old->n_entries; i++) {
        const Cldev__DrainRecord__Entry *entry = old->entries[i];
        if (strcmp(entry->identity, identity) == 0)
            continue;
        if (*entry->identity || reason) {
            entry_add(&changed, entry->identity, entry->reason);
            continue;
        }
        /* One device comes back from a drain of all, so the others are now drained one by one. */
        for (size_t j = 0; j < server->inventory.listed.count; j++) {
            const struct device *other = server->inventory.listed.at[j];
            if (other != device)
                entry_add(&changed, device_identity(other), other->drained);
        }
    }
    if (reason)
        entry_add(&changed, identity, reason);

    int r = seal_write(server->runtime.state_dir, "drains", &changed.record->base, true);
    drains_clear(r < 0 ? &changed : &server->drains);
    if (r < 0)
        return r;
    server->drains = changed;
    drains_apply(server);
    usage_reset(server);
    server->calibration.review = true;
    scheduler_touch(&server->scheduler);
    return 0;
}

void drains_apply(struct server *server)
{
    const Cldev__DrainRecord *record = server->drains.record;
    for (size_t i = 0; record && i < server->inventory.devices.count; i++) {
        struct device *device = server->inventory.devices.at[i];
        free(TAKE(device->drained));
        const char *identity = device_identity(device);
        for (size_t j = 0; j < record->n_entries; j++) {
            const Cldev__DrainRecord__Entry *entry = record->entries[j];
            if (*entry->identity ? strcmp(entry->identity, identity) == 0 : !device->drained) {
                free(device->drained);
                device->drained = must(text_clean(entry->reason));
            }
        }
    }
}

void drains_clear(struct drains *drains)
{
    arena_clear(&drains->arena);
    drains->record = NULL;
}
