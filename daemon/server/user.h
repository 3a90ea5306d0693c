/* Users with their budgets, and the processes that make requests. */
#pragma once

#include "daemon/core/scheduler.h"

struct server;

/* What one user can use up of the daemon. Whatever charges a budget refunds it when it is freed. */
enum budget {
    BUDGET_CONNECTIONS,
    BUDGET_REQUESTS,
    BUDGET_UNREAD, /* lifelines that were sent: until they are read they count against the daemon */
    BUDGET_BUFFERED, /* bytes */
    BUDGET_COUNT,
};

struct user {
    struct account account;
    size_t used[BUDGET_COUNT];
    TAILQ_HEAD(, peer) turns; /* its peers that have a request to serve */
    bool busy;
    TAILQ_ENTRY(user) busy_link;
};

struct users {
    void *by_uid, *processes; /* search trees */
    TAILQ_HEAD(, user) busy;
    size_t used[BUDGET_COUNT], per_user[BUDGET_COUNT], total[BUDGET_COUNT];
};

struct process {
    struct applicant applicant; /* its pid is 0 if the daemon cannot see it */
    struct server *server;
    uint64_t started;
    unsigned references;
    bool exited;
    struct event *watch;
    LIST_HEAD(, lease) leases;
};

/* Raises the limit on open files as far as it goes, and sizes the budgets to fit it. */
void users_init(struct users *users);
void users_clear(struct users *users);
struct user *user_get(struct users *users, uint32_t uid);
/* Returns -EDQUOT, and names the limit, if the user or all users together have reached it. */
int budget_check(const struct users *users, const struct user *user, enum budget budget,
                 struct strbuf *why);
void budget_charge(struct users *users, struct user *user, enum budget budget, ptrdiff_t amount);

/* A reference. */
struct process *process_get(struct server *server, int32_t pid, uint64_t started);
/* The living process of that pid, if it is a client. */
struct process *process_find(struct server *server, int32_t pid);
void process_unref(struct process *process);
/*
 * Whether it has exited, or is beyond the daemon's sight. If neither, its leases are reviewed when
 * it exits.
 */
bool process_await(struct process *process);
void process_unwatch(struct process *process);
