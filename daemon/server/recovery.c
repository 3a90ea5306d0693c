#include "daemon/server/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "common/system.h"
#include "daemon/core/merge.h"
#include "daemon/log.h"
#include "daemon/server/ghost.h"
#include "daemon/server/seal.h"
#include "daemon/server/server.h"
#include "proto/daemon.pb-c.h"
#include "proto/views.h"

/* Above any real time or id, and low enough that sums of them cannot overflow. */
#define RECORDED_MAX (UINT64_C(1) << 53)

struct find {
    struct lifeline *lifeline;
    Cldev__LeaseRecord *record;
};

struct recovery {
    struct server *server;
    struct arena arena;
    VECTOR(struct find) finds;
    size_t before_reboot;
    bool fifo_missing;
};

static bool record_is_sound(const Cldev__LeaseRecord *record)
{
    return record->id == 0 || (record->acquire && record->pid <= INT32_MAX &&
                               (record->id | record->requested | record->granted | record->expires |
                                record->acquire->time_limit) < RECORDED_MAX &&
                               record->share < RECORDED_MAX << 9);
}

static void lifeline_give_up(struct lifeline *lifeline)
{
    log_line("the record %" PRIu32 ".lease is damaged; %s", lifeline->number,
             lifeline->open ? "nothing is granted until its holder has ended"
                            : "nobody holds its lifeline, so it is dropped");
    if (lifeline->open)
        lifeline_distrust(lifeline);
    else
        lifeline_retire(lifeline);
}

static int number_examine(struct recovery *recovery, uint32_t number)
{
    struct server *server = recovery->server;
    struct lifeline *lifeline;
    int r = lifeline_adopt(server, number, &lifeline);
    if (r < 0)
        return r;

    AUTO_FREE char *name = xformat("%" PRIu32 ".lease", number);
    Cldev__LeaseRecord *record;
    r = seal_read(server->runtime.leases_dir, name, &recovery->arena,
                  &cldev__lease_record__descriptor, &record);
    if (r == -EMFILE || r == -ENFILE)
        return r;
    if (r == -ENOENT && !lifeline->open) {
        lifeline_retire(lifeline); /* it was killed between making the one and the other */
    } else if (r < 0 || !record_is_sound(record)) {
        lifeline_give_up(lifeline);
    } else if (record->id == 0 || strcmp(record->boot_id, server->runtime.boot_id) != 0) {
        recovery->before_reboot += record->id != 0;
        lifeline->cancelled = record->cancelled;
        lifeline_retire(lifeline);
    } else {
        if (record->lifeline_inode != lifeline->inode) {
            lifeline->former_inode = record->lifeline_inode;
            lifeline->open |= record->lifeline_inode != 0;
            recovery->fifo_missing = true;
        }
        VECTOR_PUSH(recovery->finds, ((struct find){lifeline, record}));
    }
    return 0;
}

static int number_compare(const void *a, const void *b)
{
    return ORDER(*(const uint32_t *)a, *(const uint32_t *)b);
}

static int folder_examine(struct recovery *recovery)
{
    int dir = recovery->server->runtime.leases_dir;
    AUTO_CLOSEDIR DIR *folder = fdopendir(openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder)
        return -errno;
    VECTOR(uint32_t) numbers = {0};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char *suffix;
        unsigned long number = strtoul(entry->d_name, &suffix, 10);
        if (strcmp(suffix, ".fifo") == 0 || strcmp(suffix, ".lease") == 0)
            VECTOR_PUSH(numbers, (uint32_t)number);
        else if (strcmp(suffix, ".lease.new") == 0)
            unlinkat(dir, entry->d_name, 0);
    }
    VECTOR_SORT(numbers, number_compare);
    int r = 0;
    for (size_t i = 0; r == 0 && i < numbers.count; i++)
        if (i == 0 || numbers.at[i] != numbers.at[i - 1])
            r = number_examine(recovery, numbers.at[i]);
    free(numbers.at);
    return r;
}

/* Adds the recorded devices that the inventory lacks. The first scan will recognise them. */
static void devices_restore(struct server *server, const struct view_list *views)
{
    struct inventory *inventory = &server->inventory;
    size_t before = inventory->devices.count;
    for (size_t i = 0; i < views->count; i++)
        if (inventory_restore(inventory, &(struct view_list){&views->at[i], 1, 0}))
            server->ready = false;
    if (inventory->devices.count > before) {
        inventory_arrange(inventory);
        scheduler_touch(&server->scheduler);
    }
}

/* Where the recorded views are in a pool. Returns false if one is not there. */
static bool choices_find(struct server *server, struct pool *pool, const struct view_list *views,
                         struct choice *choices)
{
    for (size_t i = 0, slot = 0; i < views->count; i++) {
        const struct device *device =
            inventory_find(&server->inventory, view_text(views->at[i], PROP_DEVICE));
        if (!device)
            return false;
        choices[i] = (struct choice){.view = views->at[i], .slot = device->index};
        for (size_t j = 0; j < device->views.count; j++)
            if (view_compare_platform(device->views.at[j], views->at[i]) == 0)
                choices[i].view = device->views.at[j];
        if (!pool->owner)
            continue;
        /* They tend to be in the pool's order, so the search goes on from the last. */
        for (size_t tried = 0; pool->slots.at[slot]->device != device;
             slot = (slot + 1) % pool->slots.count)
            if (++tried == pool->slots.count)
                return false;
        choices[i] = (struct choice){.view = pool->slots.at[slot]->view, .slot = (uint32_t)slot};
    }
    return true;
}

