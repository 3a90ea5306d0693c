#include "daemon/server/hotplug.h"

#include <errno.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "common/system.h"
#include "daemon/server/server.h"

/* Events come in bursts, and udev has yet to set the nodes' permissions. */
#define SETTLING SECOND

static bool event_matters(const char *fields, size_t size)
{
    /* The PCI classes are display controllers (03) and processing accelerators (12). */
    static const char *const signs[] = {"SUBSYSTEM=drm", "SUBSYSTEM=kfd", "SUBSYSTEM=accel",
                                        "PCI_CLASS=3",   "PCI_CLASS=12",  "DEVPATH=/module/nvidia"};
    for (const char *field = fields; field < fields + size; field += strlen(field) + 1)
        for (size_t i = 0; i < COUNT(signs); i++)
            if (strncmp(field, signs[i], strlen(signs[i])) == 0)
                return true;
    return false;
}

static void on_event(int fd, short what, void *server)
{
    char fields[8192];
    ssize_t size = recv(fd, fields, sizeof(fields) - 1, 0);
    if (size > 0)
        fields[size] = '\0';
    if (size > 0 ? event_matters(fields, (size_t)size) : errno == ENOBUFS)
        scan_request_later(server, SETTLING);
}

void hotplug_watch(struct server *server)
{
    /* Where this is not allowed, as in many containers, `cldevctl rescan` remains. */
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK, .nl_groups = 1};
    AUTO_CLOSE int fd =
        socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&kernel, sizeof(kernel)) == 0)
        server_event(server, fd_take(&fd), EV_READ | EV_PERSIST, on_event);
}
