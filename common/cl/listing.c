/* Reads what a driver says about its devices into views. Nothing that it says is trusted. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/cl/driver.h"
#include "common/identity.h"
#include "common/text.h"

/* NVIDIA's address queries, which Debian's headers lack. */
enum {
    QUERY_NV_BUS = 0x4008,
    QUERY_NV_SLOT = 0x4009,
    QUERY_NV_DOMAIN = 0x400a,
};

struct subject {
    const cl_icd_dispatch *calls;
    cl_platform_id platform;
    cl_device_id device; /* NULL to ask the platform */
};

static cl_int subject_ask(const struct subject *subject, unsigned query, size_t room, void *answer,
                          size_t *size)
{
    if (subject->device)
        return subject->calls->clGetDeviceInfo(subject->device, query, room, answer, size);
    return subject->calls->clGetPlatformInfo(subject->platform, query, room, answer, size);
}

static bool ask_exactly(const struct subject *subject, unsigned query, void *answer, size_t size)
{
    size_t got = size;
    return subject_ask(subject, query, size, answer, &got) == CL_SUCCESS && got == size;
}

static bool ask_integer(const struct subject *subject, unsigned query, uint64_t *number)
{
    union {
        uint32_t narrow;
        uint64_t wide;
    } answer = {.wide = 0};
    size_t size = 0;
    if (subject_ask(subject, query, 0, NULL, &size) != CL_SUCCESS || (size != 4 && size != 8) ||
        !ask_exactly(subject, query, &answer, size))
        return false;
    *number = size == 4 ? answer.narrow : answer.wide;
    return true;
}

static void string_read(const struct subject *subject, struct view *view, enum property property)
{
    unsigned query = property_table[property].query;
    size_t size = 0;
    bool sized = subject_ask(subject, query, 0, NULL, &size) == CL_SUCCESS && size <= ANSWER_MAX;
    AUTO_FREE char *answer = sized ? calloc(size + 1, 1) : NULL;
    if (!answer || subject_ask(subject, query, size, answer, NULL) != CL_SUCCESS) {
        view_unset(view, property);
        return;
    }
    char *text = text_trim(answer);
    if (property_table[property].type == TYPE_WORDS) {
        for (char *blank = text; (blank = strpbrk(blank, "\t\r\n"));)
            *blank = ' ';
    } else {
        text[strnlen(text, 256)] = '\0';
    }
    view_set_text(view, property, text);
}

static bool has_extension(const struct view *view, const char *extension)
{
    const char *list = view_text(view, PROP_EXT);
    return strstr(list, extension) && text_has_word(list, extension);
}

static void rows_read(const struct subject *subject, struct view *view, bool needing_extension)
{
    for (enum property property = 0; property < PROP_COUNT; property++) {
        const struct property_row *row = &property_table[property];
        uint64_t number;
        if ((row->source != SOURCE_STRING && row->source != SOURCE_INTEGER) ||
            needing_extension != (row->extension != NULL))
            continue;
        bool offered = !row->extension || has_extension(view, row->extension);
        if (offered && row->source == SOURCE_STRING)
            string_read(subject, view, property);
        else if (offered && ask_integer(subject, row->query, &number))
            view_set_number(view, property, number);
        else
            view_unset(view, property);
    }
}

static struct figure address_read(const struct subject *subject, const struct view *view)
{
    cl_device_pci_bus_info_khr info;
    if (has_extension(view, "cl_khr_pci_bus_info") &&
        ask_exactly(subject, CL_DEVICE_PCI_BUS_INFO_KHR, &info, sizeof(info)))
        return pci_format(info.pci_domain, info.pci_bus, info.pci_device, info.pci_function);

    uint64_t domain, bus, slot;
    if (has_extension(view, "cl_nv_device_attribute_query") &&
        ask_integer(subject, QUERY_NV_BUS, &bus) && ask_integer(subject, QUERY_NV_SLOT, &slot)) {
        /* The slot is the plain device number, with no function packed into it. */
        bool has_domain = ask_integer(subject, QUERY_NV_DOMAIN, &domain);
        return pci_format(has_domain ? (uint32_t)domain : (int64_t)PCI_NO_DOMAIN, (unsigned)bus,
                          (unsigned)slot, 0);
    }

    /* AMD declares the last three as signed, which turns buses from 0x80 up negative. */
    struct {
        cl_uint type;
        uint8_t unused[17], bus, device, function;
    } topology;
    if (has_extension(view, "cl_amd_device_attribute_query") &&
        ask_exactly(subject, CL_DEVICE_TOPOLOGY_AMD, &topology, sizeof(topology)) &&
        topology.type == 1)
        return pci_format(PCI_NO_DOMAIN, topology.bus, topology.device, topology.function);
    return (struct figure){""};
}

