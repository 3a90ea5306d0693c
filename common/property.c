#include "common/property.h"

#include <CL/cl_ext.h>
#include <strings.h>

#define STRING(name) .source = SOURCE_STRING, .query = (name)
#define INTEGER(name) .source = SOURCE_INTEGER, .query = (name)
#define PLATFORM(name) .source = SOURCE_PLATFORM, .query = (name)

const struct property_row property_table[PROP_COUNT] = {
    [PROP_DEVICE] = {"device", TYPE_TEXT, ROLE_WHICH, .naming = true},
    [PROP_NAME] = {"name", TYPE_TEXT, ROLE_WHICH, STRING(CL_DEVICE_NAME), .naming = true},
    [PROP_BOARD] = {"board", TYPE_TEXT, STRING(CL_DEVICE_BOARD_NAME_AMD),
                    .extension = "cl_amd_device_attribute_query"},
    [PROP_TYPE] = {"type", TYPE_TEXT, .role = ROLE_WHICH},
    [PROP_INTEGRATED] = {"integrated", TYPE_FLAG, .role = ROLE_WHICH},
    [PROP_VENDOR] = {"vendor", TYPE_TEXT, .role = ROLE_WHICH},
    [PROP_VENDOR_NAME] = {"vendor_name", TYPE_TEXT, STRING(CL_DEVICE_VENDOR)},
    [PROP_VENDOR_ID] = {"vendor_id", TYPE_NUMBER, INTEGER(CL_DEVICE_VENDOR_ID)},
    [PROP_EXT] = {"ext", TYPE_WORDS, ROLE_ABLE, STRING(CL_DEVICE_EXTENSIONS)},
    [PROP_PCI] = {"pci", TYPE_TEXT, ROLE_WHICH, .physical = true, .naming = true},
    /* An address that several devices of one platform report, and that so identifies none. */
    [PROP_PCI_SHARED] = {"pci_shared", .type = TYPE_TEXT},
    [PROP_UUID] = {"uuid", TYPE_TEXT, ROLE_WHICH, .physical = true, .naming = true},
    /* The name under which what is stored about the device outlasts a reboot. */
    [PROP_IDENTITY] = {"identity", .type = TYPE_TEXT},
    [PROP_MEMORY] = {"memory", TYPE_SIZE, ROLE_ABLE, INTEGER(CL_DEVICE_GLOBAL_MEM_SIZE)},
    [PROP_ALLOC] = {"alloc", TYPE_SIZE, ROLE_ABLE, INTEGER(CL_DEVICE_MAX_MEM_ALLOC_SIZE)},
    [PROP_LOCAL] = {"local", TYPE_SIZE, ROLE_ABLE, INTEGER(CL_DEVICE_LOCAL_MEM_SIZE)},
    [PROP_UNITS] = {"units", TYPE_NUMBER, ROLE_ABLE, INTEGER(CL_DEVICE_MAX_COMPUTE_UNITS)},
    [PROP_CLOCK] = {"clock", TYPE_NUMBER, INTEGER(CL_DEVICE_MAX_CLOCK_FREQUENCY)},
    [PROP_WORK_GROUP] = {"work_group", TYPE_NUMBER, INTEGER(CL_DEVICE_MAX_WORK_GROUP_SIZE)},
    [PROP_FP64] = {"fp64", TYPE_FLAG, .role = ROLE_ABLE},
    [PROP_FP16] = {"fp16", TYPE_FLAG, .role = ROLE_ABLE},
    [PROP_IMAGES] = {"images", TYPE_FLAG, ROLE_ABLE, INTEGER(CL_DEVICE_IMAGE_SUPPORT)},
    [PROP_DISPLAY] = {"display", TYPE_FLAG, .role = ROLE_ABLE},
    [PROP_WATCHDOG] = {"watchdog", TYPE_FLAG, INTEGER(CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV),
                       .extension = "cl_nv_device_attribute_query"},
    [PROP_UNIFIED] = {"unified_memory", TYPE_FLAG, INTEGER(CL_DEVICE_HOST_UNIFIED_MEMORY)},
    [PROP_AVAILABLE] = {"available", TYPE_FLAG, INTEGER(CL_DEVICE_AVAILABLE)},
    [PROP_COMPILER] = {"compiler", TYPE_FLAG, INTEGER(CL_DEVICE_COMPILER_AVAILABLE)},
    [PROP_OPENCL] = {"opencl", TYPE_DECIMAL, .role = ROLE_ABLE},
    [PROP_VERSION] = {"version", TYPE_TEXT, STRING(CL_DEVICE_VERSION)},
    [PROP_C_VERSION] = {"c_version", TYPE_TEXT, STRING(CL_DEVICE_OPENCL_C_VERSION)},
    [PROP_GFLOPS] = {"gflops", TYPE_DECIMAL, .role = ROLE_ABLE},
    [PROP_GFLOPS64] = {"gflops64", TYPE_DECIMAL, .role = ROLE_ABLE},
    [PROP_BANDWIDTH] = {"bandwidth", TYPE_DECIMAL, .role = ROLE_ABLE},
    /* False while the three figures above are estimates. */
    [PROP_MEASURED] = {"measured", .type = TYPE_FLAG},
    [PROP_TAG] = {"tag", TYPE_WORDS, .role = ROLE_ABLE},
    [PROP_PLATFORM] = {"platform", TYPE_TEXT, ROLE_WHICH, PLATFORM(CL_PLATFORM_NAME),
                       .naming = true},
    [PROP_PLATFORM_VENDOR] = {"platform_vendor", TYPE_TEXT, PLATFORM(CL_PLATFORM_VENDOR)},
    [PROP_PLATFORM_VERSION] = {"platform_version", TYPE_TEXT, PLATFORM(CL_PLATFORM_VERSION)},
    /* The driver's library, as its .icd file names it. */
    [PROP_DRIVER] = {"driver", .type = TYPE_TEXT},
    [PROP_DRIVER_VERSION] = {"driver_version", TYPE_TEXT, STRING(CL_DRIVER_VERSION)},
    /* The platform's place in its driver, and the view's in its platform. */
    [PROP_PLATFORM_INDEX] = {"platform_index", .type = TYPE_NUMBER},
    [PROP_INDEX] = {"index", .type = TYPE_NUMBER},
    /* The view's place among its platform's look-alikes, and how many of them there are. */
    [PROP_POSITION] = {"position", .type = TYPE_NUMBER},
    [PROP_ALIKE] = {"alike", .type = TYPE_NUMBER},
    /* Why the view is not granted at present. */
    [PROP_FAULT] = {"fault", .type = TYPE_TEXT},
};

enum property property_find(const char *name)
{
    enum property property = 0;
    while (property < PROP_COUNT && strcasecmp(property_table[property].name, name) != 0)
        property++;
    return property;
}
