#include "daemon/server/bus.h"

#include <string.h>

#include "common/identity.h"
#include "daemon/core/merge.h"

static bool views_are_at(const struct view_list *views, const Cldev__BusGpu *gpu)
{
    return view_is(views->at[0], PROP_VENDOR, gpu->vendor) &&
           (pci_matches(views_identifier(views, PROP_PCI), gpu->pci) ||
            pci_matches(views_identifier(views, PROP_PCI_SHARED), gpu->pci));
}

/* Marks the GPUs that the views can be, and returns whether any of those drives a display. */
static bool views_place(Cldev__Machine *machine, const struct view_list *views)
{
    bool addressed =
        *views_identifier(views, PROP_PCI) || *views_identifier(views, PROP_PCI_SHARED);
    bool display = false, counted = false;
    for (size_t i = 0; machine && view_is(views->at[0], PROP_TYPE, "gpu") && i < machine->n_gpus;
         i++) {
        Cldev__BusGpu *gpu = machine->gpus[i];
        if (addressed ? !views_are_at(views, gpu)
                      : !view_is(views->at[0], PROP_VENDOR, gpu->vendor))
            continue;
        display |= gpu->display;
        /* A view without an address accounts for one card of its vendor. */
        if (addressed || (!counted && !gpu->listed))
            gpu->listed = counted = true;
    }
    return display;
}

void bus_apply(Cldev__Machine *machine, bool whole, struct inventory *inventory)
{
    /* Those with an address first, so that the others take the cards that are left. */
    for (int addressed = 1; addressed >= 0; addressed--)
        for (size_t i = 0; i < inventory->listed.count; i++) {
            const struct view_list *views = &inventory->listed.at[i]->views;
            if (inventory->listed.at[i]->lost ||
                addressed != (*views_identifier(views, PROP_PCI) != '\0'))
                continue;
            bool display = views_place(machine, views);
            for (size_t j = 0; j < views->count; j++)
                display |= view_number(views->at[j], PROP_WATCHDOG) != 0;
            for (size_t j = 0; j < views->count; j++)
                view_set_number(views->at[j], PROP_DISPLAY, display);
        }

    view_list_clear(&inventory->unlisted);
    for (size_t i = 0; whole && machine && i < machine->n_gpus; i++) {
        const Cldev__BusGpu *gpu = machine->gpus[i];
        /* One that is passed to a virtual machine is not this machine's. */
        if (gpu->listed || strcmp(gpu->kernel_driver, "vfio-pci") == 0)
            continue;
        struct view *view = must(view_new(NULL));
        view_set_text(view, PROP_TYPE, "gpu");
        view_set_text(view, PROP_VENDOR, gpu->vendor);
        view_set_text(view, PROP_PCI, gpu->pci);
        /* Intel's integrated GPUs are always there; any other may be a card. */
        view_set_number(view, PROP_INTEGRATED,
                        strcmp(gpu->vendor, "intel") == 0 && pci_matches(gpu->pci, "00:02.0"));
        view_list_push(&inventory->unlisted, view);
    }
}
