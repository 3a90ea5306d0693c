#include "daemon/server/environment.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/core/confine.h"
#include "daemon/server/server.h"

/* These decide which devices a driver has, so a command needs them as the daemon has them. */
static const char *const driver_switches[] = {"POCL_DEVICES", "RUSTICL_ENABLE", "LP_CL"};

/* A lease replaces the first of each pair, and so keeps the daemon's value in the second. */
static const char *const driver_lists[][2] = {{"OCL_ICD_VENDORS", "CLDEV_MACHINE_VENDORS"},
                                              {"OCL_ICD_FILENAMES", "CLDEV_MACHINE_FILENAMES"}};

struct builder {
    struct arena *arena;
    Cldev__Lease *message;
};

static void variable_set(void *context, const char *name, const char *value)
{
    struct builder *builder = context;
    Cldev__Lease *message = builder->message;
    Cldev__Variable *variable = variable_new(builder->arena, name, value);
    for (size_t i = 0; i < message->n_environment; i++)
        if (strcmp(message->environment[i]->name, name) == 0) {
            message->environment[i] = variable;
            return;
        }
    ARENA_APPEND(builder->arena, message, environment, variable);
}

/* The masks as Slurm has set them, which only the job's outermost lease has seen. */
static struct masks job_masks(const struct lease *lease)
{
    struct masks outermost = {{NULL}};
    for (; lease; lease = lease_of(lease->request.parent)) {
        struct masks masks = want_masks(lease->acquire->want);
        if (masks.values[MASK_SLURM])
            outermost = masks;
    }
    return outermost;
}

void environment_add(struct arena *arena, const struct lease *lease, Cldev__Lease *message)
{
    const struct request *request = &lease->request;
    struct builder builder = {arena, message};
    AUTO_STRBUF struct strbuf id = {0}, devices = {0};
    strbuf_add(&id, "%" PRIu64, request->id);
    for (size_t i = 0; i < request->hold_count; i++)
        strbuf_join(&devices, ",", "%s", request->holds[i].device->id);
    variable_set(&builder, "CLDEV_LEASE", strbuf_text(&id));
    variable_set(&builder, "CLDEV_DEVICES", strbuf_text(&devices));
    struct masks caller = job_masks(lease);
    masks_confine(&lease->server->inventory, &caller, request->holds, request->hold_count,
                  variable_set, &builder);

    for (size_t i = 0; i < COUNT(driver_switches); i++)
        if (getenv(driver_switches[i]))
            variable_set(&builder, driver_switches[i], getenv(driver_switches[i]));
    for (size_t i = 0; i < COUNT(driver_lists); i++)
        if (getenv(driver_lists[i][0]))
            variable_set(&builder, driver_lists[i][1], getenv(driver_lists[i][0]));
}

void environment_widen(void)
{
    if (!getenv("CLDEV_DEVICES"))
        return;
    unsetenv("CLDEV_LEASE"); /* or its probes would be taken for processes of that lease */
    for (size_t i = 0; i < COUNT(driver_lists); i++) {
        const char *kept = getenv(driver_lists[i][1]);
        if (kept)
            setenv(driver_lists[i][0], kept, true);
        else
            unsetenv(driver_lists[i][0]);
    }
}
