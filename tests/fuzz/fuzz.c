#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "common/identity.h"
#include "common/system.h"
#include "common/text.h"

const char *fuzz_socket(void)
{
    static char folder[] = "/dev/shm/cldev-fuzz-XXXXXX", *socket;
    if (!socket)
        socket = xformat("%s/socket", (char *)must(mkdtemp(folder)));
    return socket;
}

void fuzz_server_open(struct server *server)
{
    AUTO_STRBUF struct strbuf why = {0};
    if (server_init(server,
                    &(struct server_options){.socket = fuzz_socket(), .config = "/dev/null"},
                    &why) < 0 ||
        runtime_open(server, &why) < 0)
        abort();
    free(server->jobs.probe);
    server->jobs.probe = xstrdup("");
    snprintf(server->runtime.boot_id, sizeof(server->runtime.boot_id), "b");
    drains_load(server);
    /* So that it does not read /proc/locks, which is slow, for every input. */
    file_replace(server->runtime.leases_dir, "whole", "", 0, false);
}

void fuzz_server_furnish(struct server *server)
{
    static const char *const rows[][3] = {{"gpu", "a", "0000:01:00.0"},
                                          {"gpu", "a", "0000:02:00.0"},
                                          {"cpu", "a", ""},
                                          {"gpu", "b", "02:00.0"}};
    CLEANUP(view_list_clear) struct view_list views = {0};
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct view *view = view_new(NULL);
        view_set_text(view, PROP_TYPE, rows[i][0]);
        view_set_text(view, PROP_DRIVER, rows[i][1]);
        view_set_text(view, PROP_PCI, rows[i][2]);
        view_set_text(view, PROP_VENDOR, "intel");
        view_set_text(view, PROP_PLATFORM_VENDOR, "Intel");
        view_set_number(view, PROP_MEMORY, 8000000000);
        view_list_push(&views, view);
    }
    identity_settle(views.at, 3);
    identity_settle(views.at + 3, 1);
    inventory_update(&server->inventory, &views);
    server->ready = true;
    server_inventory_changed(server);
}

static int entry_remove(const char *path, const struct stat *status, int kind, struct FTW *where)
{
    return remove(path);
}

void fuzz_server_close(struct server *server)
{
    server_clear(server);
    AUTO_FREE char *folder = xstrdup(fuzz_socket());
    *strrchr(folder, '/') = '\0';
    nftw(folder, entry_remove, 8, FTW_DEPTH | FTW_PHYS);
}

void fuzz_check_clean(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        AUTO_FREE char *clean = text_clean(line);
        if (strcmp(clean, line) != 0)
            abort();
    }
}
