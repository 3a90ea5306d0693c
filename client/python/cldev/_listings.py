"""The listings, with the keys of `cldevctl devices --json` and its kin."""

from __future__ import annotations

import json
from collections.abc import Callable
from ctypes import c_void_p
from typing import Any

from ._client import own_client
from ._library import encode, lib


def _rows(query: Callable[..., int], *arguments: bytes | None) -> list[dict[str, Any]]:
    client, listing = own_client(), c_void_p()
    try:
        with client.lock:
            client.check(query(client.handle, *arguments, listing))
        if (text := lib.cldev_list_json(listing)) is None:
            raise MemoryError
        rows: list[dict[str, Any]] = json.loads(text)
        return rows
    finally:
        lib.cldev_list_free(listing)


def devices(requirement: str | None = None) -> list[dict[str, Any]]:
    """All devices, or those that could ever serve `requirement`."""
    return _rows(lib.cldev_list_devices, None if requirement is None else encode(requirement))


def leases() -> list[dict[str, Any]]:
    """Everyone's leases and waiting requests."""
    return _rows(lib.cldev_list_leases)


def explain(requirement: str = "") -> dict[str, Any]:
    """What would become of the request now, device by device."""
    return _rows(lib.cldev_explain, encode(requirement))[0]
