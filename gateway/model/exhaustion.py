"""Running out of disk or descriptors is the machine's fault, not a site's and not a bug."""

import errno
import os
import resource
from functools import cache
from typing import NamedTuple

from gateway.model.outcome import Outcome, Refusal

MORE_FILES = "Raise the gateway's limit on open files (`ulimit -n`), or add a replica."
_SPARE_FILES = 2048
_DISK = ("disk_full", "Free some room on the disk that holds the gateway's home.")
_FILES = ("overloaded", MORE_FILES)
_CAUSES: dict[int | None, tuple[str, str]] = {
    errno.ENOSPC: _DISK,
    errno.EDQUOT: _DISK,
    errno.EFBIG: _DISK,
    errno.EMFILE: _FILES,
    errno.ENFILE: _FILES,
}


class Descriptors(NamedTuple):
    """How many connections of each use the limit on open files has room for."""

    clients: int
    sites: int  # in use: one for each client, and some for requests that have none
    idle: int  # kept for a site's next request


def descriptors() -> Descriptors:
    """What this leaves is for the store, the operator's port, browsers and workers."""
    return _shared_out(resource.getrlimit(resource.RLIMIT_NOFILE)[0])


@cache
def _shared_out(allowed: int) -> Descriptors:
    if allowed == resource.RLIM_INFINITY:
        allowed = 2**31
    spare = min(_SPARE_FILES, allowed // 2)
    clients = (allowed - spare) // 2
    return Descriptors(clients, clients + spare // 8, spare // 2)


def exhausted(error: BaseException | None) -> Refusal | None:
    """The refusal for `error`, if it says that the machine has run out of something."""
    if not (isinstance(error, OSError) and error.errno and error.errno in _CAUSES):
        return None
    reason, mend = _CAUSES[error.errno]
    detail = f"The gateway cannot do this now: {os.strerror(error.errno).lower()}."
    return Refusal(Outcome.ERROR, reason, detail, mend, status=503, retry_after=5)
