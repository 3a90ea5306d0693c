"""Sets a lease's variables in this process, unless a runtime has read them already."""

from __future__ import annotations

import ctypes
import os
from typing import Optional

from ._errors import RuntimeStarted

# Each variable's value before the lease, and under it.
Replaced = dict[str, tuple[Optional[str], str]]

# Those that are in force, oldest first.
_applied: list[Replaced] = []

# A query of each runtime that does not start it, and succeeds only once it has started. That the
# library is loaded says nothing: `import torch` loads it.
_RUNTIMES: list[tuple[str, str, str, tuple[int, ...]]] = [
    ("CUDA", "libcuda.so.1", "cuDeviceGetCount", ()),
    ("HIP", "libhsa-runtime64.so.1", "hsa_system_get_info", (0,)),  # its major version
]


def _has_started(file: str, query: str, arguments: tuple[int, ...]) -> bool:
    try:
        library = ctypes.CDLL(file, os.RTLD_NOLOAD | os.RTLD_LAZY)
    except OSError:
        return False
    return bool(library[query](*arguments, ctypes.byref(ctypes.c_int())) == 0)


def apply(variables: dict[str, str]) -> Replaced:
    for name, file, query, arguments in _RUNTIMES:
        if _has_started(file, query, arguments):
            raise RuntimeStarted(
                f"{name} has started in this process and will not read the lease's masks. Call "
                "apply_env() before its first use, or start the program with `cldevctl run`"
            )
    replaced = {name: (os.environ.get(name), value) for name, value in variables.items()}
    os.environ.update(variables)
    _applied.append(replaced)
    return replaced


def restore(replaced: Replaced) -> None:
    """Left in place, the variables would tie the next request to a lease that has ended."""
    index = next(i for i, one in enumerate(_applied) if one is replaced)
    del _applied[index]
    for name, (before, value) in replaced.items():
        # A later lease has covered it, and now puts back what was there before this one.
        later = next((one for one in _applied[index:] if name in one), None)
        if later:
            later[name] = (before, later[name][1])
        if later or os.environ.get(name) != value:
            continue
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
