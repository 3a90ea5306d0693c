/*
 * libcldev-client: turns "gpu fp64 memory>=8G" into an OpenCL context on a leased device.
 *
 * Build with `pkg-config --cflags --libs cldev-client`.
 *
 * Calls that return int give 0 or a negative errno, and write their outputs only on success;
 * cldev_client_error() then has the failure in words:
 *
 *   -EINVAL        a bad requirement or argument
 *   -ENODEV        this machine can never satisfy the request, or the granted device is not found
 *   -EBUSY         it would have to wait, and was told not to
 *   -ETIMEDOUT     the wait ran out
 *   -EDEADLK       only this client could end the wait, by releasing a lease
 *   -ECANCELED     someone else released or revoked the request
 *   -EPERM         not permitted
 *   -EDQUOT        over one of the daemon's limits
 *   -ESTALE        CLDEV_LEASE names a lease that has ended, or is another daemon's
 *   -ECONNREFUSED  no daemon
 *   -EPROTO        the daemon speaks another version of the protocol
 *   -EMFILE        this process has no room for the lease's descriptor
 *   -EIO           the daemon or the driver failed
 *
 * One thread at a time may use a client and its leases; different clients are independent. The
 * library never prints, exits, installs a signal handler or changes the environment.
 */
#ifndef CLDEV_H
#define CLDEV_H

#include <stddef.h>
#include <stdint.h>

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300 /* the headers' own default, without their note about it */
#endif
#include <CL/cl.h>

