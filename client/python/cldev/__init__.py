"""Leases a compute device from cldevd.

    with cldev.acquire("gpu fp64") as lease:
        context = lease.context()

Every function may be called from any thread, and after a fork.
"""

from ._errors import (
    BadRequest,
    Busy,
    Cancelled,
    Deadlock,
    Error,
    NoDaemon,
    NotPermitted,
    OverLimit,
    RuntimeStarted,
    StaleLease,
    Timeout,
    Unsatisfiable,
)
from ._lease import Lease, held
from ._listings import devices, explain, leases
from ._request import acquire

__all__ = [
    "BadRequest",
    "Busy",
    "Cancelled",
    "Deadlock",
    "Error",
    "Lease",
    "NoDaemon",
    "NotPermitted",
    "OverLimit",
    "RuntimeStarted",
    "StaleLease",
    "Timeout",
    "Unsatisfiable",
    "acquire",
    "devices",
    "explain",
    "held",
    "leases",
]
