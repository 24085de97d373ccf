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
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE = 1024 * 1024  # above any buffer of a connection


def memory_trimmer() -> Callable[[], Awaitable[None]]:
    """What to run every two seconds."""
    libc = ctypes.CDLL(None)
    if trim := getattr(libc, "malloc_trim", None):  # only glibc has it
        # By itself it comes to put blocks of up to 32 MiB in the heap, where freed pages stay.
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGE)
        libc.mallopt(_M_TRIM_THRESHOLD, 8 * _LARGE)  # or it would stay at 128 KiB from now on
    last_look = last_full = time.process_time()

    async def tidy() -> None:
        nonlocal last_look, last_full
        now = time.process_time()
        full = now - last_full > (_WORK if now - last_look < _IDLE_CPU else _LONGEST)
        gc.collect(2 if full else 1)
        if full and trim:
            await asyncio.to_thread(trim, 0)
        last_look = time.process_time()
        last_full = last_look if full else last_full

    return tidy
