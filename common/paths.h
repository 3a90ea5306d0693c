/* Where cldev's programs and sockets are. */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <sys/un.h>

#include "common/strbuf.h"

struct path {
    char text[PATH_MAX];
};

/*
 * A path of the machine, such as /sys/class/drm or the default sockets. CLDEV_ROOT is put in front
 * where it is set, so that a test can stand up a whole made-up machine.
 */
struct path path_on_machine(const char *format, ...) PRINTF(1, 2);

enum install_dir {
    DIR_BIN,
    DIR_LIBEXEC,
    DIR_LIB,
    DIR_PKGLIB,
};

/*
 * One of cldev's own files. It is found relative to the program or library that asks, so that an
 * installed tree can be moved and the build tree runs in place.
 */
int path_of_part(enum install_dir dir, const char *name, struct path *path);

struct path path_system_socket(void);
/* The folder is private and local, and unlike XDG_RUNTIME_DIR it outlasts a logout. */
struct path path_personal_dir(void);
struct path path_personal_socket(void);
int path_to_address(const char *path, struct sockaddr_un *address, struct strbuf *why);

/* Returns 0 if the personal folder is this user's alone, -ENOENT if there is none. */
int personal_dir_check(struct strbuf *why);
/*
 * Claims the machine for this user's personal daemon, and returns a descriptor that holds the
 * claim. The daemon's clients hold it too, so that it outlasts a crash of the daemon.
 */
int personal_claim(struct strbuf *why);
