#include "daemon/server/user.h"

#include <errno.h>
#include <pwd.h>
#include <search.h>
#include <sys/resource.h>

#include "common/process.h"
#include "common/system.h"
#include "common/text.h"
#include "daemon/log.h"
#include "daemon/server/server.h"

/* Descriptors for the daemon itself, its probes and its spare lifelines. */
enum {
    DESCRIPTORS_KEPT = 96
};

static const struct {
    const char *name;
    size_t per_user, total;
    size_t percent; /* of the descriptors, which it must not pass either */
} budgets[BUDGET_COUNT] = {
    [BUDGET_CONNECTIONS] = {"connections", 10000, 80000, 52},
    [BUDGET_REQUESTS] = {"requests", 8000, 64000, 44},
    [BUDGET_UNREAD] = {"unread lifelines", 8000, 64000, 44},
    [BUDGET_BUFFERED] = {"bytes of queued input and output", 64 << 20, 512 << 20, 0},
};

void users_init(struct users *users)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max = LESSER(files.rlim_max, 1 << 20);
    setrlimit(RLIMIT_NOFILE, &files);
    size_t descriptors = files.rlim_cur - LESSER(DESCRIPTORS_KEPT, files.rlim_cur / 2);

    *users = (struct users){0};
    TAILQ_INIT(&users->busy);
    for (enum budget budget = 0; budget < BUDGET_COUNT; budget++) {
        size_t total = budgets[budget].total;
        if (budgets[budget].percent)
            total = LESSER(total, descriptors * budgets[budget].percent / 100);
        users->total[budget] = total;
        users->per_user[budget] = LESSER(budgets[budget].per_user, total * 2 / 3);
    }
}

static void user_free(void *node)
{
    struct user *user = node;
    free(user->account.name);
    free(user);
}

void users_clear(struct users *users)
{
    tdestroy(users->by_uid, user_free);
}

static int by_uid(const void *a, const void *b)
{
    return ORDER(((const struct user *)a)->account.uid, ((const struct user *)b)->account.uid);
}

struct user *user_get(struct users *users, uint32_t uid)
{
    struct user **known = tfind(&(struct user){.account.uid = uid}, &users->by_uid, by_uid);
    if (known)
        return *known;
    /* Kept for good: when a user was last served still counts after their last lease. */
    struct user *user = xcalloc(1, sizeof(*user));
    const struct passwd *entry = getpwuid(uid);
    user->account.uid = uid;
    user->account.name = entry ? must(text_clean(entry->pw_name)) : xformat("%u", uid);
    TAILQ_INIT(&user->turns);
    must(tsearch(user, &users->by_uid, by_uid));
    return user;
}

int budget_check(const struct users *users, const struct user *user, enum budget budget,
                 struct strbuf *why)
{
    bool own = user->used[budget] >= users->per_user[budget];
    if (!own && users->used[budget] < users->total[budget])
        return 0;
    return strbuf_fail(why, -EDQUOT, "the limit of %zu %s %s is reached",
                       (own ? users->per_user : users->total)[budget], budgets[budget].name,
                       own ? "for one user" : "for all users together");
}

void budget_charge(struct users *users, struct user *user, enum budget budget, ptrdiff_t amount)
{
    user->used[budget] += (size_t)amount;
    users->used[budget] += (size_t)amount;
}

static int process_compare(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    int order = ORDER(a->applicant.pid, b->applicant.pid);
    return order ? order : ORDER(a->started, b->started);
}

struct process *process_get(struct server *server, int32_t pid, uint64_t started)
{
    struct process *process = xcalloc(1, sizeof(*process));
    applicant_init(&process->applicant, pid);
    process->server = server;
    process->started = started;
    if (pid) {
        struct process **known = must(tsearch(process, &server->users.processes, process_compare));
        if (*known != process) {
            free(process);
            process = *known;
        }
    }
    process->references++;
    return process;
}

struct process *process_find(struct server *server, int32_t pid)
{
    struct process_status status = {0};
    process_status(pid, &status);
    struct process **known =
        tfind(&(struct process){.applicant.pid = pid, .started = status.started},
              &server->users.processes, process_compare);
    return known ? *known : NULL;
}

void process_unwatch(struct process *process)
{
    if (!process->watch)
        return;
    int fd = event_get_fd(process->watch);
    event_free(TAKE(process->watch));
    closep(&fd);
}

void process_unref(struct process *process)
{
    if (!process || --process->references)
        return;
    if (process->applicant.pid)
        tdelete(process, &process->server->users.processes, process_compare);
    process_unwatch(process);
    free(process);
}

static void on_process(int fd, short what, void *context)
{
    struct process *process = context;
    process->exited = what & EV_READ;
    process_unwatch(process);

    /* A review can end other leases of this process, so they are looked up again by id. */
    VECTOR(uint64_t) ids = {0};
    struct server *server = process->server;
    struct lease *lease;
    LIST_FOREACH (lease, &process->leases, process_link)
        VECTOR_PUSH(ids, lease->request.id);
    for (size_t i = 0; i < ids.count; i++)
        if ((lease = lease_find(server, ids.at[i])))
            lease_review(lease);
    free(ids.at);
}

bool process_await(struct process *process)
{
    if (process->exited || process->watch)
        return process->exited;
    int fd = process_open(process->applicant.pid, process->started);
    process->exited = fd == -ESRCH;
    if (process->exited)
        return true;

    process->watch = must(event_new(process->server->base, GREATER(fd, -1), fd < 0 ? 0 : EV_READ,
                                    on_process, process));
    if (fd >= 0) {
        event_add(process->watch, NULL);
    } else {
        log_limited("cannot watch process %d, and will try again: %m", process->applicant.pid);
        timer_arm(process->watch, SECOND / 10);
    }
    return false;
}
