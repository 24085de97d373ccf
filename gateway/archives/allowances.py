"""What one search may take: unpacked bytes, memory and turns of the event loop."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from gateway.util.time_slice import TimeSlice

_FREE, _GROWTH = 32 * 1024 * 1024, 100  # with no limit: unpacked bytes, and more for each one sent
_BLANK_SHARE = 8  # so many zeros count as one byte, since disk images are mostly those


class ByteAllowance:
    """The bytes that may still be searched. With no limit it grows with what is sent."""

    def __init__(self, limit: int | None) -> None:
        self.left = limit or _FREE
        self._growth = 0 if limit else _GROWTH

    def earn(self, sent: int) -> None:
        self.left += sent * self._growth

    def spend(self, piece: bytes, least: int = 0) -> bytes:
        """The part of `piece` that fits. If that is not all of it, `left` falls below zero."""
        fits = piece[: max(0, self.left)]
        blank = self._growth and len(piece) <= self.left and piece == bytes(len(piece))
        self.left -= max(len(piece) // _BLANK_SHARE if blank else len(piece), least)
        return fits


@dataclass(frozen=True, slots=True)
class AgentShare:
    """What a search may take of the gateway's memory and time."""

    hold: Callable[[int], None] = lambda _size: None  # raises unless so many bytes may be held
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)  # one for all of an agent's searches

    async def pause(self, turn: TimeSlice) -> None:
        """However many searches an agent has, only one stands in line with those of others."""
        async with self.queue:
            await turn.pause()
