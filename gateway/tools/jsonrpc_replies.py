"""Watching and editing the JSON-RPC messages in a JSON or event-stream reply.

Each message is bounded by a `limit` in bytes, after decoding.
"""

import asyncio
import re
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from gateway.model.message import Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.model.shares import Lease
from gateway.tools.jsonrpc import (
    Message,
    NotJson,
    Payload,
    Unreadable,
    coding_of,
    decoder_for,
    parse,
    pull,
    too_large,
)

Edit = Callable[[Message], Awaitable[Message]]
"""Returns the very message to leave it alone, or another. A cancelled read may call it again."""

# Spelt out twice: `re` skips ahead to a pattern's first character, but not to a repeated group's.
EVENT_END = re.compile(rb"(?:\r\n?+|\n)(?:\r\n?+|\n)")
_BOMS = re.compile(rb"\A(?:\xef\xbb\xbf)+")  # clients differ on them, so none is passed on
_OF_THE_BYTES = (
    *("Content-Length", "Content-Encoding", "ETag"),
    *("Content-Digest", "Repr-Digest", "Digest", "Content-MD5"),
)


class Event(NamedTuple):
    """One server-sent event."""

    name: str
    data: bytes
    others: list[bytes]  # its lines other than `data`

    @classmethod
    def parse(cls, raw: bytes) -> "Event":
        name, data, others = "", [], []
        for line in filter(None, raw.splitlines()):
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
                continue
            others.append(line)
            if field == b"event":
                name = value.removeprefix(b" ").decode(errors="replace")
        return cls(name or "message", b"\n".join(data), others)

    def carrying(self, payload: Payload) -> bytes:
        return b"\n".join([*self.others, b"data: " + payload.encode(), b"\n"])


def is_stream(reply: Reply) -> bool:
    return "text/event-stream" in _type(reply)


def is_json(reply: Reply) -> bool:
    return "json" in _type(reply) and not is_stream(reply)


def watch_reply(
    reply: Reply, see: Callable[[Message], Awaitable[None]], limit: int, lease: Lease | None = None
) -> None:
    """Show `see` each message before its last byte passes. No byte changes, and none is held.

    What cannot be read passes unseen. `lease` counts what is kept against its agent's share.
    """
    if is_stream(reply) or is_json(reply):
        with suppress(Unreadable):
            reply.source = _Watched(reply, see, limit, lease).read


async def edit_reply(
    reply: Reply, edit: Edit, limit: int, lease: Lease | None = None
) -> "EditedStream | None":
    """Put each message through `edit` before the client has any of it.

    A JSON reply is read whole, now. A stream is edited as it passes, and is returned. A reply
    that is too large or cannot be decoded is refused; one of another type is left alone.
    """
    if not (is_stream(reply) or is_json(reply)):
        return None
    try:
        if is_stream(reply):
            return EditedStream(reply, edit, limit, lease)
        splitter, sent = _Splitter(reply, limit, lease), bytearray()
        while piece := await reply.read():
            sent += piece
            await splitter.feed(piece)
            if len(sent) > limit:
                raise too_large(limit)
        splitter.end()
        edited = await _edited(b"".join(splitter.ready), edit)
    except Unreadable as why:
        raise _bad_reply(why) from None
    if edited:
        sent[:] = edited.encode()
        _drop_framing(reply)
        reply.headers["Content-Length"] = str(len(sent))
    reply.unread(bytes(sent))
    return None


class EditedStream:
    """An event stream that is passed on one whole event at a time."""

    def __init__(self, reply: Reply, edit: Edit, limit: int, lease: Lease | None) -> None:
        self.on_event: Callable[[Event], None] | None = None
        # Each is shown every event, and None at the end. One that returns True takes the event out.
        self.taps: list[Callable[[Event | None], bool]] = []
        self.closed = False
        self._splitter, self._edit = _Splitter(reply, limit, lease), edit
        self._body = reply.detach()
        self._inserted: deque[bytes] = deque()
        self._woken = asyncio.Event()
        self._reading: asyncio.Task[None] | None = None
        reply.source, reply.closers = self._read, [self._body.close, self._stop]
        # Under another charset or type, a client could find messages that were not edited.
        reply.headers["Content-Type"] = "text/event-stream; charset=utf-8"
        _drop_framing(reply)

    def insert(self, message: Message) -> None:
        """Send a message of the gateway's own, between two of the site's events."""
        self._inserted.append(
            Event("message", b"", [b"event: message"]).carrying(Payload([message]))
        )
        self._woken.set()

    def append(self, event: bytes) -> None:
        """Take an event as if the site had just sent it."""
        self._splitter.ready.append(event)
        self._woken.set()

    async def _read(self) -> bytes:
        while (piece := await self._next()) is None:
            pass
        return piece

    async def _next(self) -> bytes | None:
        ready = self._splitter.ready
        try:
            while not (self._inserted or ready or self._splitter.ended):
                await self._wait()
            if self._inserted:
                return self._inserted.popleft()
            if not ready:
                return b""
            event = Event.parse(ready[0])
            if self.on_event:
                self.on_event(event)
            if any(tap(event) for tap in self.taps):
                ready.popleft()
                return None
            edited = await _edited(event.data, self._edit)
        except Unreadable as why:
            raise _bad_reply(why) from None
        raw = ready.popleft()
        return event.carrying(edited) if edited else raw

    async def _wait(self) -> None:
        """Until the site sends more, or a message is inserted."""
        if not self._reading:
            self._reading = asyncio.create_task(self._fill())
            self._reading.add_done_callback(lambda _: self._woken.set())
        if not self._reading.done():
            self._woken.clear()
            await self._woken.wait()
        if self._reading.done():
            done, self._reading = self._reading, None
            done.result()

    async def _fill(self) -> None:
        if piece := await self._body.read():
            await self._splitter.feed(piece)
        else:
            self._splitter.end()

    def _stop(self) -> None:
        self.closed = True
        for tap in self.taps:
            tap(None)
        if self._reading and not self._reading.cancel() and not self._reading.cancelled():
            self._reading.exception()  # no one is left to hear it


