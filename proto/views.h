/* Views as messages. In a series each names only what differs from the one before. */
#pragma once

#include "common/view.h"
#include "proto/arena.h"
#include "proto/cldev.pb-c.h"

#define PROPERTY_BIT(property) (UINT64_C(1) << (property))
#define EVERY_PROPERTY UINT64_MAX
/* What a grant and its record name: enough to find the device again, and to tell people. */
#define IDENTIFYING_PROPERTIES                                                                     \
    (PROPERTY_BIT(PROP_DEVICE) | PROPERTY_BIT(PROP_NAME) | PROPERTY_BIT(PROP_TYPE) |               \
     PROPERTY_BIT(PROP_VENDOR) | PROPERTY_BIT(PROP_PCI) | PROPERTY_BIT(PROP_UUID) |                \
     PROPERTY_BIT(PROP_PLATFORM) | PROPERTY_BIT(PROP_PLATFORM_VERSION) |                           \
     PROPERTY_BIT(PROP_DRIVER) | PROPERTY_BIT(PROP_PLATFORM_INDEX) | PROPERTY_BIT(PROP_INDEX) |    \
     PROPERTY_BIT(PROP_POSITION) | PROPERTY_BIT(PROP_ALIKE))

/* Start with {.properties = ...}. */
struct view_series {
    uint64_t properties; /* a bit for each that is sent */
    const struct view *previous;
};

/* The message points into the view's texts. */
Cldev__View *view_encode(struct arena *arena, struct view_series *series, const struct view *view);
/*
 * Appends the view that `message` describes to the series in `list`. Properties that this version
 * does not know, or knows with another type, are passed over.
 */
int view_decode(struct view_list *list, const Cldev__View *message);
int views_decode(struct view_list *list, Cldev__View *const *messages, size_t count);
