/* A probe's answer: the input is frames, each one driver's, applied as two scans with a lease
 * between. */
#include "daemon/core/merge.h"
#include "proto/frame.h"
#include "tests/fuzz/fuzz.h"

static void scan_apply(struct inventory *inventory, const uint8_t *data, size_t size, int skipped)
{
    AUTO_ARENA struct arena arena = {0};
    CLEANUP(view_list_clear) struct view_list all = {0};
    size_t length;
    for (int driver = 0; driver < 4 && frame_peek(data, size, size, &length) > 0; driver++) {
        Cldev__DriverStatus status = CLDEV__DRIVER_STATUS__INIT;
        struct driver_entry entry = {.library = (char[]){(char)('a' + driver), '\0'}};
        struct scan_part part = {.entry = &entry, .status = &status};
        if (driver != skipped)
            scan_answer_read(&arena, data + FRAME_HEADER, length, &part);
        fuzz_check_clean(status.message);
        for (size_t i = 0; i < part.views.count; i++) {
            fuzz_check_clean(view_title(part.views.at[i]));
            views_add(&all, part.views.at[i]);
        }
        view_list_clear(&part.views);
        data += FRAME_HEADER + length;
        size -= FRAME_HEADER + length;
    }
    inventory_update(inventory, &all);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(inventory_clear) struct inventory inventory = {0};
    scan_apply(&inventory, data, size, 1);
    if (inventory.devices.count)
        inventory.devices.at[0]->leases = 1;
    scan_apply(&inventory, data, size, 0);
    for (size_t i = 0; i < inventory.listed.count; i++) {
        if (inventory_find(&inventory, inventory.listed.at[i]->id) != inventory.listed.at[i])
            abort();
        if (!*device_identity(inventory.listed.at[i]))
            abort();
    }
    return 0;
}
