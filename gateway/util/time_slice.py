"""Long work on the event loop, in slices.

A thread would not help: Python code on it holds the interpreter's lock for 5 ms at a time, and
the loop would wait that long after each of its system calls.
"""

import asyncio
import time
from weakref import WeakKeyDictionary

_SLICE = 0.001
_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class TimeSlice:
    """One job's share of the event loop."""

    __slots__ = ("_ends",)

    def __init__(self) -> None:
        self._ends = time.perf_counter() + _SLICE

    def expired(self) -> bool:
        return time.perf_counter() > self._ends

    async def pause(self) -> None:
        """Let other traffic run. However many long jobs there are, one resumes at a time."""
        async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            await asyncio.sleep(_SLICE)
        self._ends = time.perf_counter() + _SLICE
