/* cldevd: its command line. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "common/paths.h"
#include "common/system.h"
#include "daemon/log.h"
#include "daemon/server/environment.h"
#include "daemon/server/listings.h"
#include "daemon/server/server.h"
#include "install-dirs.h"
#include "proto/frame.h"

static const char usage[] =
    "Usage: cldevd [OPTION]...\n"
    "Finds this machine's compute devices and leases them.\n"
    "\n"
    "  --socket PATH    listen there, and keep the runtime files in PATH.d\n"
    "                   (default: " SYSTEM_SOCKET ")\n"
    "  --state-dir DIR  keep drains, history and measurements there\n"
    "                   (default: " STATEDIR ", or with --socket, PATH.d/state)\n"
    "  --config FILE    (default: " CONFIG_FILE ")\n"
    "  --check-config   report any error in the configuration, and exit\n"
    "  --no-calibrate   run no kernels on the devices; rank them by estimates\n"
    "  --personal       serve only this user, and exit when idle\n"
    "  --detach         go into the background, and log to PATH.d/log\n"
    "  --scan           write one scan to standard output, for `cldevctl doctor`\n"
    "  --help, --version\n";

enum mode {
    MODE_SERVE,
    MODE_CHECK_CONFIG = 'C',
    MODE_SCAN = 'n',
};

static enum mode arguments_parse(int argc, char **argv, struct server_options *options)
{
    static const struct option known[] = {
        {"socket", required_argument, NULL, 's'},
        {"state-dir", required_argument, NULL, 'd'},
        {"config", required_argument, NULL, 'c'},
        {"check-config", no_argument, NULL, MODE_CHECK_CONFIG},
        {"no-calibrate", no_argument, NULL, 'N'},
        {"personal", no_argument, NULL, 'p'},
        {"scan", no_argument, NULL, MODE_SCAN},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {"detach", no_argument, NULL, 'D'},
        {0},
    };
    enum mode mode = MODE_SERVE;
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1 || optind < argc;) {
        switch (option) {
        case 's':
            options->socket = optarg;
            break;
        case 'd':
            options->state_dir = optarg;
            break;
        case 'c':
            options->config = optarg;
            options->config_required = true;
            break;
        case 'N':
            options->calibrate = false;
            break;
        case 'D':
            options->detach = true;
            break;
        case 'p':
            options->personal = true;
            break;
        case MODE_CHECK_CONFIG:
        case MODE_SCAN:
            mode = (enum mode)option;
            break;
        case 'h':
        case 'V':
            fputs(option == 'h' ? usage : "cldevd " PACKAGE_VERSION "\n", stdout);
            exit(EXIT_SUCCESS);
        default:
            if (option == -1)
                log_line("unexpected argument \"%s\"", argv[optind]);
            fputs("Try `cldevd --help`.\n", stderr);
            exit(EX_USAGE);
        }
    }
    return mode;
}

/* A path under the user's XDG folder `variable`, or under its default in the home; or NULL. */
static char *user_path(const char *variable, const char *in_home, const char *rest)
{
    const char *base = getenv(variable), *home = getenv("HOME");
    if (base && *base == '/')
        return xformat("%s/cldev/%s", base, rest);
    return home && *home == '/' ? xformat("%s/%s/cldev/%s", home, in_home, rest) : NULL;
}

struct defaults {
    char *socket, *state_dir, *config;
};

static void defaults_clear(struct defaults *defaults)
{
    free(defaults->socket);
    free(defaults->state_dir);
    free(defaults->config);
}