#ifdef __cplusplus
extern "C" {
#endif

struct cldev_client;
struct cldev_lease;
struct cldev_options;
struct cldev_list;

/* Clients */

/*
 * `socket_path` NULL means CLDEV_SOCKET, else the system's daemon, else the user's own. The client
 * connects when it is first used, and again by itself after a restart of the daemon.
 */
int cldev_client_new(const char *socket_path, struct cldev_client **client);
/* Takes NULL. Leases that are not yet released stay valid, and must still be released. */
void cldev_client_free(struct cldev_client *client);
/* The last failure, in words and perhaps several lines. Good until the client's next call. */
const char *cldev_client_error(const struct cldev_client *client);
/* Lets the client start a personal daemon where no service is installed. Off by default. */
void cldev_client_allow_personal(struct cldev_client *client, int allow);

/* Leases */

/*
 * Waits up to `timeout_ms` (0: not at all; -1: for ever) for devices that meet `requirement`, which
 * may be NULL or empty for the best kind that the machine has. Signals do not end the wait. Where
 * CLDEV_LEASE is set, the request is scheduled on the devices of that lease.
 */
int cldev_acquire(struct cldev_client *client, const char *requirement, int timeout_ms,
                  struct cldev_lease **lease);
/* The same, with options, which may be NULL. */
int cldev_acquire_with(struct cldev_client *client, const char *requirement,
                       const struct cldev_options *options, int timeout_ms,
                       struct cldev_lease **lease);
/*
 * Ends the lease, or cancels the request, and frees it. Release its contexts first. Takes NULL, and
 * counts even while the daemon is down. In a forked child it only gives up the child's hold.
 */
int cldev_release(struct cldev_lease *lease);

/* 0 until the daemon has answered. */
uint64_t cldev_lease_id(const struct cldev_lease *lease);
/* The bytes reserved on each device, or 0 if the lease has them whole. */
uint64_t cldev_lease_share(const struct cldev_lease *lease);
/* 0 until it is granted. */
size_t cldev_lease_device_count(const struct cldev_lease *lease);
/* An id such as "gpu0", good as long as the lease; NULL past the last. */
const char *cldev_lease_device_name(struct cldev_lease *lease, size_t index);
/* The first call loads the devices' drivers. It gives the granted device or fails. */
int cldev_lease_device(struct cldev_lease *lease, size_t index, cl_device_id *device);

/* One context over all of the lease's devices; -EINVAL if it spans platforms. The caller releases
 * it. */
int cldev_lease_create_context(struct cldev_lease *lease, cl_context *context);
/* More than 1 only for a `mixed` request. */
size_t cldev_lease_platform_count(struct cldev_lease *lease);
/* A context over the lease's devices on one of its platforms. The caller releases it. */
int cldev_lease_create_platform_context(struct cldev_lease *lease, size_t platform,
                                        cl_context *context);

/*
 * One of the variables that confine CUDA, HIP and Level Zero to the lease, or CLDEV_LEASE and its
 * kin, for the caller to set; -ENOENT past the last. The texts are good as long as the lease.
 */
int cldev_lease_variable(struct cldev_lease *lease, size_t index, const char **name,
                         const char **value);

enum cldev_notice {
    CLDEV_NOTICE_NONE,
    CLDEV_NOTICE_LOST,    /* one of its devices has vanished */
    CLDEV_NOTICE_EXPIRED, /* its time is up */
    CLDEV_NOTICE_REVOKED
};

/* Takes in what the daemon has sent, without waiting. On any notice, stop work and release. */
enum cldev_notice cldev_lease_notice(struct cldev_lease *lease);

/* Acquiring without blocking */

/*
 * Queues a request and returns at once. Even a refusal comes later, from cldev_lease_status().
 * cldev_release() cancels it.
 */
int cldev_acquire_start(struct cldev_client *client, const char *requirement,
                        const struct cldev_options *options, struct cldev_lease **lease);
/* 0 once it is granted, -EINPROGRESS until then, or the reason why it never will be. */
int cldev_lease_status(struct cldev_lease *lease);
/* Waits for the grant. After -ETIMEDOUT, or -EINTR for a signal, the request is still queued. */
int cldev_lease_wait(struct cldev_lease *lease, int timeout_ms);
/* Why it had to wait; "" if it does not. Good until the client's next call. */
const char *cldev_lease_reason(const struct cldev_lease *lease);
/*
 * A descriptor for poll() that stays the same for the client's life, or a negative errno. When it
 * is readable, call cldev_client_dispatch(), and then look at the leases' status and notices.
 */
int cldev_client_fd(struct cldev_client *client);
int cldev_client_dispatch(struct cldev_client *client);

/* Options of a request */

int cldev_options_new(struct cldev_options **options);
void cldev_options_free(struct cldev_options *options);
/* Shown in listings. At most 256 bytes. */
int cldev_options_set_label(struct cldev_options *options, const char *label);
/* Higher goes first. Only an administrator may go above 0. */
void cldev_options_set_priority(struct cldev_options *options, int priority);
/* After this time, counted from the grant, the lease gets CLDEV_NOTICE_EXPIRED. */
void cldev_options_set_time_limit(struct cldev_options *options, uint64_t milliseconds);
/* For cldev_acquire_start(): the caller releases nothing while it waits, so report -EDEADLK. */
void cldev_options_set_blocking(struct cldev_options *options, int blocking);

/* Listings. Their rows and keys are those of `cldevctl devices --json` and its kin. */

/* The devices that could ever serve `requirement`; for NULL, all. */
int cldev_list_devices(struct cldev_client *client, const char *requirement,
                       struct cldev_list **list);
int cldev_list_leases(struct cldev_client *client, struct cldev_list **list);
/* One row: what would become of the request now. */
int cldev_explain(struct cldev_client *client, const char *requirement, struct cldev_list **list);
void cldev_list_free(struct cldev_list *list);

size_t cldev_list_size(const struct cldev_list *list);
/* NULL where the row has no text of that key. Good as long as the list. */
const char *cldev_list_text(const struct cldev_list *list, size_t row, const char *key);
/* Flags are 0 and 1. -ENOENT where the row has no number of that key. */
int cldev_list_number(const struct cldev_list *list, size_t row, const char *key, double *number);
/* The whole list as a JSON array, good as long as the list; NULL if memory runs out. */
const char *cldev_list_json(struct cldev_list *list);

#ifdef __cplusplus
}
#endif

#endif
