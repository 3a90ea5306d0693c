#include "client/layer/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/layer/attachment.h"

/*
 * An offset is BASE, then bits for the device, the lane and the bytes. Offsets below BASE are the
 * daemon's. A lane's first byte marks it as taken; the last byte of all is the ledger's mutex.
 */
#define BASE (INT64_C(1) << 62)
#define LANE_SIZE (INT64_C(1) << 42)
#define MUTEX (INT64_MAX - 1)
enum {
    LANES = 1 << 12,
    BOOKS = 255, /* further devices share the last */
};

/* This process's account on one device of one share. */
struct account {
    off_t lane; /* its offset, or 0 while it has none */
    uint64_t bytes;
};

static struct {
    pthread_mutex_t lock;
    pid_t pid;
    struct account *accounts; /* by share, then by book */
} ledger = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int range_lock(int fd, int command, short type, off_t start, off_t length)
{
    struct flock range = {.l_type = type, .l_start = start, .l_len = length};
    int r;
    while ((r = fcntl(fd, command, &range)) < 0 && errno == EINTR)
        ;
    return r;
}

/* The bytes in other processes' lanes within a range. The kernel reports one lock at a time. */
static uint64_t others_sum(int fd, off_t start, off_t end)
{
    uint64_t sum = 0;
    while (start < end) {
        struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};
        if (fcntl(fd, F_GETLK, &range) < 0 || range.l_type == F_UNLCK || range.l_len <= 0)
            break;
        sum += (uint64_t)range.l_len - 1 + others_sum(fd, start, range.l_start);
        start = range.l_start + range.l_len;
    }
    return sum;
}

static size_t book_of(const struct share *share, ptrdiff_t device)
{
    const struct view *view = attachment_get()->granted.views.at[device];
    size_t book = 0;
    while (book < share->views.count && book < BOOKS - 1 &&
           view_compare(share->views.at[book], view, PROP_DEVICE))
        book++;
    return book;
}

static off_t book_start(size_t book)
{
    return BASE + (off_t)book * LANES * LANE_SIZE;
}

/* A program that has closed the lifeline may have given its number to a file of its own. */
static int share_fd(const struct share *share)
{
    struct stat status;
    return fstat(share->lifeline, &status) == 0 && status.st_ino == share->inode &&
                   S_ISFIFO(status.st_mode)
               ? share->lifeline
               : -1;
}

/* Makes the lock say what the account does. Closing any copy of the lifeline drops it until then.
 */
static void account_publish(struct account *account, int fd, size_t book)
{
    off_t length = (off_t)LESSER(account->bytes + 1, (uint64_t)LANE_SIZE - 1);
    for (off_t lane = 0; fd >= 0 && lane <= LANES; lane++) {
        if (account->lane && range_lock(fd, F_SETLK, F_WRLCK, account->lane, length) == 0) {
            range_lock(fd, F_SETLK, F_UNLCK, account->lane + length, LANE_SIZE - length);
            return;
        }
        account->lane = lane < LANES ? book_start(book) + lane * LANE_SIZE : 0;
    }
}

static void shares_change(const ptrdiff_t *devices, size_t count, const int *fds, uint64_t change)
{
    const struct attachment *attachment = attachment_get();
    for (size_t s = 0; s < attachment->share_count; s++)
        for (size_t i = 0; i < count; i++) {
            size_t book = book_of(&attachment->shares[s], devices[i]);
            struct account *account = &ledger.accounts[s * BOOKS + book];
            account->bytes += change;
            account_publish(account, fds[s], book);
        }
}

static bool shares_have_room(const ptrdiff_t *devices, size_t count, const int *fds, uint64_t size)
{
    const struct attachment *attachment = attachment_get();
    for (size_t s = 0; s < attachment->share_count; s++)
        for (size_t i = 0; i < count; i++) {
            size_t book = book_of(&attachment->shares[s], devices[i]);
            uint64_t taken = ledger.accounts[s * BOOKS + book].bytes +
                             others_sum(fds[s], book_start(book), book_start(book + 1));
            if (size > attachment->shares[s].size || taken > attachment->shares[s].size - size)
                return false;
        }
    return true;
}

/* Returns whether the change was made. A refund is the negative of its size. */
static bool ledger_change(const ptrdiff_t *devices, size_t count, uint64_t size, bool taking)
{
    const struct attachment *attachment = attachment_get();
    int fds[SHARES_MAX] = {-1};
    for (size_t s = 0; s < attachment->share_count; s++)
        fds[s] = share_fd(&attachment->shares[s]);

    pthread_mutex_lock(&ledger.lock);
    /* A forked child has none of its parent's locks, and its parent's buffers stay the parent's. */
    if (taking && ledger.pid != getpid()) {
        free(ledger.accounts);
        ledger.accounts = calloc(attachment->share_count * BOOKS + 1, sizeof(struct account));
        ledger.pid = getpid();
    }
    /* Every process that shares any ledger with this one shares the outermost. */
    int outermost = taking ? fds[attachment->share_count - 1] : -1;
    if (outermost >= 0)
        range_lock(outermost, F_SETLKW, F_WRLCK, MUTEX, 1);
    bool made = ledger.accounts &&
                (taking ? shares_have_room(devices, count, fds, size) : ledger.pid == getpid());
    if (made)
        shares_change(devices, count, fds, taking ? size : -size);
    if (outermost >= 0)
        range_lock(outermost, F_SETLK, F_UNLCK, MUTEX, 1);
    pthread_mutex_unlock(&ledger.lock);
    return made;
}

bool ledger_take(const ptrdiff_t *devices, size_t count, uint64_t size)
{
    return ledger_change(devices, count, size, true);
}

void ledger_refund(const ptrdiff_t *devices, size_t count, uint64_t size)
{
    ledger_change(devices, count, size, false);
}