static void defaults_apply(struct defaults *defaults, struct server_options *options)
{
    defaults->socket = listener_inherited_path();
    if (!defaults->socket && options->socket && *options->socket != '/') {
        AUTO_FREE char *here = must(get_current_dir_name());
        defaults->socket = xformat("%s/%s", here, options->socket);
    } else if (!defaults->socket) {
        defaults->socket =
            xstrdup(options->personal && !options->socket ? path_personal_socket().text
                    : options->socket                     ? options->socket
                                                          : path_system_socket().text);
    }
    options->socket = defaults->socket;

    if (options->personal) {
        /* By host, since a home may be shared between machines. */
        char host[256] = "";
        gethostname(host, sizeof(host) - 1);
        defaults->state_dir = user_path("XDG_STATE_HOME", ".local/state", host);
        defaults->config = user_path("XDG_CONFIG_HOME", ".config", "cldevd.conf");
    } else if (strcmp(options->socket, path_system_socket().text) == 0) {
        defaults->state_dir = xstrdup(path_on_machine("%s", STATEDIR).text);
    }
    if (!defaults->config || access(defaults->config, F_OK) < 0) {
        free(defaults->config);
        defaults->config = xstrdup(path_on_machine("%s", CONFIG_FILE).text);
    }
    if (!options->state_dir)
        options->state_dir = defaults->state_dir;
    if (!options->config)
        options->config = defaults->config;
}

static int scan_once(struct server *server)
{
    for (uint64_t scan = scan_request(server); server->scan.finished < scan;)
        event_base_loop(server->base, EVLOOP_ONCE);
    AUTO_ARENA struct arena arena = {0};
    AUTO_STRBUF struct strbuf frame = {0};
    frame_append(&frame, &device_list_describe(&arena, server, NULL)->base);
    return file_write_all(STDOUT_FILENO, frame.data, frame.length) < 0 ? EX_IOERR : EXIT_SUCCESS;
}

/*
 * Leaves the client that started it: its session, its folder and its descriptors, which may be
 * lifelines. The client reads errors from standard error until starter_dismiss() closes that.
 */
static void starter_leave(void)
{
    closefrom(STDERR_FILENO + 1);
    AUTO_FREE char *vendors =
        getenv("OCL_ICD_VENDORS") ? realpath(getenv("OCL_ICD_VENDORS"), NULL) : NULL;
    if (vendors)
        setenv("OCL_ICD_VENDORS", vendors, true);
    if (daemon(false, true) < 0) {
        log_line("cannot go into the background: %m");
        exit(EX_OSERR);
    }
}

static void starter_dismiss(const struct server *server)
{
    AUTO_CLOSE int log =
        openat(server->runtime.dir, "log", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    dup2(log >= 0 ? log : STDOUT_FILENO, STDERR_FILENO);
}

static int serve(struct server *server, struct strbuf *why)
{
    int r = server_open(server, why);
    if (r == -EADDRINUSE && server->options.detach)
        strbuf_clear(why); /* another client was quicker, which is as good */
    if (r < 0)
        return r == -EADDRINUSE              ? EX_TEMPFAIL
               : r == -EUSERS || r == -EPERM ? EX_NOPERM
                                             : EXIT_FAILURE;
    strbuf_clear(why);
    if (server->options.detach)
        starter_dismiss(server);
    server_settle(server);
    while (!server->stopping)
        server_turn(server);
    return server->exit_status;
}

int main(int argc, char **argv)
{
    struct server_options options = {.calibrate = true};
    enum mode mode = arguments_parse(argc, argv, &options);
    CLEANUP(defaults_clear) struct defaults defaults = {0};
    defaults_apply(&defaults, &options);
    if (options.personal || mode == MODE_SCAN)
        environment_widen();
    if (options.detach)
        starter_leave();
    options.calibrate &= mode == MODE_SERVE;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(022);

    struct server server;
    AUTO_STRBUF struct strbuf why = {0};
    int status = server_init(&server, &options, &why) < 0 ? EX_CONFIG
                 : mode == MODE_SERVE                     ? serve(&server, &why)
                 : mode == MODE_SCAN                      ? scan_once(&server)
                                                          : EXIT_SUCCESS;
    /* Line by line, since an error in a requirement has several. */
    for (char *rest = why.data, *line; (line = strsep(&rest, "\n"));)
        log_line("%s", line);
    server_clear(&server);
    return status;
}
