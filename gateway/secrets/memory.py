"""The memory that the searches of an agent's downloads hold."""

import asyncio

from gateway.model.outcome import Refusal
from gateway.model.shares import Lease

_SMALL = 1024 * 1024  # bytes; a search that holds no more never waits
_FREE_WINDOW = 128 * 1024  # bytes; like a connection's buffers, these are not counted


class SearchMemory:
    """What one reply's search holds. A refusal would cut the download, so it waits for room.

    Large searches leave half of the memory free. Only one of an agent's at a time goes beyond
    that, so it can finish, and its other requests still have room.
    """

    def __init__(self, lease: Lease, beyond: asyncio.Lock) -> None:
        self._lease, self._beyond = lease, beyond
        self._size, self._is_beyond, self._closed = 0, False, False
        self._windows = 0

    async def hold(self, size: int) -> None:
        """Raises a Refusal if even that leaves no room. Cancelling it loses nothing."""
        if size > max(_SMALL, self._size) and not self._is_beyond:
            try:
                return self._resize(size, ratio=1)
            except Refusal:
                self._is_beyond = await self._beyond.acquire()
        return self._resize(size)

    def hold_windows(self, size: int) -> None:
        """A decoder has taken these already, so waiting would free nothing. Raises a Refusal."""
        if size > max(_FREE_WINDOW, self._windows) and not self._closed:
            self._lease.take(size - self._windows)
            self._windows = size

    def close(self) -> None:
        self._closed = True
        self._resize(0)
        self._lease.release()

    def _resize(self, size: int, ratio: int | None = None) -> None:
        size = 0 if self._closed else size  # nothing would give it back
        if size > self._size:
            self._lease.take(size - self._size, ratio)
        elif size < self._size:
            self._lease.overdraw(size - self._size)
        self._size = size
        if self._is_beyond and size <= _SMALL:
            self._is_beyond = False
            self._beyond.release()
