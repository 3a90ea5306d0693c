#include "common/identity.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"

struct figure pci_format(int64_t domain, unsigned bus, unsigned device, unsigned function)
{
    struct figure address;
    int end = 0;
    if (domain != PCI_NO_DOMAIN)
        end = snprintf(address.text, 16, "%04x:", (unsigned)domain);
    snprintf(address.text + end, 32, "%02x:%02x.%x", bus, device, function);
    return address;
}

int pci_parse(const char *text, struct figure *address)
{
    unsigned long fields[3], function = 0;
    size_t count = 0;
    for (;; text++) {
        size_t digits = strspn(text, HEX_DIGITS);
        if (digits == 0 || digits > 8 || count == COUNT(fields))
            return -EINVAL;
        fields[count++] = strtoul(text, NULL, 16);
        text += digits;
        if (*text != ':')
            break;
    }
    if (text[0] == '.' && text[1] >= '0' && text[1] <= '7') {
        function = (unsigned long)(text[1] - '0');
        text += 2;
    }
    if (*text || count < 2 || fields[count - 2] > 0xff || fields[count - 1] > 0x1f)
        return -EINVAL;
    *address =
        pci_format(count == 3 ? (int64_t)fields[0] : PCI_NO_DOMAIN, (unsigned)fields[count - 2],
                   (unsigned)fields[count - 1], (unsigned)function);
    return 0;
}

const char *pci_bus_part(const char *address)
{
    const char *colon = strchr(address, ':');
    return colon && strchr(colon + 1, ':') ? colon + 1 : address;
}

struct figure pci_with_domain(const char *address)
{
    struct figure full;
    snprintf(full.text, sizeof(full.text), "%s%s", pci_bus_part(address) == address ? "0000:" : "",
             address);
    return full;
}

bool pci_matches(const char *a, const char *b)
{
    const char *a_bus = pci_bus_part(a), *b_bus = pci_bus_part(b);
    return *a && (a == a_bus || b == b_bus ? strcmp(a_bus, b_bus) : strcmp(a, b)) == 0;
}

int pci_compare(const char *a, const char *b)
{
    if (!*a || !*b)
        return ORDER(!*a, !*b);
    const char *a_bus = pci_bus_part(a), *b_bus = pci_bus_part(b);
    unsigned long a_domain = a == a_bus ? 0 : strtoul(a, NULL, 16);
    unsigned long b_domain = b == b_bus ? 0 : strtoul(b, NULL, 16);
    return a_domain != b_domain ? ORDER(a_domain, b_domain) : strcmp(a_bus, b_bus);
}

struct figure uuid_format(const uint8_t bytes[UUID_SIZE])
{
    struct figure uuid = {""};
    char *at = uuid.text;
    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *at++ = '-';
        *at++ = HEX_DIGITS[bytes[i] >> 4];
        *at++ = HEX_DIGITS[bytes[i] & 15];
    }
    return uuid;
}

int uuid_parse(const char *text, struct figure *uuid)
{
    if (strncasecmp(text, "GPU-", 4) == 0 || strncasecmp(text, "MIG-", 4) == 0)
        text += 4;
    uint8_t bytes[UUID_SIZE];
    for (size_t i = 0; i < UUID_SIZE; i++, text += 2) {
        text += *text == '-';
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
            return -EINVAL;
        bytes[i] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    if (*text)
        return -EINVAL;
    *uuid = uuid_format(bytes);
    return 0;
}

static const struct {
    const char *name;
    uint64_t id;
    const char *long_name; /* a part of it, where the short name is none */
} vendors[] = {
    {"nvidia", 0x10de, NULL}, {"amd", 0x1002, "advanced micro"}, {"amd", 0x1022, NULL},
    {"intel", 0x8086, NULL},  {"qualcomm", 0x5143, NULL},        {"imagination", 0x1010, NULL},
    {"apple", 0x106b, NULL},  {"broadcom", 0x14e4, NULL},        {"xilinx", 0x10ee, NULL},
    {"arm", 0x13b5, NULL},
};

const char *vendor_by_id(uint64_t id)
{
    for (size_t i = 0; i < COUNT(vendors); i++)
        if (vendors[i].id == id)
            return vendors[i].name;
    return NULL;
}

const char *vendor_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT(vendors); i++)
        if (strcasestr(name, vendors[i].name) ||
            (vendors[i].long_name && strcasestr(name, vendors[i].long_name)))
            return vendors[i].name;
    return NULL;
}

bool view_is_native(const struct view *view)
{
    const char *maker = vendor_by_name(view_text(view, PROP_PLATFORM_VENDOR));
    return maker && view_is(view, PROP_VENDOR, maker);
}

int view_compare_look(const struct view *a, const struct view *b)
{
    int order = view_compare(a, b, PROP_TYPE);
    if (order == 0)
        order = view_compare(a, b, PROP_VENDOR);
    return order ? order : view_compare(a, b, PROP_NAME);
}

/* `key` is an identifier, or PROP_POSITION for a view's look. */
static int key_compare(const struct view *a, const struct view *b, enum property key)
{
    return key == PROP_POSITION ? view_compare_look(a, b) : view_compare(a, b, key);
}

static int sort_compare(const void *left, const void *right, void *key)
{
    const struct view *a = *(struct view *const *)left, *b = *(struct view *const *)right;
    int order = key_compare(a, b, *(enum property *)key);
    return order ? order : view_compare(a, b, PROP_INDEX);
}

static void run_settle(struct view **run, size_t count, enum property key)
{
    const char *identifier = key == PROP_POSITION ? "" : view_text(run[0], key);
    bool zeros = identifier[strspn(identifier, "0:.-")] == '\0';
    for (size_t i = 0; i < count; i++) {
        if (key == PROP_POSITION) {
            view_set_number(run[i], PROP_POSITION, i);
            view_set_number(run[i], PROP_ALIKE, count);
        } else if (zeros || count > 1) {
            if (key == PROP_PCI && !zeros)
                view_set_text(run[i], PROP_PCI_SHARED, view_text(run[i], PROP_PCI));
            view_unset(run[i], key);
        }
    }
}

int identity_settle(struct view *const *views, size_t count)
{
    AUTO_FREE struct view **sorted = calloc(count + 1, sizeof(*sorted));
    if (!sorted)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = views[i];
        view_set_number(views[i], PROP_INDEX, i);
    }

    enum property keys[] = {PROP_UUID, PROP_PCI, PROP_POSITION};
    for (size_t k = 0; k < COUNT(keys); k++) {
        qsort_r(sorted, count, sizeof(*sorted), sort_compare, &keys[k]);
        for (size_t start = 0, end = 0; start < count; start = end) {
            while (end < count && key_compare(sorted[start], sorted[end], keys[k]) == 0)
                end++;
            run_settle(sorted + start, end - start, keys[k]);
        }
    }
    return 0;
}
