"""Time that survives a step of the machine's clock.

Dates that others read, such as expiries and signatures, are wall time. Waits are measured on
`steady`. Nothing is deleted for its age unless the wall clock is `settled`.
"""

import json
import socket
import time
from contextlib import suppress
from pathlib import Path

from gateway.home import Home, write_private

_SETTLING = 3600  # seconds for which a new setting of the clock is doubted
_TOLERANCE = 60
_MOST_BOOTS = 32
# Linux's monotonic clock stops while the machine sleeps.
_UPTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_ORIGIN = time.time() - time.clock_gettime(_UPTIME)


def steady() -> float:
    """Wall time at this process's start, plus the time that has really passed since."""
    return _ORIGIN + time.clock_gettime(_UPTIME)


def settled(home: Home) -> bool:
    """Whether the wall clock has run for an hour without a step or a reboot.

    A step moves it against the uptime. The home keeps that offset, and since when it has held, so
    a command or a gateway that starts during a jump doubts the clock too.
    """
    path, boot, uptime = home.state / "clock.json", _boot(), time.clock_gettime(_UPTIME)
    offset, since = time.time() - uptime, uptime
    boots: dict[str, tuple[float, float]] = {}
    try:
        boots = {k: (float(a), float(b)) for k, (a, b) in json.loads(path.read_bytes()).items()}
    except FileNotFoundError:
        since -= 2 * _SETTLING  # there is no earlier reading to doubt it by
    except (ValueError, TypeError, AttributeError):
        pass
    if (known := boots.pop(boot, None)) and abs(known[0] - offset) < _TOLERANCE:
        since = known[1]
    else:
        kept = [*boots.items(), (boot, (offset, since))][-_MOST_BOOTS:]
        with suppress(OSError):  # then it is doubted again
            write_private(path, json.dumps(dict(kept)).encode())
    return uptime - since >= _SETTLING


def _boot() -> str:
    """Replicas on several machines share a home, and each machine has its own clock."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()
