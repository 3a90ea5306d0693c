"""An exception for each kind of refusal."""

import errno


class Error(Exception):
    """Any failure. Raised as itself where the daemon or a driver has failed."""

    # Tracebacks name the classes as programs spell them.
    __module__ = "cldev"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "cldev"


class BadRequest(Error, ValueError):
    """A bad requirement or argument."""


class Unsatisfiable(Error):
    """This machine can never satisfy the request, or the granted device is not found."""


class Busy(Error):
    """It would have to wait, and was told not to."""


class Timeout(Busy):
    """The wait ran out."""


class Deadlock(Error):
    """The request would wait for devices that the same thread holds."""


class Cancelled(Error):
    """Someone else released or revoked the request."""


class NotPermitted(Error):
    """Only an administrator or another user may do this."""


class OverLimit(Error):
    """Over one of the daemon's limits."""


class StaleLease(Error):
    """The lease is released, or CLDEV_LEASE names one that has ended."""


class NoDaemon(Error):
    """No daemon answers, and none can be started."""


class RuntimeStarted(Error):
    """CUDA or HIP has chosen its devices already, so masks would come too late."""


BY_ERRNO: dict[int, type[Error]] = {
    errno.EINVAL: BadRequest,
    errno.ENAMETOOLONG: BadRequest,
    errno.ENODEV: Unsatisfiable,
    errno.EBUSY: Busy,
    errno.ETIMEDOUT: Timeout,
    errno.EDEADLK: Deadlock,
    errno.ECANCELED: Cancelled,
    errno.EPERM: NotPermitted,
    errno.EDQUOT: OverLimit,
    errno.EMFILE: OverLimit,
    errno.ESTALE: StaleLease,
    errno.ECONNREFUSED: NoDaemon,
    errno.EPROTO: NoDaemon,
}
