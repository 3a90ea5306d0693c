"""A granted lease."""

from __future__ import annotations

import errno
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_void_p
from typing import TYPE_CHECKING, Literal, Optional

from . import _environment
from ._client import Client
from ._errors import BadRequest, StaleLease
from ._library import decode, lib

if TYPE_CHECKING:
    import pyopencl  # type: ignore[import]

Notice = Optional[Literal["lost", "expired", "revoked"]]
_NOTICES: tuple[Notice, ...] = (None, "lost", "expired", "revoked")

# A lease outlives its last reference: a context made from it may still be computing.
_held: dict[Lease, None] = {}


def held() -> list[Lease]:
    """The leases that this process has not released, oldest first."""
    return list(_held)


class Lease:
    """What acquire() returns. It lasts until release(), the end of its `with`, or the process's."""

    __slots__ = ("id", "_client", "_handle", "_replaced")

    def __init__(self, client: Client, handle: c_void_p) -> None:
        self.id: int = lib.cldev_lease_id(handle)
        self._client = client
        self._handle = handle
        self._replaced: _environment.Replaced | None = None
        _held[self] = None

    def __enter__(self) -> Lease:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        with self._client.lock:
            state = f"on {','.join(self.device_ids)}" if self._handle else "released"
        return f"<cldev.Lease {self.id} {state}>"

    def release(self) -> None:
        """Ends the lease and undoes apply_env(). A forked child gives up only its own hold."""
        with self._client.lock:
            handle, self._handle.value = self._handle.value, None
            lib.cldev_release(handle)
            _held.pop(self, None)
            if self._replaced:
                _environment.restore(self._replaced)
                self._replaced = None

    @contextmanager
    def _open(self) -> Iterator[c_void_p]:
        with self._client.lock:
            if not self._handle:
                raise StaleLease(f"lease {self.id} is released")
            yield self._handle

    @property
    def device_ids(self) -> list[str]:
        """Such as ["gpu0"]. This loads no driver."""
        with self._open() as handle:
            count = lib.cldev_lease_device_count(handle)
            return [decode(lib.cldev_lease_device_name(handle, index)) for index in range(count)]

    @property
    def share(self) -> int | None:
        """The bytes reserved on each device, or None if the lease has them whole."""
        with self._open() as handle:
            return int(lib.cldev_lease_share(handle)) or None

    def notice(self) -> Notice:
        """None while all is well. On any other answer, stop work and release."""
        with self._open() as handle:
            return _NOTICES[int(lib.cldev_lease_notice(handle))]

    def _objects(self, count: str, make: str) -> Iterator[int | None]:
        with self._open() as handle:
            for index in range(getattr(lib, count)(handle)):
                made = c_void_p()
                self._client.check(getattr(lib, make)(handle, index, made))
                yield made.value

    def devices(self) -> list[pyopencl.Device]:
        """The granted devices, in the order of `device_ids`."""
        import pyopencl

        pointers = list(self._objects("cldev_lease_device_count", "cldev_lease_device"))
        return [pyopencl.Device.from_int_ptr(pointer) for pointer in pointers]

    def contexts(self) -> list[pyopencl.Context]:
        """A new context for each platform. Only a `mixed` lease has more than one."""
        import pyopencl

        made = self._objects("cldev_lease_platform_count", "cldev_lease_create_platform_context")
        return [pyopencl.Context.from_int_ptr(pointer, retain=False) for pointer in made]

    def context(self) -> pyopencl.Context:
        """A new context over all of the lease's devices."""
        with self._open() as handle:
            if (count := lib.cldev_lease_platform_count(handle)) > 1:
                raise BadRequest(f"the lease spans {count} platforms; use contexts()")
        return self.contexts()[0]

    def _variables(self, handle: c_void_p) -> Iterator[tuple[str, str]]:
        for index in itertools.count():
            name, value = c_char_p(), c_char_p()
            result = lib.cldev_lease_variable(handle, index, name, value)
            if result == -errno.ENOENT:
                return
            self._client.check(result)
            yield os.fsdecode(name.value or b""), os.fsdecode(value.value or b"")

    def environment(self) -> dict[str, str]:
        """The variables that confine CUDA, HIP and Level Zero to the lease, for a subprocess."""
        with self._open() as handle:
            return dict(self._variables(handle))

    def apply_env(self) -> None:
        """Puts environment() into os.environ until the release. Too late once CUDA has started."""
        with self._open():
            if self._replaced is None:
                self._replaced = _environment.apply(self.environment())
