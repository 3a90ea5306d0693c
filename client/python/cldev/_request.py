"""Asking for a lease, and waiting for it."""

from __future__ import annotations

import errno
import math
import select
import time
from ctypes import c_void_p

from ._client import Client, own_client
from ._errors import BadRequest
from ._lease import Lease
from ._library import decode, encode, lib

# Most answers come within this time, and then cost one call. It is spent with the lock held.
_BRIEF_MS = 20
# The daemon's first answer can take as long as its first scan, which a timeout does not count.
_ANSWER_PATIENCE = 15.0
_INT_MAX = 2**31 - 1


def _options_new(label: str, priority: int, time_limit: float | None, blocking: bool) -> c_void_p:
    # ctypes would cut a number that is too large, without a word.
    if abs(priority) > _INT_MAX:
        raise BadRequest(f"the priority {priority} is out of range")
    if time_limit is not None and not 0 < time_limit < 2**53:
        raise BadRequest(f"time_limit is {time_limit}; it must be None or seconds above 0")
    text, options = encode(label), c_void_p()
    if lib.cldev_options_new(options) < 0 or lib.cldev_options_set_label(options, text) < 0:
        lib.cldev_options_free(options)
        raise MemoryError
    lib.cldev_options_set_priority(options, priority)
    lib.cldev_options_set_time_limit(options, math.ceil((time_limit or 0) * 1000))
    lib.cldev_options_set_blocking(options, blocking)
    return options


_USUAL_OPTIONS = _options_new("", 0, None, True)


def _wait_announce(request: int, reason: str) -> None:
    import logging  # only here, since importing it takes longer than a hundred leases

    logging.getLogger("cldev").warning("cldev: waiting (request %d): %s", request, reason)


def _wait(client: Client, handle: c_void_p, timeout: float) -> None:
    """Waits in Python's own poll(), which runs signal handlers and leaves the client to others."""
    poller = select.poll()
    with client.lock:
        poller.register(client.check(lib.cldev_client_fd(client.handle)), select.POLLIN)
    deadline, queued = time.monotonic() + max(timeout, _ANSWER_PATIENCE), False
    while True:
        with client.lock:
            client.check(lib.cldev_client_dispatch(client.handle))
            status = lib.cldev_lease_status(handle)
            if status == -errno.EINPROGRESS and time.monotonic() >= deadline:
                status = lib.cldev_lease_wait(handle, 0)  # for the library's words
            if status not in (-errno.EINPROGRESS, -errno.EINTR):
                client.check(status)
                return
            request, reason = lib.cldev_lease_id(handle), lib.cldev_lease_reason(handle)
        if request and not queued:
            deadline, queued = time.monotonic() + timeout, True
            _wait_announce(request, decode(reason))
        poller.poll(min(max(deadline - time.monotonic(), 0) * 1000, _INT_MAX))


def acquire(
    requirement: str = "",
    *,
    timeout: float | None = None,
    label: str = "",
    priority: int = 0,
    time_limit: float | None = None,
    detect_deadlock: bool = True,
) -> Lease:
    """Waits for devices that meet `requirement`, which cldev-requirements(7) describes.

    `timeout` is in seconds: 0 does not wait, and None waits for ever. Ctrl-C cancels the wait.
    `label` is shown in listings. A higher `priority` goes first; above 0 is for administrators.
    After `time_limit` seconds, the lease's notice() is "expired". Turn `detect_deadlock` off where
    other threads release the leases that this one has acquired.
    """
    if timeout is not None and not timeout >= 0:
        raise BadRequest(f"timeout is {timeout}; it must be None or seconds from 0 up")
    text, client, handle, options = encode(requirement), own_client(), c_void_p(), _USUAL_OPTIONS
    if label or priority or time_limit is not None or not detect_deadlock:
        options = _options_new(label, priority, time_limit, detect_deadlock)
    try:
        with client.lock:
            if timeout == 0:
                status = lib.cldev_acquire_with(client.handle, text, options, 0, handle)
            else:
                status = lib.cldev_acquire_start(client.handle, text, options, handle)
                status = status or lib.cldev_lease_wait(handle, _BRIEF_MS)
            if status and status not in (-errno.ETIMEDOUT, -errno.EINTR):
                client.check(status)
        if status:
            _wait(client, handle, math.inf if timeout is None else timeout)
        return Lease(client, handle)
    except BaseException:
        with client.lock:
            lib.cldev_release(handle)
            handle.value = None
        raise
    finally:
        if options is not _USUAL_OPTIONS:
            lib.cldev_options_free(options)
