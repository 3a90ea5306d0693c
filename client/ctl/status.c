/* `status`: one screen with the devices, their holders and the queue. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>

#include "client/connection/json.h"
#include "client/connection/query.h"
#include "client/ctl/commands.h"
#include "client/ctl/holders.h"
#include "client/ctl/leases.h"
#include "client/ctl/output.h"
#include "common/system.h"
#include "common/text.h"

#define REDRAW (2 * SECOND)
#define IDLE_WORTH_A_NOTE MINUTE

enum {
    BAR = 10,
    QUEUE_ROWS = 20, /* where the screen's height is not known */
    QUEUE_ROWS_LEAST = 3,
};

struct screen {
    const Cldev__DeviceList *devices;
    const Cldev__LeaseList *leases;
    size_t held; /* the first so many of the leases */
    uint64_t now;
    struct winsize size; /* zeros if it is no terminal */
    bool has_notes;
    int rows; /* printed so far */
};

static void memory_add(struct table *table, const Cldev__Device *device, uint64_t total)
{
    /* What is in use where that is known; else what is granted. */
    uint64_t granted = device->shared ? device->shared : device->n_leases ? total : 0;
    uint64_t used = device->has_usage ? device->memory_used : 0;
    char bar[BAR + 1] = "";
    for (uint64_t i = 0; i < BAR; i++) {
        uint64_t middle = total / BAR * i + total / BAR / 2;
        bar[i] = (char)(used > middle ? '#' : granted > middle ? '=' : '.');
    }
    table_add(table, "%s", bar);
    if (device->has_usage || device->shared)
        table_add(table, "%s/%s", size_format(device->has_usage ? used : granted).text,
                  size_format(total).text);
    else
        table_add(table, "%s", size_format(total).text);
}

static void devices_print(struct screen *screen)
{
    static const struct column columns[] = {
        {"DEVICE"}, {"NAME", SCOLS_FL_TRUNC, 0.25}, {"STATE"},
        {""},       {"MEMORY", SCOLS_FL_RIGHT},     {"UTIL", SCOLS_FL_RIGHT, .optional = true},
    };
    CLEANUP(device_views_clear) struct device_views decoded = {0};
    must(device_views_decode(&decoded, screen->devices) == 0 ? &decoded : NULL);
    struct table table;
    table_init(&table, columns, COUNT(columns));
    for (size_t i = 0; i < screen->devices->n_devices; i++) {
        const Cldev__Device *device = screen->devices->devices[i];
        const struct view *view = device_views_of(&decoded, i).at[0];
        table_add(&table, "%s", device->id);
        table_add(&table, "%s%s", view_title(view),
                  view_number(view, PROP_DISPLAY) ? " (display)" : "");
        table_add_state(&table, device->state);
        memory_add(&table, device, view_number(view, PROP_MEMORY));
        table_add(&table, "%.*u%s", device->has_usage, device->utilisation,
                  device->has_usage ? "%" : "");
    }
    table_print(&table);
    screen->rows += (int)screen->devices->n_devices + 1;
    if (screen->devices->n_devices == 0)
        puts("This machine has no OpenCL device; `cldevctl doctor` says why.");
}

static void holders_print(struct screen *screen)
{
    static const struct column columns[] = {
        {"LEASE"},
        {"DEVICES", SCOLS_FL_TRUNC, 0.2},
        {"USER"},
        {"PID", SCOLS_FL_RIGHT, .optional = true},
        {"AGE", SCOLS_FL_RIGHT},
        {"LEFT", SCOLS_FL_RIGHT, .optional = true},
        {"LABEL", SCOLS_FL_TRUNC, 0.2, true},
        {"NOTE", SCOLS_FL_TRUNC, 0.2, true},
    };
    struct table table;
    table_init(&table, columns, COUNT(columns));
    for (size_t i = 0; i < screen->held; i++) {
        const Cldev__Lease *lease = screen->leases->leases[i];
        AUTO_STRBUF struct strbuf devices = {0}, notes = {0};
        lease_format_devices(lease, &devices);
        lease_format_notes(lease, &notes);
        table_add(&table, "%" PRIu64, lease->id);
        table_add(&table, "%s", strbuf_text(&devices));
        table_add(&table, "%s", lease->user);
        table_add(&table, "%.0u", lease->pid);
        table_add(&table, "%s", span_format(lease->granted_at, screen->now).text);
        table_add(&table, "%s", span_format(screen->now, lease->expires_at).text);
        table_add_clipped(&table, lease->label, screen->size.ws_col / 5);
        table_add(&table, "%s", strbuf_text(&notes));
    }
    if (screen->held) {
        putchar('\n');
        screen->rows += (int)screen->held + 2;
    }
    table_print(&table);
}

/* One sentence, which may take several rows. */
static void note_print(struct screen *screen, struct strbuf *note)
{
    if (!screen->has_notes)
        putchar('\n');
    line_print("%s", strbuf_text(note));
    screen->rows += !screen->has_notes + 1 +
                    (int)(screen->size.ws_col ? note->length / screen->size.ws_col : 0);
    screen->has_notes = true;
    strbuf_clear(note);
}

static void lingering_print(struct screen *screen)
{
    VECTOR(const Cldev__Lease *) lingering = {0};
    for (size_t i = 0; i < screen->held; i++)
        if (screen->leases->leases[i]->lingering)
            VECTOR_PUSH(lingering, screen->leases->leases[i]);
    CLEANUP(holders_clear) struct holders holders = {0};
    if (lingering.count)
        holders_find(&holders, lingering.at, lingering.count);
    for (size_t i = 0; i < lingering.count; i++) {
        AUTO_STRBUF struct strbuf keepers = {0}, note = {0};
        holders_name(&holders, lingering.at[i], &keepers);
        strbuf_add(&note, "lease %" PRIu64 " lingers after its command", lingering.at[i]->id);
        if (keepers.length)
            strbuf_add(&note, ", kept by %s", keepers.data);
        else
            strbuf_add(&note, "; %s or root can see what keeps it", lingering.at[i]->user);
        note_print(screen, &note);
    }
    free(lingering.at);
}

