"""One HTTP/1.1 connection to a site.

It uses aiohttp's parser and streams but not its `ClientSession`, which adds headers, re-quotes
targets, drops bytes that are not UTF-8 and silently repeats requests.
"""

import asyncio
import math
from contextlib import suppress

from aiohttp import ClientError, StreamReader
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError, RawResponseMessage
from aiohttp.http_exceptions import LineTooLong

from gateway.model.body import Body
from gateway.model.message import Request, Transfer
from gateway.model.outcome import Refusal
from gateway.net import heads
from gateway.net.byte_stream import keep_unread_tls
from gateway.net.dial import failure, timed_out
from gateway.policy.schema.limits import Limits

_CONTINUE_SECONDS = 1  # RFC 9110 §10.1.1: a site may never send 100
_MAX_INTERIM_REPLIES = 16
_BUFFER = 64 * 1024


class Disconnected(Exception):
    """The site closed the connection without a byte of a reply."""


class Http1Connection(ResponseHandler):
    """A connection that carries one request at a time."""

    def __init__(self) -> None:
        super().__init__(asyncio.get_running_loop())
        self.idle_since = 0.0
        self._head_bytes: int | None = None  # counted while a head is awaited
        self._limits: Limits
        self._transfer: Transfer
        self._host = ""
        self._upload: asyncio.Task[None] | None = None
        self._go_ahead: asyncio.Event | None = None
        self._reset = False
        self._deadline = self._alarm_at = math.inf  # for the site's next bytes
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def reusable(self) -> bool:
        return self.is_connected() and not self.should_close and self._upload is None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        keep_unread_tls(transport)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > self._limits.head_size and not self._buffer:
                self.set_exception(_head_too_large(self._limits))
        elif self._buffer and self.transport:  # replies that nobody asked for would pile up
            self.transport.abort()

    def pause_reading(self) -> None:
        """Pause the socket alone. What a paused parser holds is lost if the site then closes."""
        self._reading_paused = True
        self._pause_transport_reading()
        self._drop_timeout()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._reset = exc is not None
        super().connection_lost(exc)
        self._set_alarm()  # there is no deadline now

    # aiohttp would make and cancel a timer for every read. Here one timer chases a deadline.
    def _reschedule_timeout(self) -> None:
        self._deadline = self._loop.time() + (self._read_timeout or math.inf)
        if self._deadline < self._alarm_at:
            self._set_alarm()

    def _drop_timeout(self) -> None:
        self._deadline = math.inf

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, self._deadline
        if self._deadline < math.inf:
            self._alarm = self._loop.call_at(self._deadline, self._ring)

    def _ring(self) -> None:
        if self._deadline <= self._alarm_at:
            self._on_read_timeout()
        self._set_alarm()

    def discard(self) -> None:
        if self._upload:
            self._upload.cancel()
        self.abort()

    async def exchange(
        self, request: Request, transfer: Transfer, head: bytes, limits: Limits
    ) -> tuple[RawResponseMessage, StreamReader]:
        """Send a request and wait for the final head. A streamed body goes on meanwhile."""
        self._limits, self._head_bytes = limits, 0
        self._host, self._transfer = request.target.host, transfer
        self.set_response_params(
            skip_payload=request.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_timeout=limits.idle_timeout,
            read_bufsize=_BUFFER,
            max_line_size=limits.head_size,
            max_field_size=limits.head_size,
            max_headers=limits.head_fields,
        )
        if self.transport is None or self.transport.is_closing():
            raise Disconnected
        ready = request.body.ready if request.body else b""
        self._transfer.attempts_sent += 1
        self.transport.write(head + ready if ready else head)
        self.start_timeout()
        if ready is not None:
            self._transfer.bytes_out += len(ready)
        elif request.body:
            self._go_ahead = asyncio.Event() if "Expect" in request.headers else None
            self._upload = asyncio.create_task(self._send_body(request.body))
        try:
            return await self._final_head()
        except TimeoutError:
            what = f"{self._host} sent nothing"
            raise timed_out(what, "idle_timeout", limits.idle_timeout) from None
        except HttpProcessingError as error:
            if isinstance(error.__cause__, LineTooLong) or "Too many headers" in error.message:
                raise _head_too_large(limits) from None
            raise bad_reply(f"{self._host} did not reply in valid HTTP/1.1.") from None
        except (ClientError, OSError):
            if self._head_bytes:
                raise bad_reply(f"{self._host} hung up in the middle of its head.") from None
            raise Disconnected from None
        finally:
            self._head_bytes = None

    async def _final_head(self) -> tuple[RawResponseMessage, StreamReader]:
        for _ in range(_MAX_INTERIM_REPLIES):
            message, payload = await self.read()
            if message.code >= 200 or message.code == 101:
                if heads.head_size(message.raw_headers) > self._limits.head_size:
                    raise _head_too_large(self._limits)
                return message, payload
            if message.code == 100 and self._go_ahead:
                self._go_ahead.set()
            self.start_timeout()
        raise bad_reply(f"{self._host} sent only interim replies.")

    async def _send_body(self, body: Body) -> None:
        if self._go_ahead:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._go_ahead.wait(), _CONTINUE_SECONDS)
        try:
            async for piece in body.pieces():
                self._transfer.bytes_out += len(piece)
                await self._write(heads.chunk(piece) if body.length is None else piece)
            if body.length is None:
                await self._write(heads.chunk(b""))
            self._upload = None
        except Disconnected:
            return  # a site may answer early and hang up; the reader reports whichever it did
        except Exception as error:
            # The site must not take half a body for a whole one.
            self.set_exception(error)
            if self._payload is not None:
                self._payload.set_exception(error)
            if self.transport:
                self.transport.abort()

    async def _write(self, data: bytes) -> None:
        if self.transport is None or self.transport.is_closing():
            raise Disconnected
        self.transport.write(data)
        self.start_timeout()  # an upload that makes progress is not idle
        try:
            await self._drain_helper()
        except ConnectionError:
            raise Disconnected from None

    async def read_body(self, payload: StreamReader, *, framed: bool) -> bytes:
        try:
            # aiohttp would report a break at once, and drop what came before it.
            owed = payload.exception() and payload._buffer
            piece = payload._read_nowait(-1) if owed else await payload.readany()
        except TimeoutError:
            what = f"{self._host} sent no more of its reply"
            raise timed_out(what, "idle_timeout", self._limits.idle_timeout) from None
        except (ClientError, HttpProcessingError, OSError):
            raise _cut_short(self._host) from None
        # A body that runs to the end of the connection is whole only if that end was clean.
        if not piece and self._reset and not framed:
            raise _cut_short(self._host)
        self._transfer.bytes_in += len(piece)
        return piece


def bad_reply(detail: str) -> Refusal:
    return failure("bad_reply", detail)


def _cut_short(host: str) -> Refusal:
    return failure("body_cut_short", f"The reply from {host} was cut short.")


def _head_too_large(limits: Limits) -> Refusal:
    return failure(
        "reply_head_too_large",
        f"The site's head is over {limits.head_size} bytes (limits.head_size) "
        f"or {limits.head_fields} fields (limits.head_fields).",
    )
