"""Finds libcldev-client and declares its functions. ctypes drops the GIL for each call."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from ._errors import BadRequest

NAME = "libcldev-client.so.0"

_HANDLE_OUT, _TEXT_OUT = POINTER(c_void_p), POINTER(c_char_p)

# The result, and then the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cldev_client_new": (c_int, c_char_p, _HANDLE_OUT),
    "cldev_client_free": (None, c_void_p),
    "cldev_client_error": (c_char_p, c_void_p),
    "cldev_client_allow_personal": (None, c_void_p, c_int),
    "cldev_client_fd": (c_int, c_void_p),
    "cldev_client_dispatch": (c_int, c_void_p),
    "cldev_acquire_with": (c_int, c_void_p, c_char_p, c_void_p, c_int, _HANDLE_OUT),
    "cldev_acquire_start": (c_int, c_void_p, c_char_p, c_void_p, _HANDLE_OUT),
    "cldev_release": (c_int, c_void_p),
    "cldev_lease_wait": (c_int, c_void_p, c_int),
    "cldev_lease_status": (c_int, c_void_p),
    "cldev_lease_reason": (c_char_p, c_void_p),
    "cldev_lease_notice": (c_int, c_void_p),
    "cldev_lease_id": (c_uint64, c_void_p),
    "cldev_lease_share": (c_uint64, c_void_p),
    "cldev_lease_device_count": (c_size_t, c_void_p),
    "cldev_lease_device_name": (c_char_p, c_void_p, c_size_t),
    "cldev_lease_device": (c_int, c_void_p, c_size_t, _HANDLE_OUT),
    "cldev_lease_platform_count": (c_size_t, c_void_p),
    "cldev_lease_create_platform_context": (c_int, c_void_p, c_size_t, _HANDLE_OUT),
    "cldev_lease_variable": (c_int, c_void_p, c_size_t, _TEXT_OUT, _TEXT_OUT),
    "cldev_options_new": (c_int, _HANDLE_OUT),
    "cldev_options_free": (None, c_void_p),
    "cldev_options_set_label": (c_int, c_void_p, c_char_p),
    "cldev_options_set_priority": (None, c_void_p, c_int),
    "cldev_options_set_time_limit": (None, c_void_p, c_uint64),
    "cldev_options_set_blocking": (None, c_void_p, c_int),
    "cldev_list_devices": (c_int, c_void_p, c_char_p, _HANDLE_OUT),
    "cldev_list_leases": (c_int, c_void_p, _HANDLE_OUT),
    "cldev_explain": (c_int, c_void_p, c_char_p, _HANDLE_OUT),
    "cldev_list_json": (c_char_p, c_void_p),
    "cldev_list_free": (None, c_void_p),
}


def _files_under(prefix: str) -> Iterator[str]:
    for folder in ("lib/" + getattr(sys.implementation, "_multiarch", ""), "lib64", "lib"):
        if os.path.exists(file := os.path.join(prefix, folder, NAME)):
            yield file


def _candidates() -> Iterator[str]:
    own = os.path.realpath(__file__).rsplit("/", 5)  # PREFIX/lib/python3/site-packages/cldev/FILE
    if len(own) == 6 and own[1].startswith("lib"):
        yield from _files_under(own[0] or "/")
    yield NAME
    # A virtual environment has no library of its own, and the linker may not know the prefix.
    for folder in os.get_exec_path():
        if os.path.isabs(folder) and os.path.exists(program := os.path.join(folder, "cldevctl")):
            yield from _files_under(os.path.realpath(program).rsplit("/", 2)[0] or "/")


def _load() -> ctypes.CDLL:
    failures = []
    for candidate in _candidates():
        try:
            library = ctypes.CDLL(candidate)
        except OSError as error:
            failures.append(str(error))
            continue
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        return library
    raise ImportError(
        f"{'; '.join(failures)}. The module needs cldev itself: install its packages, or run "
        "`make install` and put its cldevctl on PATH"
    )


lib = _load()


def encode(text: str) -> bytes:
    # C would see only the start, and a cut requirement asks for less than was meant.
    if "\0" in text:
        raise BadRequest(f"{text!r} holds a NUL character")
    return text.encode("utf-8", "surrogateescape")


def decode(text: bytes) -> str:
    return text.decode("utf-8", "replace")
