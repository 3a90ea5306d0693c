/* `doctor`: looks at the machine as the caller sees it and as the daemon does, and says what to
 * mend. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "client/connection/query.h"
#include "client/ctl/commands.h"
#include "client/ctl/diagnosis.h"
#include "client/ctl/holders.h"
#include "client/ctl/output.h"
#include "common/paths.h"
#include "common/system.h"
#include "common/text.h"
#include "proto/frame.h"

/* Runs `cldevd --scan`, which applies the daemon's own rules with the caller's rights. */
static int scanner_run(const char *config, struct strbuf *output)
{
    struct path program;
    path_of_part(DIR_BIN, "cldevd", &program);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int reader = ends[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    char *const arguments[] = {"cldevd", "--scan", config ? "--config" : "--personal",
                               (char *)config, NULL};
    pid_t pid;
    int r = -posix_spawn(&pid, program.text, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (r < 0)
        return strbuf_fail(output, r, "%s: %s", program.text, strerror(-r));

    char bytes[1 << 16];
    for (ssize_t got; (got = read(reader, bytes, sizeof(bytes))) > 0;)
        strbuf_append(output, bytes, (size_t)got);
    int status = 0;
    waitpid(pid, &status, 0);
    return status == 0 ? 0 : -EIO;
}

static const Cldev__DeviceList *own_scan(struct diagnosis *diagnosis, struct arena *arena,
                                         const char *config)
{
    AUTO_STRBUF struct strbuf output = {0};
    size_t size;
    if (scanner_run(config, &output) == 0 &&
        frame_peek(output.data, output.length, REPLY_MAX, &size) > 0)
        return arena_unpack(arena, &cldev__device_list__descriptor, output.data + FRAME_HEADER,
                            size);
    diagnosis_add(diagnosis, LEVEL_FAULT, "`cldevd --check-config` checks the configuration",
                  "cannot look for devices: %s",
                  output.data ? text_trim(output.data) : "cldevd gave no answer");
    return NULL;
}

static const Cldev__DeviceList *daemon_scan(struct diagnosis *diagnosis,
                                            struct connection *connection, struct answer *answer)
{
    connection->dialler.may_start = false;
    int r = query_devices(connection, NULL, answer);
    if (r == 0) {
        diagnosis_add(diagnosis, LEVEL_OK, NULL, "cldevd answers at %s", connection->dialler.path);
        return answer->reply->devices;
    }
    AUTO_CLOSE int claim = connection->dialler.would_start ? personal_claim(&connection->why) : -1;
    if (claim >= 0)
        diagnosis_add(diagnosis, LEVEL_OK, NULL,
                      "no daemon is running; cldevctl starts a personal one when it needs one");
    else
        diagnosis_add(diagnosis, connection->dialler.path ? LEVEL_NOTE : LEVEL_FAULT, NULL, "%s",
                      strbuf_text(&connection->why));
    return NULL;
}

static int diagnosis_print(const struct diagnosis *diagnosis, bool as_json)
{
    static const char *const levels[] = {"ok", "note", "fault"};
    static const struct column columns[] = {{"LEVEL"}, {"FINDING", SCOLS_FL_WRAP, 0.9}};
    json_auto_t *rows = json_array();
    struct table table;
    table_init(&table, columns, COUNT(columns));
    scols_table_enable_noheadings(table.table, true);
    size_t faults = 0;
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct finding *finding = &diagnosis->findings.at[i];
        faults += finding->level == LEVEL_FAULT;
        if (as_json) {
            json_array_append_new(rows, json_pack("{ssssss?}", "level", levels[finding->level],
                                                  "finding", finding->text, "fix", finding->fix));
            continue;
        }
        table_add_state(&table, levels[finding->level]);
        table_add(&table, "%s", finding->text);
        if (finding->fix) {
            table_add(&table, "%s", "");
            table_add(&table, "fix: %s", finding->fix);
        }
    }
    table_print(&table);
    if (as_json)
        json_print(json_incref(rows));
    return faults ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int doctor_run(struct invocation *invocation)
{
    CLEANUP(diagnosis_clear) struct diagnosis diagnosis = {0};
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    AUTO_ARENA struct arena arena = {0};
    const Cldev__DeviceList *daemons = daemon_scan(&diagnosis, &invocation->connection, &answer);
    /* With the daemon's configuration, so that the same drivers are skipped. */
    const Cldev__DeviceList *own = own_scan(
        &diagnosis, &arena, daemons && access(daemons->config, R_OK) == 0 ? daemons->config : NULL);
    if (own)
        diagnose_scan(&diagnosis, own, false);
    if (daemons)
        diagnose_scan(&diagnosis, daemons, true);
    if (daemons && *daemons->blocked) {
        AUTO_STRBUF struct strbuf why = {0};
        blockade_describe(daemons, &why);
        diagnosis_add(&diagnosis, LEVEL_FAULT, "wait for that job, or end its processes", "%s",
                      strbuf_text(&why));
    }
    if (own && daemons)
        diagnose_difference(&diagnosis, own, daemons);
    diagnose_loader(&diagnosis);
    return diagnosis_print(&diagnosis, GIVEN(invocation, JSON));
}

const struct command command_doctor = {
    "doctor",    "", "Find out why a device is missing, and what to do; needs no daemon",
    TAKES(JSON), 0,  0,
    doctor_run};
