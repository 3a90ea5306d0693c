#include "tests/tools/puppet.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

json_t *device_describe(cl_device_id device)
{
    char name[1024] = "", tag[256] = "";
    cl_ulong memory = 0, alloc = 0;
    cl_uint vendor = 0;
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof(name), name, NULL);
    clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof(tag), tag, NULL);
    clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof(memory), &memory, NULL);
    clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(alloc), &alloc, NULL);
    clGetDeviceInfo(device, CL_DEVICE_VENDOR_ID, sizeof(vendor), &vendor, NULL);
    return json_pack("{so?sssIsIsI}", "name", json_string(name), "tag", tag, "memory",
                     (json_int_t)memory, "alloc", (json_int_t)alloc, "vendor_id",
                     (json_int_t)vendor);
}

json_t *context_describe(cl_context context)
{
    size_t size = 0;
    clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, NULL, &size);
    AUTO_FREE cl_device_id *devices = malloc(size + 1);
    clGetContextInfo(context, CL_CONTEXT_DEVICES, size, devices, NULL);
    json_t *list = json_array();
    for (size_t i = 0; i < size / sizeof(cl_device_id) && i < 64; i++)
        json_array_append_new(list, device_describe(devices[i]));
    return json_pack("{sosI}", "devices", list, "count", (json_int_t)(size / sizeof(cl_device_id)));
}

static json_t *descriptors_close(char **words)
{
    closefrom(3);
    return json_object();
}

int puppet_main(const struct verb *verbs)
{
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    for (ssize_t length; (length = getline(&line, &room, stdin)) > 0;) {
        line[length - 1] = '\0';
        char *words[8], *rest = line;
        for (size_t i = 0; i < COUNT(words); i++)
            words[i] = rest ? strsep(&rest, "\t") : "";
        const struct verb *verb = verbs;
        while (verb->name && strcmp(verb->name, words[0]) != 0)
            verb++;
        if (!verb->name && strcmp(words[0], "close_all") != 0)
            return EXIT_FAILURE;
        json_auto_t *answer = (verb->name ? verb->run : descriptors_close)(words + 1);
        json_dumpf(answer, stdout, JSON_ENCODE_ANY);
        putchar('\n');
        fflush(stdout);
    }
    return EXIT_SUCCESS;
}