static void identifiers_read(const struct subject *subject, struct view *view)
{
    struct figure address = {""}, uuid = {""};
    uint8_t bytes[UUID_SIZE];
    if (!view_is(view, PROP_TYPE, "cpu") && !view_is(view, PROP_TYPE, "emulator"))
        pci_parse(address_read(subject, view).text, &address);
    if (has_extension(view, "cl_khr_device_uuid") &&
        ask_exactly(subject, CL_DEVICE_UUID_KHR, bytes, sizeof(bytes)))
        uuid = uuid_format(bytes);
    view_set_text(view, PROP_PCI, address.text);
    view_set_text(view, PROP_UUID, uuid.text);
}

static const char *type_read(const struct subject *subject, const struct view *view)
{
    const uint64_t every = CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR;
    uint64_t bits = 0;
    ask_integer(subject, CL_DEVICE_TYPE, &bits);
    if ((bits & every) == every || strcasestr(view_text(view, PROP_PLATFORM), "emulation platform"))
        return "emulator";
    return bits & CL_DEVICE_TYPE_GPU ? "gpu" : bits & CL_DEVICE_TYPE_CPU ? "cpu" : "accelerator";
}

static void vendor_derive(struct view *view)
{
    const char *name = view_text(view, PROP_VENDOR_NAME);
    /* A CPU's vendor id can be anything. */
    const char *vendor =
        view_is(view, PROP_TYPE, "cpu") ? NULL : vendor_by_id(view_number(view, PROP_VENDOR_ID));
    if (!vendor)
        vendor = vendor_by_name(name);
    char word[32] = "";
    for (size_t i = 0; isalnum((unsigned char)name[i]) && i < sizeof(word) - 1; i++)
        word[i] = (char)tolower((unsigned char)name[i]);
    view_set_text(view, PROP_VENDOR, vendor ? vendor : *word ? word : "unknown");
}

static void version_derive(struct view *view)
{
    const char *text = view_text(view, PROP_VERSION);
    uint64_t version;
    view_unset(view, PROP_OPENCL);
    if (strncmp(text, "OpenCL ", 7) != 0)
        return;
    AUTO_FREE char *number = strndup(text + 7, strspn(text + 7, "0123456789."));
    if (number && decimal_parse(number, &version) == 0)
        view_set_number(view, PROP_OPENCL, version);
}

static void device_read(const struct subject *subject, struct view *view)
{
    rows_read(subject, view, false);
    rows_read(subject, view, true);
    view_set_text(view, PROP_TYPE, type_read(subject, view));
    identifiers_read(subject, view);
    vendor_derive(view);
    version_derive(view);
    view_set_number(view, PROP_INTEGRATED,
                    view_is(view, PROP_TYPE, "gpu") && view_number(view, PROP_UNIFIED));
    view_set_number(view, PROP_FP64,
                    has_extension(view, "cl_khr_fp64") || has_extension(view, "cl_amd_fp64"));
    view_set_number(view, PROP_FP16, has_extension(view, "cl_khr_fp16"));
}

void platform_read(const cl_icd_dispatch *calls, cl_platform_id platform, struct view *view)
{
    for (enum property property = 0; property < PROP_COUNT; property++)
        if (property_table[property].source == SOURCE_PLATFORM)
            string_read(&(struct subject){calls, platform, NULL}, view, property);
}

static int views_read(const cl_icd_dispatch *calls, cl_platform_id platform, cl_uint count,
                      struct listing *listing)
{
    struct view_list *views = &listing->views;
    for (cl_uint i = 0; i < count; i++) {
        /* Starting from the neighbour shares the texts that are the same. */
        int r = view_list_push(views, view_new(i ? views->at[i - 1] : NULL));
        if (r < 0)
            return r;
        if (i == 0)
            platform_read(calls, platform, views->at[0]);
        device_read(&(struct subject){calls, platform, listing->devices[i]}, views->at[i]);
    }
    return identity_settle(views->at, views->count);
}

int listing_read(const cl_icd_dispatch *calls, cl_platform_id platform, struct listing *listing,
                 struct strbuf *why)
{
    cl_uint count = 0;
    cl_int error = calls->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &count);
    if (error == CL_DEVICE_NOT_FOUND || error == CL_PLATFORM_NOT_FOUND_KHR ||
        (error == CL_SUCCESS && count == 0))
        return 0;
    if (error == CL_SUCCESS && count > DEVICES_MAX)
        return strbuf_fail(why, -EPROTO, "claims to have %u devices", count);
    if (error == CL_SUCCESS) {
        listing->devices = calloc(count, sizeof(cl_device_id));
        if (!listing->devices)
            return strbuf_fail(why, -ENOMEM, "cannot be listed: out of memory");
        error = calls->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, listing->devices, NULL);
    }
    if (error != CL_SUCCESS)
        return strbuf_fail(why, -EPROTO, "fails to list its devices (OpenCL error %d)", error);
    for (cl_uint i = 0; i < count; i++)
        if (!listing->devices[i])
            return strbuf_fail(why, -EPROTO, "lists a null device");
    if (views_read(calls, platform, count, listing) < 0)
        return strbuf_fail(why, -ENOMEM, "cannot be listed: out of memory");
    return 0;
}

void listing_clear(struct listing *listing)
{
    free(listing->devices);
    listing->devices = NULL;
    view_list_clear(&listing->views);
}