class _Watched:
    """All state changes between awaits, so a cancelled read loses none of the site's bytes."""

    def __init__(
        self,
        reply: Reply,
        see: Callable[[Message], Awaitable[None]],
        limit: int,
        lease: Lease | None,
    ) -> None:
        self._splitter: _Splitter | None = _Splitter(reply, limit, lease)
        self._see, self._stream = see, is_stream(reply)
        length = reply.headers.get("Content-Length", "")
        self._left = int(length) if length.isdecimal() else -1
        self._body = reply.detach()
        reply.closers.append(self._body.close)

    async def read(self) -> bytes:
        piece = await self._body.read()
        splitter, self._splitter = self._splitter, None
        if not splitter:
            return piece
        self._left -= len(piece)
        try:
            try:
                await splitter.feed(piece)
            except Refusal:  # its agent has no room left
                return piece
            if not (piece and self._left):  # a client may leave once it has the stated length
                splitter.end()
            while splitter.ready:
                raw = splitter.ready.popleft()
                for message in await _messages(Event.parse(raw).data if self._stream else raw):
                    await self._see(message)
            self._splitter = None if splitter.ended else splitter
        except Unreadable:
            pass
        except asyncio.CancelledError:
            self._body.unread(piece)
            raise
        return piece


class _Splitter:
    """Decodes a reply's bytes and cuts them into whole events. A JSON reply is one piece."""

    def __init__(self, reply: Reply, limit: int, lease: Lease | None) -> None:
        coding = coding_of(reply.headers)
        self._decoder = decoder_for(coding) if coding else None
        self._stream, self._limit = is_stream(reply), limit
        self._buffer = bytearray()
        self.ready: deque[bytes] = deque()
        self.ended = self._begun = False
        self._lease = lease
        if lease:
            reply.closers.append(lease.release)

    async def feed(self, data: bytes) -> None:
        if not self._decoder:
            self._add(data)
            return
        self._decoder.push(data)
        given = 0
        while piece := await pull(self._decoder):
            if (given := given + len(piece)) > self._limit:
                raise too_large(self._limit)
            self._add(piece)

    def end(self) -> None:
        """Some clients act on an event that was never ended, so it counts too."""
        if self._decoder and not self._decoder.complete:
            raise Unreadable("is cut short")
        self.ended = True
        if self._buffer:
            self._cut(self._buffer)
            self._buffer.clear()

    def _add(self, data: bytes) -> None:
        buffer, searched, start = self._buffer, max(0, len(self._buffer) - 3), 0
        buffer += data
        while self._stream and (found := EVENT_END.search(buffer, searched)):
            self._cut(buffer[start : found.end()])
            start = searched = found.end()
        del buffer[:start]
        if len(buffer) > self._limit:
            raise too_large(self._limit)
        if self._lease:
            self._lease.release()
            self._lease.take(len(buffer))

    def _cut(self, piece: bytearray) -> None:
        self.ready.append(bytes(piece) if self._begun else _BOMS.sub(b"", piece))
        self._begun = True


async def _messages(data: bytes) -> list[Message]:
    try:
        return (await parse(data)).messages
    except Unreadable:
        return []


async def _edited(data: bytes, edit: Edit) -> Payload | None:
    """None if nothing changes."""
    try:
        payload = await parse(data)
    except NotJson:
        return None
    messages = [await edit(message) for message in payload.messages]
    same = all(new is old for new, old in zip(messages, payload.messages, strict=True))
    return None if same else Payload(messages, payload.batch)


def _type(reply: Reply) -> str:
    return ",".join(reply.headers.getall("Content-Type", ())).lower()


def _drop_framing(reply: Reply) -> None:
    for name in _OF_THE_BYTES:
        reply.headers.popall(name, None)


def _bad_reply(why: Unreadable) -> Refusal:
    detail = f"The reply {why}, so the gateway cannot check it."
    return Refusal(Outcome.ERROR, "unreadable_reply", detail)
