#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/system.h"

int process_status(pid_t pid, struct process_status *status)
{
    char text[1024];
    snprintf(text, sizeof(text), "/proc/%d/stat", pid);
    AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
    if (length < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    text[length] = '\0';

    /* The name may itself hold blanks, line ends and brackets. */
    char *name = strchr(text, '('), *field = strrchr(text, ')');
    if (!name || !field)
        return -EIO;
    *field++ = '\0';
    snprintf(status->name, sizeof(status->name), "%s", name + 1);
    for (int number = 3; number <= 22; number++) {
        field = strchr(field, ' ');
        if (!field++)
            return -EIO;
        if (number == 4)
            status->parent = (pid_t)strtol(field, NULL, 10);
    }
    status->started = strtoull(field, NULL, 10);
    return 0;
}

int process_open(pid_t pid, uint64_t started)
{
    AUTO_CLOSE int fd = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (fd < 0) /* EINVAL and ENOENT: the pid now names a thread */
        return pid <= 0 || errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0)
        return -ESRCH;

    /* Where /proc hides the process (hidepid), the pid alone has to do. */
    struct process_status status = {0};
    if (started && process_status(pid, &status) == 0 && status.started != started)
        return -ESRCH;
    return fd_take(&fd);
}

int process_signal(int pidfd, int signal)
{
    return syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0) < 0 ? -errno : 0;
}

uint64_t process_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}
