#include "client/layer/attachment.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>

#include "client/connection/connection.h"
#include "client/connection/want.h"
#include "common/system.h"
#include "common/text.h"
#include "proto/views.h"

/* An unreachable daemon ends no lease, and is most likely being restarted. */
#define RESTART_PATIENCE (10 * SECOND)

static struct attachment attachment;

void refusal_print(const char *format, ...)
{
    AUTO_STRBUF struct strbuf clean = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vformat_clean(&clean, format, arguments);
    va_end(arguments);
    fprintf(stderr, "cldev: %s sees no OpenCL device: %s\n", program_invocation_short_name,
            strbuf_text(&clean));
}

cl_int platforms_answer(const struct platform_list *list, cl_uint room, cl_platform_id *platforms,
                        cl_uint *count)
{
    if (platforms ? room == 0 : !count)
        return CL_INVALID_VALUE;
    for (cl_uint i = 0; platforms && i < room && i < list->count; i++)
        platforms[i] = list->at[i];
    if (count)
        *count = list->count;
    return list->count ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

static int lease_hold(struct connection *connection, uint64_t id, struct answer *answer)
{
    int r;
    for (int64_t deadline = clock_now() + RESTART_PATIENCE;; poll(NULL, 0, SECOND / 20)) {
        r = connection_attach(connection, id, CLDEV__ATTACH__ROLE__HOLD, false, answer);
        if (r != -ECONNREFUSED || clock_now() > deadline)
            break;
        answer_clear(answer);
    }
    if (r == 0 && answer->lifeline < 0)
        return strbuf_fail(&connection->why, -EMFILE,
                           "the lease cannot be held: too many open files");
    return r;
}

/* Notes the share of the lease in `answer`, and those of the leases around it. */
static int shares_collect(struct connection *connection, struct answer *answer)
{
    while (answer->reply->lease->share && attachment.share_count < SHARES_MAX) {
        const Cldev__Lease *lease = answer->reply->lease;
        struct share *share = &attachment.shares[attachment.share_count++];
        struct stat lifeline = {0};
        fstat(answer->lifeline, &lifeline);
        *share = (struct share){lease->share, fd_take(&answer->lifeline), lifeline.st_ino, {0}};
        for (size_t i = 0; i < lease->n_granted; i++)
            if (view_decode(&share->views, lease->granted[i]->view) < 0)
                return strbuf_fail(&connection->why, -ENOMEM, "out of memory");
        uint64_t parent = lease->parent;
        if (!parent)
            break;
        answer_clear(answer);
        int r = lease_hold(connection, parent, answer);
        if (r < 0)
            return r;
    }
    return 0;
}

static int attachment_make(struct connection *connection)
{
    uint64_t id;
    int r = lease_id_from_environment(&id, &connection->why);
    if (r == 0 && !id)
        r = strbuf_fail(&connection->why, -ESTALE,
                        "it has the environment of `cldevctl run`, but CLDEV_LEASE is unset");
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    if (r < 0 || (r = lease_hold(connection, id, &answer)) < 0 ||
        (r = granted_decode(&attachment.granted, answer.reply->lease, &connection->why)) < 0 ||
        (r = shares_collect(connection, &answer)) < 0)
        return r;
    /* These stay open for the life of the process. */
    fd_take(&answer.lifeline);
    fd_take(&connection->dialler.claim);
    return 0;
}

static void attach(void)
{
    struct connection connection;
    int r = connection_init(&connection, NULL);
    connection.dialler.may_start = true;
    if (r < 0 || attachment_make(&connection) < 0) {
        refusal_print("%s", r < 0 ? "out of memory" : strbuf_text(&connection.why));
        granted_clear(&attachment.granted);
    }
    connection_clear(&connection);
}

const struct attachment *attachment_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return &attachment;
}
