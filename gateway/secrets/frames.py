"""Masking what a site sends in a WebSocket's frames.

With no extension agreed, an intermediary may cut a message into other fragments (RFC 6455 §5.4).
So each piece goes on as it arrives, and no message is held whole.
"""

from gateway.model.message import Channel
from gateway.model.outcome import Refusal
from gateway.net.frames import FIN, make_frame, refusal_frame, take_head
from gateway.secrets.mask import Mask, Stream
from gateway.secrets.packed import MessageGate, Watch
from gateway.util.time_slice import TimeSlice


class MaskedSocket:
    """A WebSocket whose incoming messages are masked."""

    def __init__(self, site: Channel, mask: Mask, watch: Watch) -> None:
        self._site, self._pause = site, watch.pause
        self._messages, self._on_echo = MessageGate(mask, watch), watch.on_echo
        self._cut: Refusal | None = None
        self._unread = bytearray()
        self._left = 0  # of the payload of the data frame in progress
        self._final = False
        self._opcode = 0  # of the next fragment to send; 0 continues a message

    async def write(self, data: bytes) -> None:
        await self._site.write(data)

    async def read(self) -> bytes:
        if self._cut:
            raise self._cut
        while data := await self._site.read():
            self._unread += data
            frames, turn = [], TimeSlice()  # one for them all, however many are small
            try:
                while (frame := await self._next(turn)) is not None:
                    frames.append(frame)
                    if turn.expired():
                        await self._pause(turn)
            except Refusal as cut:  # the client is owed the earlier messages, and the reason
                self._cut = cut
                frames.append(refusal_frame(cut))
            if any(frames):
                return b"".join(frames)
        return b""

    async def _next(self, turn: TimeSlice) -> bytes | None:
        """What the next bytes become, or None if more are needed."""
        if self._left:
            return await self._fragment(turn) if self._unread else None
        try:
            if not (head := take_head(self._unread)):
                return None
            if head.mask:
                raise ValueError
        except ValueError:
            raise ConnectionAbortedError("the site sent a frame that cannot be read") from None
        if head.control:
            control = Stream(self._messages.mask, self._on_echo)
            return make_frame(head.first, control.feed(self._take(head.length)) + control.end())
        self._left, self._final = head.length, head.final
        self._opcode = head.opcode or self._opcode
        return await self._fragment(turn)

    async def _fragment(self, turn: TimeSlice) -> bytes:
        piece = self._take(self._left)
        self._left -= len(piece)
        ended = self._final and not self._left
        self._messages.push(piece, ended=ended)
        shown = await self._messages.pull(turn)
        if not (shown or ended):
            return b""
        first = self._opcode | FIN if ended else self._opcode
        self._opcode = 0
        return make_frame(first, shown)

    def _take(self, most: int) -> bytes:
        taken = bytes(self._unread[:most])
        del self._unread[: len(taken)]
        return taken
