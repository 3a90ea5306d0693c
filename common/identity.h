/*
 * What tells devices apart. Identifiers are text in one spelling each: "0000:01:00.0", or "01:00.0"
 * from a driver that knows no PCI domain, and UUIDs as lower-case 8-4-4-4-12.
 */
#pragma once

#include "common/units.h"
#include "common/view.h"

#define PCI_NO_DOMAIN (-1)
enum {
    UUID_SIZE = 16
};

struct figure pci_format(int64_t domain, unsigned bus, unsigned device, unsigned function);
/* Accepts the spellings of lspci, sysfs and nvidia-smi. */
int pci_parse(const char *text, struct figure *address);
/* The address without its domain. */
const char *pci_bus_part(const char *address);
/* The address as sysfs and NVML spell it: a missing domain counts as 0. */
struct figure pci_with_domain(const char *address);
/* Whether two addresses can be the same one: a missing domain matches any. "" matches nothing. */
bool pci_matches(const char *a, const char *b);
/* Bus order. A missing domain counts as 0, and "" comes last. */
int pci_compare(const char *a, const char *b);

struct figure uuid_format(const uint8_t bytes[UUID_SIZE]);
/* Accepts any case, with or without dashes and NVIDIA's GPU- or MIG- in front. */
int uuid_parse(const char *text, struct figure *uuid);

/* The short name ("nvidia") for a PCI vendor id, or in a vendor's long name; NULL if unknown. */
const char *vendor_by_id(uint64_t id);
const char *vendor_by_name(const char *name);
/* Whether the view comes from the driver of the device's own vendor. */
bool view_is_native(const struct view *view);

/* Orders by type, vendor and name; 0 means that only identifiers or position tell them apart. */
int view_compare_look(const struct view *a, const struct view *b);
/*
 * Takes the views of one platform in its listing order. Voids the identifiers that are all zeros or
 * repeat, and sets each view's index, and its position among its look-alikes.
 */
int identity_settle(struct view *const *views, size_t count);