/* What calls for someone's attention, in whole sentences. */
static void notes_print(struct screen *screen)
{
    AUTO_STRBUF struct strbuf note = {0};
    if (*screen->devices->blocked) {
        blockade_describe(screen->devices, &note);
        note_print(screen, &note);
    }
    for (size_t i = 0; i < screen->devices->n_devices; i++) {
        const Cldev__Device *device = screen->devices->devices[i];
        if (!text_has_word("free leased shared", device->state))
            strbuf_add(&note, "%s is %s", device->id, device->reason);
        else if (device->idle_for >= IDLE_WORTH_A_NOTE)
            strbuf_add(&note, "%s is %s, but has been idle at every look for %s", device->id,
                       device->state, span_format(1, device->idle_for + 1).text);
        if (note.length)
            note_print(screen, &note);
    }
    lingering_print(screen);
}

struct tally {
    const char *user;
    size_t count;
};

static void queue_summarise(const struct screen *screen, size_t shown)
{
    VECTOR(struct tally) tallies = {0};
    for (size_t i = screen->held + shown; i < screen->leases->n_leases; i++) {
        size_t t = 0;
        while (t < tallies.count &&
               strcmp(tallies.at[t].user, screen->leases->leases[i]->user) != 0)
            t++;
        if (t == tallies.count)
            VECTOR_PUSH(tallies, ((struct tally){screen->leases->leases[i]->user, 0}));
        tallies.at[t].count++;
    }
    AUTO_STRBUF struct strbuf users = {0};
    for (size_t t = 0; t < tallies.count && t < 6; t++)
        strbuf_join(&users, ", ", "%s %zu", tallies.at[t].user, tallies.at[t].count);
    line_print("and %zu more (%s%s); see `cldevctl leases`",
               screen->leases->n_leases - screen->held - shown, strbuf_text(&users),
               tallies.count > 6 ? ", ..." : "");
    free(tallies.at);
}

static void queue_print(const struct screen *screen)
{
    static const struct column columns[] = {
        {"#", SCOLS_FL_RIGHT},
        {"WAITING"},
        {"USER"},
        {"FOR", SCOLS_FL_RIGHT},
        {"LABEL", SCOLS_FL_TRUNC, 0.125, true},
        {"REQUEST", SCOLS_FL_TRUNC, 0.2, true},
        {"WHY", SCOLS_FL_TRUNC, 0.1},
    };
    size_t waiting = screen->leases->n_leases - screen->held;
    int room = screen->size.ws_row ? screen->size.ws_row - screen->rows - 4 : QUEUE_ROWS;
    size_t shown = LESSER(waiting, (size_t)GREATER(room, QUEUE_ROWS_LEAST));
    struct table table;
    table_init(&table, columns, COUNT(columns));
    for (size_t i = 0; i < shown; i++) {
        const Cldev__Lease *lease = screen->leases->leases[screen->held + i];
        table_add(&table, "%u", lease->place);
        table_add(&table, "%" PRIu64, lease->id);
        table_add(&table, "%s", lease->user);
        table_add(&table, "%s", span_format(lease->requested_at, screen->now).text);
        table_add_clipped(&table, lease->label, screen->size.ws_col / 8);
        table_add_clipped(&table, lease->requirement, screen->size.ws_col / 5);
        table_add(&table, "%s", *lease->brief ? lease->brief : lease->reason);
    }
    if (waiting)
        putchar('\n');
    table_print(&table);
    if (shown < waiting)
        queue_summarise(screen, shown);
}

static int status_show(struct invocation *invocation, const char *before)
{
    CLEANUP(answer_clear) struct answer devices = ANSWER_INIT;
    CLEANUP(answer_clear) struct answer leases = ANSWER_INIT;
    int r = query_devices(&invocation->connection, NULL, &devices);
    if (r >= 0)
        r = query_leases(&invocation->connection, &leases);
    fputs(before, stdout);
    if (r < 0)
        return r;
    struct screen screen = {
        devices.reply->devices, leases.reply->leases, 0, (uint64_t)clock_wall(), {0}, false, 0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen.size);
    if (GIVEN(invocation, JSON))
        return json_print(
            json_pack("{soso}", "devices", devices_to_json(screen.devices), "leases",
                      leases_to_json(screen.leases->leases, screen.leases->n_leases)));

    while (screen.held < screen.leases->n_leases &&
           screen.leases->leases[screen.held]->state == CLDEV__LEASE__STATE__HELD)
        screen.held++;
    devices_print(&screen);
    holders_print(&screen);
    notes_print(&screen);
    queue_print(&screen);
    return 0;
}

static int status_run(struct invocation *invocation)
{
    if (!GIVEN(invocation, WATCH))
        return status_show(invocation, "");
    /* One write a screen, so that it does not flicker. */
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
    for (bool first = true;; first = false) {
        int r = status_show(invocation, isatty(STDOUT_FILENO) ? "\033[H\033[J" : first ? "" : "\n");
        if (r < 0 && (first || r != -ECONNREFUSED))
            return r;
        if (r < 0)
            line_print("%s", strbuf_text(&invocation->connection.why));
        if (fflush(stdout) != 0)
            return 0;
        poll(NULL, 0, REDRAW);
    }
}

const struct command command_status = {
    "status",  "", "Show the devices, who has them and who waits", TAKES(WATCH) | TAKES(JSON), 0, 0,
    status_run};
