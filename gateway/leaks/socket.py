"""Searching what a client sends on a WebSocket. Its frames go on unchanged, once searched."""

import asyncio
import zlib
from collections.abc import Iterator

from gateway.archives.allowances import AgentShare
from gateway.leaks.scanner import MOST_HELD, SLICE, Judge, Scanner, scan
from gateway.model.message import Channel, Reply
from gateway.model.outcome import Refusal, bad_request
from gateway.model.trace import Trace
from gateway.net.frames import FrameEnds, FrameHead, refusal_frame, take_head
from gateway.util.time_slice import TimeSlice

_DEFLATED = 0x40
_LEFT_OUT = b"\0\0\xff\xff"  # of each compressed message's end (RFC 7692 §7.2.1)
_GRACE = 0.25  # seconds, for the site to end its frame and the client to read why it is cut off


class GuardedSocket:
    """Searches each message as a body of its own. `judge` closes the socket by raising."""

    def __init__(
        self,
        site: Channel,
        trace: Trace,
        limit: int | None,
        judge: Judge,
        share: AgentShare | None = None,
    ) -> None:
        self._share = share or AgentShare()
        self._site, self._trace, self._limit, self._judge = site, trace, limit, judge
        self._unread, self._held = bytearray(), bytearray()
        self._frame: FrameHead | None = None  # the data frame in progress
        self._at = 0  # in its payload
        self._scanner, self._deflated = Scanner("", limit, self._share), False
        # One for all messages, since each may refer to those before it.
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._incoming = FrameEnds()
        self._reading: asyncio.Timeout | None = None
        self._refusal: Refusal | None = None
        self._told = False

    async def read(self) -> bytes:
        """After a refusal, the last frame says why."""
        while not (self._refusal and self._incoming.reached):
            if (data := await self._from_site()) is not None:
                if self._refusal and not data:
                    raise self._refusal
                self._incoming.follow(data)
                return data
        if self._told:
            await asyncio.Future()  # `write` is about to raise
        self._told = True
        return refusal_frame(self._refusal)

    async def write(self, data: bytes) -> None:
        try:
            await self._pass_on(data)
        except Refusal as refusal:
            self._refusal = refusal
            if self._reading:
                self._reading.reschedule(0)
            await asyncio.sleep(_GRACE)
            raise

    async def _from_site(self) -> bytes | None:
        """None if a refusal comes first."""
        try:
            async with (reading := asyncio.timeout(None)):
                self._reading = reading
                return await self._site.read()
        except TimeoutError:
            if reading.expired():
                return None
            raise
        finally:
            self._reading = None

    async def _pass_on(self, data: bytes) -> None:
        self._unread += data
        self._held += data
        turn, searched = TimeSlice(), 0
        while frame := await self._step(turn):
            if frame.control or not self._scanner.undecided:
                searched = len(self._held) - len(self._unread)
            if turn.expired():
                await self._share.pause(turn)
        if len(self._held) > MOST_HELD:
            await self._check(to_the_end=True)
            searched = len(self._held) - len(self._unread)
        if searched:
            passed = bytes(self._held[:searched])
            del self._held[:searched]
            await self._site.write(passed)

    async def _step(self, turn: TimeSlice) -> FrameHead | None:
        """Search the next bytes, and give their frame. None if more are needed."""
        if not (frame := self._frame or self._begin()):
            return None
        size = min(frame.length - self._at, len(self._unread), 8 * SLICE)
        if not size and frame.length:
            return None
        piece = _unmasked(self._unread[:size], frame.mask, self._at)
        del self._unread[:size]
        self._at += size
        self._frame = frame if self._at < frame.length else None
        if frame.control:
            if keys := await scan(piece, self._limit):
                await self._judge(keys)
            await self._check(to_the_end=True)  # a ping cannot wait for the rest of a message
            return frame
        ended = frame.final and not self._frame
        for part in self._inflated(piece + _LEFT_OUT * ended) if self._deflated else [piece]:
            self._scanner.push(part)
            if not ended or len(part) >= SLICE:
                await self._check(to_the_end=False)
            if turn.expired():
                await self._share.pause(turn)
        if ended:
            self._scanner.end()
            await self._check(to_the_end=True)
            self._scanner = Scanner("", self._limit, self._share)
        return frame

    def _begin(self) -> FrameHead | None:
        try:
            frame = take_head(self._unread, _DEFLATED)
        except ValueError:
            raise _unreadable() from None
        if frame and frame.opcode and not frame.control:
            self._deflated = bool(frame.first & _DEFLATED)
            if self._inflater.eof:  # RFC 7692 §7.2.3.4
                self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._frame, self._at = frame, 0
        return frame

    def _inflated(self, data: bytes) -> Iterator[bytes]:
        try:
            while not self._inflater.eof and (part := self._inflater.decompress(data, 8 * SLICE)):
                data = self._inflater.unconsumed_tail
                yield part
        except zlib.error:
            raise _unreadable() from None

    async def _check(self, to_the_end: bool) -> None:
        await self._scanner.check(self._judge, self._trace, to_the_end=to_the_end)


def is_readable(reply: Reply) -> bool:
    """Under any other extension, frames may mean anything."""
    agreed = ",".join(reply.headers.getall("Sec-WebSocket-Extensions", ()))
    return {each.split(";")[0].strip() for each in agreed.split(",")} <= {"", "permessage-deflate"}


def _unmasked(data: bytearray, mask: bytes, at: int) -> bytes:
    """`at` is the place of `data` in its frame's payload."""
    repeated = (mask * (len(data) // 4 + 2))[at % 4 :][: len(data)]
    return (int.from_bytes(data) ^ int.from_bytes(repeated)).to_bytes(len(data))


def _unreadable() -> Refusal:
    detail = "A WebSocket frame could not be read, so it could not be searched for keys."
    return bad_request("malformed_request", detail)