static bool lease_recover(struct server *server, const struct find *find)
{
    const Cldev__LeaseRecord *record = find->record;
    CLEANUP(view_list_clear) struct view_list views = {0};
    if (lease_find(server, record->id) || views_decode(&views, record->views, record->n_views) < 0)
        return false;
    uint64_t parent_id = record->acquire->want ? record->acquire->want->parent : 0;
    struct lease *parent = lease_find(server, parent_id);
    if (parent && !request_is_held(&parent->request))
        return false;
    /* Work whose outer lease is lost goes on, holding its devices itself; a waiter there cannot. */
    if (parent_id && !parent && views.count == 0) {
        lifeline_retire(find->lifeline);
        return true;
    }

    devices_restore(server, &views);
    struct pool *pool = scheduler_pool(&server->scheduler, parent ? &parent->request : NULL);
    AUTO_FREE struct choice *choices = xcalloc(views.count, sizeof(*choices));
    if (!choices_find(server, pool, &views, choices))
        return false;

    bool same_pids = record->pid_namespace == server->runtime.pid_namespace;
    struct process *process =
        process_get(server, same_pids ? (int32_t)record->pid : 0, record->pid_started);
    struct lease *lease = lease_new(
        server, &(struct lease_origin){record->id, user_get(&server->users, record->uid), process,
                                       parent, record->acquire, record->groups, record->n_groups});
    process_unref(process);
    lease_adopt(lease, find->lifeline);
    lease->requested = (int64_t)record->requested;
    if (views.count) {
        scheduler_restore(&server->scheduler, &lease->request, choices, views.count, record->share);
        lease->request.granted = (int64_t)record->granted;
        lease->notice = record->notice;
        lease->released = record->released;
        lease_set_expiry(lease, (int64_t)record->expires);
    }
    return true;
}

static int find_compare(const void *a, const void *b)
{
    return ORDER(((const struct find *)a)->record->id, ((const struct find *)b)->record->id);
}

/* Who was served last decides between users, and the history has it. */
static void turns_recall(struct server *server)
{
    AUTO_ARENA struct arena arena = {0};
    const Cldev__HistoryPage *latest = history_read_latest(server, &arena);
    for (size_t i = 0; i < latest->n_leases; i++)
        if (!latest->leases[i]->parent)
            user_get(&server->users, latest->leases[i]->uid)->account.served =
                ++server->scheduler.grants;
}

static void leases_recover(struct recovery *recovery)
{
    struct server *server = recovery->server;
    /* By id, which puts each lease before those inside it, and waiters in their order. */
    VECTOR_SORT(recovery->finds, find_compare);
    if (recovery->finds.count > 1)
        turns_recall(server);
    for (size_t i = 0; i < recovery->finds.count; i++)
        if (!lease_recover(server, &recovery->finds.at[i]))
            lifeline_give_up(recovery->finds.at[i].lifeline);
    for (size_t i = 0; i < recovery->finds.count; i++) {
        struct lease *lease = lease_find(server, recovery->finds.at[i].record->id);
        if (lease)
            lease_review(lease);
    }
}

int recovery_run(struct server *server, struct strbuf *why)
{
    struct recovery recovery = {.server = server};
    ghosts_init(server);
    server->ready = inventory_record_read(server);
    scheduler_touch(&server->scheduler);
    int r = folder_examine(&recovery);
    if (r == 0) {
        leases_recover(&recovery);
        size_t count = recovery.finds.count;
        lease_ids_load(server, count ? recovery.finds.at[count - 1].record->id + 1 : 0);
    }
    free(recovery.finds.at);
    arena_clear(&recovery.arena);
    if (r < 0)
        return strbuf_fail(why, r, "cannot read the leases in %s.d: %s", server->options.socket,
                           strerror(-r));

    if (recovery.before_reboot)
        log_line("%zu leases ended with the reboot", recovery.before_reboot);
    ghosts_seek(server, recovery.fifo_missing);

    size_t held = 0, waiting = 0;
    const struct lease *lease;
    TAILQ_FOREACH (lease, &server->leases.all, link)
        ++*(request_is_held(&lease->request) ? &held : &waiting);
    if (held + waiting) {
        log_line("recovered %zu held and %zu waiting leases", held, waiting);
    } else {
        /*
         * With nobody to keep waiting, the machine is whatever the first scan finds. But the
         * service goes on missing a card that is gone, so that no request falls back in silence.
         */
        server->ready = false;
        for (size_t i = 0; i < server->inventory.devices.count; i++) {
            struct device *device = server->inventory.devices.at[i];
            device->retired |=
                server->options.personal || !*views_identifier(&device->views, PROP_PCI);
        }
        inventory_arrange(&server->inventory);
    }
    server_inventory_changed(server);
    return 0;
}

void recovery_rewrite(struct server *server)
{
    lifelines_forget_files(server);
    history_clear(&server->history);
    server->ids.reserved_until = server->ids.next;
    inventory_record_write(server);
    drains_save(server);
    const struct lease *lease;
    TAILQ_FOREACH (lease, &server->leases.all, link)
        if (lease->lifeline)
            record_write(lease, lease->lifeline);
}
