"""Giving memory back after a burst.

Python collects cycles by the count of objects, but a closed connection is a few objects around
large TLS buffers. And glibc keeps what is freed unless it is asked.
"""

import asyncio
import ctypes
import gc
import time
from collections.abc import Awaitable, Callable

_IDLE_CPU = 0.1  # CPU seconds in one period, below which a pause delays hardly anyone
_WORK = 1  # CPU seconds that make a full collection worth its cost
_LONGEST = 60  # CPU seconds between full collections in a gateway that is never idle
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_LARGE = 1024 * 1024  # above any buffer of a connection
_libc = ctypes.CDLL(None)
_trim = getattr(_libc, "malloc_trim", None)  # only glibc has it


def tune_allocator() -> None:
    """To be called before any thread starts."""
    if _trim:
        # By itself it comes to put blocks of up to 32 MiB in the heap, where freed pages stay.
        _libc.mallopt(_M_MMAP_THRESHOLD, _LARGE)
        _libc.mallopt(_M_TRIM_THRESHOLD, 8 * _LARGE)  # or it would stay at 128 KiB from now on
        _libc.mallopt(_M_ARENA_MAX, 1)  # the top of a thread's own heap cannot be trimmed


def memory_trimmer() -> Callable[[], Awaitable[None]]:
    """What to run every two seconds."""
    last_look = time.process_time()
    last_full = last_look - _WORK  # starting was such work

    async def tidy() -> None:
        nonlocal last_look, last_full
        now = time.process_time()
        idle = now - last_look < _IDLE_CPU
        full = now - last_full > (_WORK if idle else _LONGEST)
        gc.collect(2 if full else 1)
        if (idle or full) and _trim:  # connections go on closing after the work has stopped
            await asyncio.to_thread(_trim, 0)
        last_look = time.process_time()
        last_full = last_look if full else last_full

    return tidy
