"""A limit on the CPU time of native steps that a page can make take hours.

The parser is quadratic in a tag's attributes, and selectors backtrack. Neither can be interrupted,
and only the parser knows what is a tag, so the kernel ends the worker instead.
"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

SIGNAL = signal.SIGVTALRM
_LEAST, _PER_MEGABYTE = 1, 0.25  # seconds; a real page needs under a tenth of that
enforced = False  # only a worker may be ended


def seconds_for(size: int) -> float:
    return _LEAST + _PER_MEGABYTE * size / 1e6


@contextmanager
def within(seconds: float) -> Iterator[None]:
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds if enforced else 0)  # unhandled, so it kills
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
