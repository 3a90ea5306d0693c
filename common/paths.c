#include "common/paths.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <link.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/system.h"
#include "install-dirs.h"

struct path path_on_machine(const char *format, ...)
{
    struct path path;
    const char *root = secure_getenv("CLDEV_ROOT");
    size_t end = (size_t)snprintf(path.text, sizeof(path.text), "%.1024s", root ? root : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + end, sizeof(path.text) - end, format, arguments);
    va_end(arguments);
    return path;
}

/* The file of the program or library that this code is linked into. */
static int own_file(char file[PATH_MAX])
{
    Dl_info info;
    struct link_map *map = NULL;
    if (dladdr1((void *)own_file, &info, (void **)&map, RTLD_DL_LINKMAP) && *map->l_name)
        return realpath(map->l_name, file) ? 0 : -errno;
    ssize_t length = readlink("/proc/self/exe", file, PATH_MAX - 1);
    if (length < 0)
        return -errno;
    file[length] = '\0';
    return 0;
}

static bool path_try(struct path *path, const char *dir, const char *between, const char *name)
{
    int length = snprintf(path->text, sizeof(path->text), "%s%s/%s", dir, between, name);
    return length < (int)sizeof(path->text) && access(path->text, F_OK) == 0;
}

/* Tries where `to` would be, if `here` is where `from` has been moved to. */
static bool path_try_moved(struct path *path, char *here, const char *from, const char *to,
                           const char *name)
{
    size_t common = 0, length = strlen(here);
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        if (from[i] == '/')
            common = i;
    size_t tail = strlen(from + common);
    if (length < tail || strcmp(here + length - tail, from + common) != 0)
        return false;
    here[length - tail] = '\0';
    bool found = path_try(path, here, to + common, name);
    here[length - tail] = '/';
    return found;
}

int path_of_part(enum install_dir dir, const char *name, struct path *path)
{
    static const char *const installed[] = {BINDIR, PKGLIBEXECDIR, LIBDIR, PKGLIBDIR};
    char file[PATH_MAX];
    if (own_file(file) == 0) {
        char *here = dirname(file);
        for (size_t own = 0; own < COUNT(installed); own++)
            if (path_try_moved(path, here, installed[own], installed[dir], name))
                return 0;
        /* In the build tree the programs are side by side, and libtool keeps libraries in .libs. */
        if (strcmp(strrchr(here, '/'), "/.libs") == 0)
            here = dirname(here);
        if (path_try(path, here, dir >= DIR_LIB ? "/.libs" : "", name))
            return 0;
    }
    return path_try(path, installed[dir], "", name) ? 0 : -ENOENT;
}

struct path path_system_socket(void)
{
    return path_on_machine("%s", SYSTEM_SOCKET);
}

struct path path_personal_dir(void)
{
    return path_on_machine("/tmp/cldev-%u", geteuid());
}

struct path path_personal_socket(void)
{
    return path_on_machine("/tmp/cldev-%u/socket", geteuid());
}

int path_to_address(const char *path, struct sockaddr_un *address, struct strbuf *why)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof(address->sun_path))
        return strbuf_fail(why, -ENAMETOOLONG,
                           "the socket path %s is too long: the limit is %zu bytes", path,
                           sizeof(address->sun_path) - 1);
    memcpy(address->sun_path, path, strlen(path));
    return 0;
}

int personal_dir_check(struct strbuf *why)
{
    struct path dir = path_personal_dir();
    struct stat status;
    if (lstat(dir.text, &status) < 0)
        return strbuf_fail(why, -errno, "%s: %m", dir.text);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077))
        return strbuf_fail(
            why, -EPERM,
            "%s is not a private folder of yours (owner %u, mode %03o), so it is not "
            "trusted; remove it, or have root remove it",
            dir.text, status.st_uid, status.st_mode & 0777);
    return 0;
}

int personal_claim(struct strbuf *why)
{
    /*
     * Each user read-locks the byte at their uid in /tmp itself, and then looks for anyone else's
     * lock. Unlike a lock file, the folder cannot be removed or made unreadable by another user.
     */
    struct path path = path_on_machine("/tmp");
    AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    off_t own = (off_t)geteuid() + 1;
    struct flock lock = {.l_type = F_RDLCK, .l_start = own, .l_len = 1};
    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) < 0)
        return strbuf_fail(why, -errno, "cannot lock %s: %m", path.text);

    struct flock others[] = {{.l_type = F_WRLCK, .l_start = 0, .l_len = own},
                             {.l_type = F_WRLCK, .l_start = own + 1}};
    for (size_t i = 0; i < COUNT(others); i++)
        if (fcntl(fd, F_OFD_GETLK, &others[i]) == 0 && others[i].l_type != F_UNLCK)
            return strbuf_fail(why, -EUSERS,
                               "user %lld already runs a personal cldevd on this machine, and a "
                               "second one could grant the same device. To share the machine, "
                               "install the service: systemctl enable --now cldevd.socket",
                               (long long)others[i].l_start - 1);
    return fd_take(&fd);
}
