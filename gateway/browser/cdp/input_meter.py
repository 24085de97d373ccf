"""Counting what a CDP client has sent, since aiohttp shows a message only once it is whole."""

import asyncio
from collections.abc import Callable
from typing import cast

from gateway.net.byte_stream import cut_off


class InputMeter(asyncio.Protocol):
    """Stands before a connection's protocol, and gives it only the bytes that `admit` takes."""

    def __init__(
        self, transport: asyncio.Transport, admit: Callable[[int], bool], idle_timeout: float
    ) -> None:
        """A peer that reads nothing for `idle_timeout` seconds is cut off."""
        self._transport, self._idle_timeout = transport, idle_timeout
        self._deaf: asyncio.TimerHandle | None = None
        self._inner = cast(asyncio.Protocol, transport.get_protocol())
        self._admit = admit
        self._open = True
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        self._open = self._open and self._admit(len(data))  # what follows a gap has no meaning
        if self._open:
            self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timing()
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._deaf = asyncio.get_running_loop().call_later(
            self._idle_timeout, cut_off, self._transport
        )
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._stop_timing()
        self._inner.resume_writing()

    def _stop_timing(self) -> None:
        if self._deaf:
            self._deaf.cancel()


def frame_size(payload: int) -> int:
    """The bytes of a client's frame with this much in it (RFC 6455 §5.2)."""
    return payload + (6 if payload < 126 else 8 if payload < 2**16 else 14)
