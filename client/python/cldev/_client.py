"""A connection to the daemon for each thread.

Only its own thread waits on a client, and does so without the lock. Any thread may take the lock to
use or release one of the client's leases.
"""

from __future__ import annotations

import os
import threading
import weakref
from ctypes import c_void_p

from ._errors import BY_ERRNO, Error
from ._library import decode, lib


class Client:
    def __init__(self) -> None:
        # Reentrant, so that a signal handler can release a lease.
        self.lock = threading.RLock()
        self.handle = c_void_p()
        if lib.cldev_client_new(None, self.handle) < 0:
            raise MemoryError
        lib.cldev_client_allow_personal(self.handle, 1)
        # Not at exit, when a daemon thread may still be inside a call.
        weakref.finalize(self, lib.cldev_client_free, self.handle).atexit = False

    def check(self, result: int) -> int:
        """Raises what a negative result stands for. The caller holds the lock."""
        if result < 0:
            raise BY_ERRNO.get(-result, Error)(decode(lib.cldev_client_error(self.handle)))
        return result


_own = threading.local()
_clients: weakref.WeakSet[Client] = weakref.WeakSet()
_clients_lock = threading.RLock()
_paused: list[Client] = []


def own_client() -> Client:
    client: Client
    try:
        client = _own.client
    except AttributeError:
        client = _own.client = Client()
        with _clients_lock:
            _clients.add(client)
    return client


def _pause() -> None:
    """A child must not inherit a client that another thread is in the middle of changing."""
    _clients_lock.acquire()
    for client in list(_clients):
        client.lock.acquire()
        _paused.append(client)


def _resume() -> None:
    while _paused:
        _paused.pop().lock.release()
    _clients_lock.release()


os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)
