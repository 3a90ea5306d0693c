#include "daemon/server/drivers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/paths.h"
#include "common/system.h"
#include "common/text.h"

#define NVIDIA_LIBRARY "libnvidia-opencl.so"

enum {
    DRIVERS_MAX = 64
};

static void entry_add(struct driver_list *list, const char *library, const char *file,
                      const char *problem)
{
    for (size_t i = 0; i < list->entries.count; i++)
        if (!problem && strcmp(list->entries.at[i].library, library) == 0)
            return;
    if (list->entries.count < DRIVERS_MAX)
        VECTOR_PUSH(list->entries,
                    ((struct driver_entry){xstrdup(library), file ? xstrdup(file) : NULL,
                                           problem ? xstrdup(problem) : NULL, false}));
}

static void file_add(struct driver_list *list, const char *file)
{
    char library[PATH_MAX] = "";
    int r = file_read_line(library, sizeof(library), "%s", file);
    AUTO_FREE char *problem = r < 0      ? xformat("cannot be read: %s", strerror(-r))
                              : *library ? NULL
                                         : xstrdup("names no library");
    entry_add(list, library, file, problem);
}

static bool is_icd_name(const char *name)
{
    size_t length = strlen(name);
    return length > 4 && strcmp(name + length - 4, ".icd") == 0;
}

static void folder_add(struct driver_list *list, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *file = xformat(
            "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", entries[i]->d_name);
        if (is_icd_name(entries[i]->d_name))
            file_add(list, file);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void driver_list_find(struct driver_list *list)
{
    struct path system = path_on_machine("/etc/OpenCL/vendors");
    const char *folder =
        variable("OPENCL_VENDOR_PATH") ? variable("OPENCL_VENDOR_PATH") : system.text;
    const char *chosen = variable("OCL_ICD_VENDORS");
    list->overridden = chosen;
    list->source = xstrdup(chosen ? chosen : folder);

    struct stat status;
    if (!chosen || chosen[strlen(chosen) - 1] == '/' ||
        (stat(chosen, &status) == 0 && S_ISDIR(status.st_mode))) {
        folder_add(list, list->source);
    } else if (is_icd_name(chosen)) {
        AUTO_FREE char *in_folder = xformat("%s/%s", folder, chosen);
        file_add(list, !strchr(chosen, '/') && access(in_folder, F_OK) == 0 ? in_folder : chosen);
    } else {
        entry_add(list, chosen, NULL, NULL);
    }
    if (chosen)
        return;

    AUTO_FREE char *names =
        xstrdup(variable("OCL_ICD_FILENAMES") ? variable("OCL_ICD_FILENAMES") : "");
    for (char *name, *state = NULL; (name = strtok_r(state ? NULL : names, ":", &state));)
        entry_add(list, name, NULL, NULL);

    /* Containers are given NVIDIA's library, but usually not its .icd file. */
    for (size_t i = 0; i < list->entries.count; i++)
        if (strstr(list->entries.at[i].library, NVIDIA_LIBRARY))
            return;
    VECTOR_PUSH(list->entries,
                ((struct driver_entry){xstrdup(NVIDIA_LIBRARY ".1"), NULL, NULL, true}));
}

void driver_list_clear(struct driver_list *list)
{
    for (size_t i = 0; i < list->entries.count; i++) {
        free(list->entries.at[i].library);
        free(list->entries.at[i].file);
        free(list->entries.at[i].problem);
    }
    free(list->entries.at);
    free(list->source);
    *list = (struct driver_list){0};
}

bool driver_is_named(const struct driver_entry *entry, const char *names)
{
    const char *paths[] = {entry->library, entry->file};
    for (size_t i = 0; names && i < COUNT(paths) && paths[i]; i++)
        if (text_has_word(names, paths[i]) || text_has_word(names, basename(paths[i])))
            return true;
    return false;
}
