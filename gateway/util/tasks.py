"""Work that must not end with whoever asked for it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

log = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class Tasks:
    """Background tasks. A failure is logged, unless it is one of the `expected` answers."""

    def __init__(self, *expected: type[Exception]) -> None:
        self._expected = expected
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def shielded(self, work: Coroutine[Any, Any, T]) -> T:
        """The result of `work`, which goes on to its end even if the caller is cancelled."""
        return await join(self.spawn(work))

    async def cancel_all(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, self._expected):
            log.error("Background work failed", exc_info=error)


async def join(work: asyncio.Future[T]) -> T:
    """As `asyncio.shield`, which in newer Pythons logs an exception that nobody waits for."""
    await asyncio.wait([work])
    return work.result()


async def uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """Put off a cancellation until `work` has ended, so that what it wrote is never unknown."""
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
    task.result()


class SingleFlight(Generic[K, T]):
    """One run of a job at a time for each key, shared by all who ask meanwhile."""

    def __init__(self) -> None:
        self._flights: dict[K, asyncio.Future[T]] = {}

    def __contains__(self, key: K) -> bool:
        return key in self._flights

    async def run(self, key: K, start: Callable[[], asyncio.Future[T]]) -> T:
        """The job goes on even if all who wait are cancelled."""

        def landed(flight: asyncio.Future[T]) -> None:
            del self._flights[key]
            if not flight.cancelled():
                flight.exception()  # read, in case all who asked have left

        if key not in self._flights:
            self._flights[key] = start()
            self._flights[key].add_done_callback(landed)
        return await join(self._flights[key])


class KeyedLocks:
    """A lock for each key, which is forgotten once nobody holds or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def __call__(self, key: Hashable) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())
