#include "common/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "common/strbuf.h"
#include "common/text.h"

int fd_off_stdio(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    AUTO_CLOSE int low = fd;
    return fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

int64_t clock_now(void)
{
    return clock_read(CLOCK_BOOTTIME);
}

int64_t clock_wall(void)
{
    return clock_read(CLOCK_REALTIME);
}

int64_t clock_boot_time(void)
{
    static _Thread_local int64_t known;
    int64_t now = clock_wall() - clock_now();
    if (llabs(now - known) > SECOND / 10) /* the wall clock was set */
        known = now;
    return known;
}

int clock_timeout(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    int64_t left = deadline - clock_now();
    return left < 0 ? 0 : (int)LESSER(left, INT_MAX);
}

int file_read(int dir, const char *path, size_t limit, char **data, size_t *size)
{
    /* O_NONBLOCK, so that a FIFO in a file's place cannot hang the reader. */
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return -errno;

    AUTO_STRBUF struct strbuf content = {0};
    for (;;) {
        char *room = strbuf_reserve(&content, GREATER(content.length, 4096));
        if (!room)
            return -ENOMEM;
        ssize_t got = read(fd, room, GREATER(content.length, 4096));
        if (got < 0 && errno != EINTR)
            return -errno;
        strbuf_commit(&content, got < 0 ? 0 : (size_t)got);
        if (content.length > limit)
            return -EFBIG;
        if (got == 0)
            break;
    }
    if (size)
        *size = content.length;
    *data = TAKE(content.data);
    return 0;
}

int file_read_line(char *line, size_t size, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : read(fd, line, size - 1);
    if (got < 0)
        return -errno;
    line[got] = '\0';
    line[strcspn(line, "\n")] = '\0';
    const char *trimmed = text_trim(line);
    memmove(line, trimmed, strlen(trimmed) + 1);
    return 0;
}

int file_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t wrote = write(fd, (const char *)data + done, size - done);
        if (wrote < 0 && errno != EINTR)
            return -errno;
        if (wrote > 0)
            done += (size_t)wrote;
    }
    return 0;
}

int file_replace(int dir, const char *path, const void *data, size_t size, bool durable)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof(draft), "%s.new", path);
    AUTO_CLOSE int fd =
        openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd < 0)
        return -errno;

    int r = file_write_all(fd, data, size);
    if (r == 0 && ((durable && fsync(fd) < 0) || renameat(dir, draft, dir, path) < 0))
        r = -errno;
    if (r < 0)
        unlinkat(dir, draft, 0);
    return r;
}

int directory_make(const char *path, mode_t mode)
{
    AUTO_FREE char *copy = strdup(path);
    if (!copy)
        return -ENOMEM;
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(copy, mode); /* a failure that matters shows at the last step */
        *slash = '/';
    }
    return mkdir(path, mode) < 0 && errno != EEXIST ? -errno : 0;
}
