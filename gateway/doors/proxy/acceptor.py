"""A new connection on the agents' port, up to the point where HTTP or a tunnel takes over.

CONNECT gets only 200 or 407. Clients hide any other reply to it, so every other refusal is
given inside TLS.
"""

import asyncio
import re
import ssl
from contextlib import suppress
from functools import partial

from aiohttp import web

from gateway.doors.problems import problem_bytes
from gateway.doors.proxy import tls
from gateway.doors.proxy.connection import (
    CallerSource,
    Connection,
    ConnectionInfo,
    head_too_large,
    head_too_slow,
    new_request,
)
from gateway.doors.proxy.handler import RequestHandler
from gateway.doors.proxy.limiter import ConnectionLimiter, Slot
from gateway.doors.proxy.reading import mismatch, names_agree
from gateway.doors.proxy.relay import pump
from gateway.model.caller import Caller
from gateway.model.exchange import Door, Exchange, Headers
from gateway.model.outcome import Refusal, bad_request
from gateway.model.target import Target, split_authority
from gateway.net.byte_stream import ByteStream
from gateway.policy.schema.limits import Limits
from gateway.services import Services

_CONNECT = b"CONNECT "
_REQUEST_LINE = re.compile(rb"CONNECT ([!-~]+) HTTP/1\.[01]")
_FIELD = re.compile(rb"([!#-'*+.0-9A-Z^-z|~-]+):([^\x00\r\n]*)")
_HEAD_END = re.compile(rb"\n\r?\n")
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_MAX_CHALLENGES = 3


def parse_connect(head: bytes, limits: Limits) -> tuple[Target, str | None]:
    """The target and Proxy-Authorization of a CONNECT head, given without its blank line."""
    first, *lines = head.split(b"\r\n")
    if len(head) > limits.head_size or len(lines) > limits.head_fields:
        raise head_too_large(limits)
    request_line = _REQUEST_LINE.fullmatch(first)
    fields = [match for line in lines if (match := _FIELD.fullmatch(line))]
    if not request_line or len(fields) != len(lines):
        raise bad_request("malformed_request", "The CONNECT request is not valid HTTP/1.1.")
    values = {field[1].lower(): field[2].strip().decode("latin-1") for field in fields}
    if b"transfer-encoding" in values or values.get(b"content-length", "0") != "0":
        raise bad_request("malformed_request", "CONNECT cannot have a body.")
    host, port = split_authority(request_line[1].decode(), 443)
    return Target.of("https", host, port, "/"), values.get(b"proxy-authorization")


