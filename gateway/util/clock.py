"""Dates that others read are wall time. Waits are measured on a clock that is never stepped."""

import time
from collections.abc import Callable
from typing import NamedTuple

# Linux's monotonic clock stops while the machine sleeps.
UPTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_ORIGIN = time.time() - time.clock_gettime(UPTIME)


def steady() -> float:
    """Wall time at this process's start, plus the time that has really passed since."""
    return _ORIGIN + time.clock_gettime(UPTIME)


class Clock(NamedTuple):
    """Both times, which tests replace."""

    now: Callable[[], float] = time.time
    steady: Callable[[], float] = steady
