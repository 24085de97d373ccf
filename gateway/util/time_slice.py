"""Long work on the event loop, in slices.

A thread would not help: Python code on it holds the interpreter's lock for 5 ms at a time, and
the loop would wait that long after each of its system calls.

Nor is one turn of the loop between slices enough. A request takes many turns, and many hand-overs
to the store's threads, and would wait a slice for each. So unless a job is alone, it sleeps for as
long as it has worked.
"""

import asyncio
import time
from weakref import WeakKeyDictionary

_SLICE = 0.001
_TURNS_TO_ARRIVE = 4  # of the loop, in which a request that has come is read and counted
_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class _InProgress:
    """Counts the requests, tunnels and transactions that are inside `with in_progress`."""

    count = 0

    def __enter__(self) -> None:
        self.count += 1

    def __exit__(self, *_error: object) -> None:
        self.count -= 1


in_progress = _InProgress()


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
            for _ in range(_TURNS_TO_ARRIVE):
                if in_progress.count != 1:  # the one is the job's own
                    await asyncio.sleep(_SLICE)
                    break
                await asyncio.sleep(0)
        self._ends = time.perf_counter() + _SLICE
