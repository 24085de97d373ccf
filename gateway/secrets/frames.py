"""Masking what a site sends on a WebSocket (RFC 6455 §5).

With no extension agreed, an intermediary may cut a message into other fragments (§5.4). So
each piece goes on as it arrives, and no message is held whole.
"""

from collections.abc import Callable

from gateway.model.message import Channel
from gateway.secrets.mask import Mask, Stream

_FIN, _CONTROL, _RESERVED, _MASKED = 0x80, 0x08, 0x70, 0x80
_LENGTH_BYTES = {126: 2, 127: 8}


class MaskedSocket:
    """A WebSocket whose incoming messages are masked."""

    def __init__(self, site: Channel, mask: Mask, on_echo: Callable[[], None]) -> None:
        self._site = site
        self._messages, self._controls = Stream(mask, on_echo), Stream(mask, on_echo)
        self._unread = bytearray()
        self._left = 0  # of the payload of the data frame in progress
        self._final = False
        self._opcode = 0  # of the next fragment to send; 0 continues a message

    async def write(self, data: bytes) -> None:
        await self._site.write(data)

    async def read(self) -> bytes:
        while data := await self._site.read():
            self._unread += data
            frames = []
            while (frame := self._next()) is not None:
                frames.append(frame)
            if any(frames):
                return b"".join(frames)
        return b""

    def _next(self) -> bytes | None:
        """What the next bytes become, or None if more are needed."""
        if self._left:
            return self._fragment() if self._unread else None
        if len(self._unread) < 2:
            return None
        first, second = self._unread[:2]
        if first & _RESERVED or second & _MASKED or (first & _CONTROL and second > 125):
            raise ConnectionAbortedError("the site sent a frame that cannot be read")
        head = 2 + _LENGTH_BYTES.get(second, 0)
        if len(self._unread) < head + (second if first & _CONTROL else 0):
            return None
        length = int.from_bytes(self._take(head)[2:]) if head > 2 else self._take(head)[1]
        if first & _CONTROL:
            return _frame(first, self._controls.feed(self._take(length)) + self._controls.end())
        self._left, self._final = length, bool(first & _FIN)
        self._opcode = first & 0x0F or self._opcode
        return self._fragment()

    def _fragment(self) -> bytes:
        piece = self._take(self._left)
        self._left -= len(piece)
        shown, first = self._messages.feed(piece), self._opcode
        if self._final and not self._left:
            shown, first = shown + self._messages.end(), first | _FIN
        elif not shown:
            return b""
        self._opcode = 0
        return _frame(first, shown)

    def _take(self, most: int) -> bytes:
        taken = bytes(self._unread[:most])
        del self._unread[: len(taken)]
        return taken


def _frame(first: int, payload: bytes) -> bytes:
    size = len(payload)
    code = size if size < 126 else 126 if size < 65536 else 127
    extended = size.to_bytes(_LENGTH_BYTES[code]) if code > 125 else b""
    return bytes((first, code)) + extended + payload