class Acceptor:
    def __init__(self, services: Services, api: web.Server) -> None:
        self._services = services
        self._rt = services.rt
        self.handler = RequestHandler(services, api)
        self._server = web.Server(
            self.handler, request_factory=partial(new_request, api), handler_cancellation=True
        )
        self.limiter = ConnectionLimiter()
        self._tunnels: dict[ByteStream, Exchange] = {}
        services.metrics.connections.set_function(self.limiter.__len__)
        self._rt.policy.listeners.append(self._review_tunnels)

    def protocol(self, caller: CallerSource | None = None) -> asyncio.Protocol:
        """For one new connection. With `caller`, it is a browser session's and needs no token."""
        route = ConnectionInfo(caller, private=caller is not None)
        return ByteStream(lambda pipe: self._rt.tasks.spawn(self._accept(pipe, route)))

    async def close_all(self) -> None:
        self.limiter.abort_rest()
        with suppress(TimeoutError):  # what has been written should still reach its client
            async with asyncio.timeout(2):
                while self.limiter or self._services.pipeline.active:
                    await asyncio.sleep(0.01)

    async def _accept(self, pipe: ByteStream, route: ConnectionInfo) -> None:
        limits, slot = self._rt.settings.limits, None
        try:
            slot = self.limiter.enter(pipe, limits.connections)
            try:
                async with asyncio.timeout(limits.head_timeout):
                    await self._read_connect(pipe, route, limits)
            except TimeoutError:
                if pipe.buffer:
                    raise head_too_slow(limits) from None
                raise
            if route.target and route.caller:
                if caller := _caller_of(route):
                    self.limiter.name(slot, caller.agent, limits.connections)
                await pipe.write(_ESTABLISHED)
                if not await self._open(pipe, slot, route, route.target, limits):
                    return
            self._serve(pipe, slot, route, limits)
        except Refusal as refusal:
            self.handler.malformed(refusal)
            await _send_last(pipe, problem_bytes(refusal))
        except OSError:  # it left, fell silent or failed its handshake
            pipe.transport.abort()
        except BaseException:
            pipe.transport.abort()
            raise
        finally:
            if slot and not slot.connection:
                self.limiter.leave(slot)

    async def _read_connect(self, pipe: ByteStream, route: ConnectionInfo, limits: Limits) -> None:
        """If the connection opens with CONNECT, authenticate it and fill in `route`."""
        for challenge in range(1, _MAX_CHALLENGES + 1):
            while len(pipe.buffer) < len(_CONNECT) and _CONNECT.startswith(pipe.buffer):
                await pipe.more()
            if not pipe.buffer.startswith(_CONNECT):
                return
            searched = 0
            while not (end := _HEAD_END.search(pipe.buffer, max(0, searched - 2))):
                if (searched := len(pipe.buffer)) > limits.head_size:
                    raise head_too_large(limits)
                await pipe.more()
            head = pipe.take(end.end()).removesuffix(b"\r\n\r\n")
            target, authorization = parse_connect(head, limits)
            if not route.caller:
                try:
                    caller = await self.handler.authenticate(authorization, "CONNECT", target)
                except Refusal as refusal:
                    if challenge == _MAX_CHALLENGES:
                        raise
                    await pipe.write(problem_bytes(refusal, close=False))
                    continue
                route.caller = partial(_same, caller)
            route.target = target
            return

    async def _open(
        self, pipe: ByteStream, slot: Slot, route: ConnectionInfo, target: Target, limits: Limits
    ) -> bool:
        """Set up what follows a CONNECT. False if it was a tunnel, which has now ended."""
        async with asyncio.timeout(limits.keep_alive):
            if not pipe.buffer:
                await pipe.more()
        if pipe.buffer[0] != tls.HANDSHAKE:  # undici and WebSockets tunnel plain HTTP too
            route.target = Target.of("http", target.host, target.port, "/")
            return True
        caller = _caller_of(route)
        ex = caller and Exchange(caller, Door.PROXY, "CONNECT", target, Headers())
        if ex and self._services.gate.tunnels(ex.caller, target.host):
            try:
                await self._tunnel(pipe, slot, ex, limits)
                return False
            except Refusal as refusal:
                route.refused = (refusal, ex)
        try:
            context = self._rt.ca.context_for(target.host)
            route.server_name = await tls.open_tls(pipe, context, limits.head_timeout)
        except ssl.SSLError as error:
            if ex and not route.refused and "ALERT" in (error.reason or ""):
                self.handler.record(ex, _distrusted())
            raise
        return True

    async def _tunnel(self, pipe: ByteStream, slot: Slot, ex: Exchange, limits: Limits) -> None:
        async with asyncio.timeout(limits.head_timeout):
            name = await tls.peek_server_name(pipe)
        if not names_agree(ex.target, name):
            self.handler.record(ex, refusal := mismatch("TLS server name", ex.target))
            raise refusal
        task = asyncio.current_task()
        assert task
        pipe.on_close = lambda _: task.cancel()  # a client that leaves frees its place in the queue
        unwatch = self._services.callers.watch(ex.caller, pipe.transport.abort, on_pause=True)
        self._tunnels[pipe] = ex
        slot.tunnel, pipe.linger = True, limits.idle_timeout
        try:
            async with self._services.pipeline.open(ex) as reply:
                pipe.on_close = None
                assert reply.channel
                await pump(ex, pipe, reply.channel, limits.idle_timeout)
            await pipe.until_closed()
        finally:
            slot.tunnel, pipe.on_close = False, None
            del self._tunnels[pipe]
            unwatch()

    def _review_tunnels(self) -> None:
        """Nothing inside a tunnel is judged, so a new policy must be able to end one."""
        policy = self._rt.policy.current
        for pipe, ex in list(self._tunnels.items()):
            rules = policy.rules(ex.caller.agent, "CONNECT", ex.target)
            allowed = rules.access == "allow" or rules.report_only
            if not (allowed and self._services.gate.tunnels(ex.caller, ex.target.host)):
                pipe.transport.abort()

    def _serve(self, pipe: ByteStream, slot: Slot, route: ConnectionInfo, limits: Limits) -> None:
        transport = pipe.transport
        if pipe.closed or transport.is_closing():
            raise ConnectionResetError
        charge = partial(self.limiter.charge, slot, limit=limits.connections)
        connection = Connection(self._server, route, limits, self.handler.malformed, charge)
        if route.caller and not route.private:
            connection.on_close.append(
                self._services.callers.watch(route.caller(), transport.abort)
            )
        slot.transport, slot.connection = transport, connection
        connection.on_close.append(partial(self.limiter.leave, slot))
        early = pipe.take()
        transport.set_protocol(connection)
        connection.connection_made(transport)
        if early:
            connection.data_received(early)


def _caller_of(route: ConnectionInfo) -> Caller | None:
    try:
        return route.caller() if route.caller else None
    except Refusal:  # a session's caller is asked for again, and refused, inside
        return None


def _same(caller: Caller) -> Caller:
    return caller


async def _send_last(pipe: ByteStream, reply: bytes) -> None:
    """Closing over unread bytes resets the connection, so read on for a moment first."""
    with suppress(OSError):
        async with asyncio.timeout(1):
            await pipe.write(reply)
            if pipe.transport.can_write_eof():
                pipe.transport.write_eof()
            await pipe.until_closed()
    pipe.close()


def _distrusted() -> Refusal:
    return bad_request(
        "client_distrusts_ca",
        "The client broke off TLS, most likely because it does not trust Doorstep's CA.",
        mend="Point it at the file in SSL_CERT_FILE, or mark the host `kind: tunnel`.",
    )
