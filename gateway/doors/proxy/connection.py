"""A client's HTTP connection: aiohttp's, with a bound on every wait for the client."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import StreamReader, web
from aiohttp.http import RawRequestMessage
from aiohttp.http_exceptions import LineTooLong
from yarl import URL

from gateway.doors.problems import problem_bytes, problem_response
from gateway.model.call import Call, new_id
from gateway.model.caller import Caller
from gateway.model.outcome import Refusal, bad_request
from gateway.model.target import Target
from gateway.net.byte_stream import close_soon, cut_off, is_backlogged
from gateway.pipeline.runner import internal_error
from gateway.policy.schema.limits import Limits

CallerSource = Callable[[], Caller]
_LOOKS = 4  # at a request's body, in each idle_timeout


@dataclass(slots=True)
class ConnectionInfo:
    """What is known of a connection before its first request."""

    caller: CallerSource | None = None  # set by CONNECT, or by the browsers' listener
    target: Target | None = None  # the CONNECT's host and port, with the scheme spoken inside
    server_name: str | None = None
    refused: tuple[Refusal, Call] | None = None  # a tunnel that could not be opened
    private: bool = False  # a browser session's, which must not reach the API
    trusts_any_chain: bool = False  # so it must never meet a site's own certificate


def head_too_large(limits: Limits) -> Refusal:
    return bad_request(
        "head_too_large",
        f"The request's head is over {limits.head_size} bytes (limits.head_size) "
        f"or {limits.head_fields} fields (limits.head_fields).",
        431,
    )


def head_too_slow(limits: Limits) -> Refusal:
    detail = f"The request's head took over {limits.head_timeout:g} s (limits.head_timeout)."
    return bad_request("head_timeout", detail, 408)


def new_request(api: web.Server, message: RawRequestMessage, *rest: Any) -> web.BaseRequest:
    """aiohttp drops the connection, unanswered, over a host that it cannot decode."""
    try:
        return api.request_factory(message, *rest)
    except ValueError:
        return api.request_factory(message._replace(url=URL("/")), *rest)


class Connection(web.RequestHandler):
    """One client's connection, once it speaks HTTP."""

    def __init__(
        self,
        server: web.Server,
        info: ConnectionInfo,
        limits: Limits,
        malformed: Callable[[Refusal], None],
        charge: Callable[[str], None],
    ) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            keepalive_timeout=limits.keep_alive,
            max_line_size=limits.head_size,
            max_field_size=limits.head_size,
            max_headers=limits.head_fields,
            read_bufsize=64 * 1024,
        )
        self.info = info
        self.limits = limits
        self.on_close: list[Callable[[], object]] = []
        self._malformed = malformed
        self._charge = charge
        self._turned_away = False
        self._head_bytes = 0
        self._head_timer: asyncio.TimerHandle | None = None
        self._body: StreamReader | None = None
        self._body_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None

    @property
    def linger(self) -> float:
        return self.limits.idle_timeout

    @property
    def busy(self) -> bool:
        return self._request_in_progress or bool(self._messages)

    def charge_to(self, agent: str) -> None:
        """Count this connection as `agent`'s. Past its share, refuse, and close after the reply."""
        try:
            self._charge(agent)
        except Refusal:
            self._turned_away = True
            raise

    def data_received(self, data: bytes) -> None:
        if self._force_close:
            return None
        in_body = self._upgraded or (self._body is not None and not self._body.is_eof())
        parsed = self._request_count
        try:
            super().data_received(data)
        except ValueError:  # a target that the URL library rejects
            return self._give_up(bad_request("bad_url", "The request's target is malformed."))
        if self._request_count != parsed:
            if self._body is not None and not self._body.is_eof():
                # The parser queues a bad chunk as the next request, and leaves the body waiting.
                self._body.set_exception(web.RequestPayloadError())
            self._body = self._messages[-1][1] if self._messages else None
            self._stop_timing()
            if self._body is not None and not self._body.is_eof():
                self._watch_body(self._body)
        elif data and not in_body:
            self._head_bytes += len(data)
            if self._head_bytes > self.limits.head_size:
                self._give_up(head_too_large(self.limits))
            elif not self._head_timer:
                self._head_timer = self._loop.call_later(self.limits.head_timeout, self._too_slow)
        return None

    def connection_lost(self, exc: BaseException | None) -> None:
        self._stop_timing()
        for timer in (self._body_timer, self._write_timer):
            if timer:
                timer.cancel()
        super().connection_lost(exc)
        while self.on_close:
            self.on_close.pop()()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self._loop.call_later(self.linger, self._not_reading)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer:
            self._write_timer.cancel()

    def force_close(self) -> None:
        transport, self.transport = self.transport, None
        super().force_close()
        if transport:
            close_soon(transport, self.linger)

    async def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> tuple[web.StreamResponse, bool]:
        if self._turned_away:
            resp.force_close()
        resp, reset = await super().finish_response(request, resp, start_time)
        if self.transport and not reset:
            if not (resp.keep_alive and request.content.is_eof()):
                if is_backlogged(self.transport):  # aiohttp's own close would not wait for it
                    self.force_close()
            elif self._paused:  # or replies to pipelined requests would pile up unread
                await self._drain_helper()
        return resp, reset

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp's own version logs and echoes the offending bytes, which may hold a token."""
        if request.writer.output_size or isinstance(exc, ConnectionError):
            self.force_close()
            raise ConnectionAbortedError
        if status != 400:
            refusal = internal_error(new_id())
        elif isinstance(exc, LineTooLong) or "Too many headers" in (message or ""):
            refusal = head_too_large(self.limits)
        else:
            fault = (message or "").partition("\n")[0].partition(":")[0].partition("'")[0][:80]
            detail = f"The request is not valid HTTP/1.1: {fault}."
            refusal = bad_request("malformed_request", detail)
        self._malformed(refusal)
        response = problem_response(refusal)
        response.force_close()
        return response

    def log_exception(self, *args: Any, **kw: Any) -> None:
        if not isinstance(kw.get("exc_info"), web.RequestPayloadError | Refusal):  # the client's
            super().log_exception(*args, **kw)

    def _stop_timing(self) -> None:
        self._head_bytes = 0
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None

    def _watch_body(self, body: StreamReader, size: int = -1, quiet: int = 0) -> None:
        """End the wait of a handler whose request's body has stopped coming."""
        if self._body_timer:
            self._body_timer.cancel()
        quiet = quiet + 1 if body._waiter and body.total_bytes == size else 0
        if quiet > _LOOKS:
            detail = f"The request's body stalled for {self.linger:g} s (limits.idle_timeout)."
            body.set_exception(bad_request("body_timeout", detail, 408))
        elif not body.is_eof():
            self._body_timer = self._loop.call_later(
                self.linger / _LOOKS, self._watch_body, body, body.total_bytes, quiet
            )

    def _not_reading(self) -> None:
        if self.transport and self.transport.get_protocol() is self:  # not a WebSocket by now
            cut_off(self.transport)

    def _too_slow(self) -> None:
        self._head_timer = None
        if not self.busy:  # a pipelined head may wait for the reply before it
            self._give_up(head_too_slow(self.limits))

    def _give_up(self, refusal: Refusal) -> None:
        self._malformed(refusal)
        self._stop_timing()
        if self.transport and not self.busy:
            self.transport.write(problem_bytes(refusal))
            # Closing over unread bytes resets the connection, and the reply can be lost with it.
            self._force_close = True
            self._loop.call_later(1, self.force_close)
        else:
            self.force_close()
