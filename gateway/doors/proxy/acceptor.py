"""A new connection on the agents' port, up to the point where HTTP or a tunnel takes over.

CONNECT gets only 200 or 407. Clients hide any other reply to it, so every other refusal is
given inside TLS.
"""

import asyncio
import re
import ssl
from contextlib import suppress
from functools import partial
from ipaddress import ip_address

from gateway.auth.admission import AdmissionStage
from gateway.auth.runs import Runs
from gateway.doors.problems import problem_bytes
from gateway.doors.proxy import tls
from gateway.doors.proxy.connection import (
    CallerSource,
    ConnectionInfo,
    head_too_large,
    head_too_slow,
)
from gateway.doors.proxy.handler import RequestHandler
from gateway.doors.proxy.limiter import ConnectionLimiter, Slot
from gateway.doors.proxy.reading import mismatch, names_agree
from gateway.doors.proxy.relay import pump
from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Request
from gateway.model.outcome import Refusal, bad_request
from gateway.model.target import Target, split_authority
from gateway.net.byte_stream import ByteStream, protocol_agreed
from gateway.net.ca import CertificateAuthority
from gateway.net.http1_server import Http1Server
from gateway.net.streams import Connection, Stream
from gateway.pipeline.runner import Pipeline
from gateway.policy.mends import narrowest
from gateway.policy.policy import Policy
from gateway.policy.schema.limits import Limits
from gateway.util.metrics import Metrics
from gateway.util.tasks import Tasks
from gateway.util.time_slice import in_progress

_CONNECT = b"CONNECT "
_REQUEST_LINE = re.compile(rb"CONNECT ([!-~]+) HTTP/1\.[01]")
_FIELD = re.compile(rb"([!#-'*+.0-9A-Z^-z|~-]+):([^\x00\r\n]*)")
_HEAD_END = re.compile(rb"\n\r?\n")
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_HTTP2_PREFACE = b"PRI "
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
    """Takes each new connection through CONNECT and TLS, and runs the tunnels."""

    def __init__(
        self,
        handler: RequestHandler,
        admission: AdmissionStage,
        runs: Runs,
        tunnels: Pipeline,
        ca: CertificateAuthority,
        tasks: Tasks,
        metrics: Metrics,
    ) -> None:
        self.handler, self._admission, self._tunnels = handler, admission, tunnels
        self._policy, self._callers = admission.policy, admission.callers
        self._runs, self._ca, self._tasks = runs, ca, tasks
        self.limiter = ConnectionLimiter()
        connections = metrics.gauge("connections", "Open connections on the agents' port.")
        connections.set_function(self.limiter.__len__)

    def protocol(self, caller: CallerSource | None = None) -> asyncio.Protocol:
        """For one new connection. With `caller`, it is a browser session's and needs no token."""
        info = ConnectionInfo(caller, private=caller is not None)
        return ByteStream(lambda stream: self._tasks.spawn(self._accept(stream, info)))

    def run_protocol(self, *, browser: bool) -> asyncio.Protocol:
        """For a connection that is let in only if a process under `doorstep run` made it."""
        info = ConnectionInfo(private=browser, trusts_any_chain=browser)
        return ByteStream(lambda stream: self._tasks.spawn(self._accept(stream, info, by_run=True)))

    async def close_all(self) -> None:
        self.limiter.abort_rest()
        with suppress(TimeoutError):  # what has been written should still reach its client
            async with asyncio.timeout(2):
                while self.limiter or self._admission.open_calls:
                    await asyncio.sleep(0.01)

    async def _accept(
        self, stream: ByteStream, info: ConnectionInfo, *, by_run: bool = False
    ) -> None:
        limits, slot = self._policy.settings.limits, None
        try:
            slot = self.limiter.enter(stream, limits.connections)
            try:
                async with asyncio.timeout(limits.head_timeout):
                    if by_run:
                        info.caller = await self._run_behind(stream.transport)
                    await self._read_connect(stream, info, limits)
            except TimeoutError:
                if stream.buffer:
                    raise head_too_slow(limits) from None
                raise
            if info.target and info.caller:
                if caller := _caller_of(info):
                    self.limiter.name(slot, caller.agent, limits.connections)
                await stream.write(_ESTABLISHED)
                if not await self._open(stream, slot, info, info.target, limits):
                    return
            self._serve(stream, slot, info, limits)
        except Refusal as refusal:
            self.handler.malformed(refusal)
            await _send_last(stream, problem_bytes(refusal))
        except OSError:  # it left, fell silent or failed its handshake
            stream.transport.abort()
        except BaseException:
            stream.transport.abort()
            raise
        finally:
            if slot and not slot.connection:
                self.limiter.leave(slot)

    async def _run_behind(self, transport: asyncio.BaseTransport) -> CallerSource:
        ends = [transport.get_extra_info(name) for name in ("peername", "sockname")]
        if not all(ends):
            raise ConnectionResetError
        if not (owner := await self._runs.owner(*((ip_address(e[0]), e[1]) for e in ends))):
            detail = "This port is only for the processes of a `doorstep run` command."
            raise bad_request("not_under_run", detail, 403)
        token_id, run = owner
        return partial(self._callers.holder, token_id, run.grant_ids)

    async def _read_connect(self, stream: ByteStream, info: ConnectionInfo, limits: Limits) -> None:
        """If the connection opens with CONNECT, authenticate it and fill in `info`."""
        for challenge in range(1, _MAX_CHALLENGES + 1):
            if not await _opens_with(stream, _CONNECT):
                return
            searched = 0
            while not (end := _HEAD_END.search(stream.buffer, max(0, searched - 2))):
                if (searched := len(stream.buffer)) > limits.head_size:
                    raise head_too_large(limits)
                await stream.more()
            head = stream.take(end.end()).removesuffix(b"\r\n\r\n")
            target, authorization = parse_connect(head, limits)
            if not info.caller:
                try:
                    caller = await self.handler.authenticate(authorization, "CONNECT", target)
                except Refusal as refusal:
                    if challenge == _MAX_CHALLENGES:
                        raise
                    await stream.write(problem_bytes(refusal, close=False))
                    continue
                info.caller = partial(_same, caller)
            info.target = target
            return

    async def _open(
        self, stream: ByteStream, slot: Slot, info: ConnectionInfo, target: Target, limits: Limits
    ) -> bool:
        """Set up what follows a CONNECT. False if it was a tunnel, which has now ended."""
        async with asyncio.timeout(limits.keep_alive):
            info.http2 = await _opens_with(stream, _HTTP2_PREFACE)  # as gRPC does with no TLS
        if stream.buffer[0] != tls.HANDSHAKE:  # undici and WebSockets tunnel plain HTTP too
            info.target = Target.of("http", target.host, target.port, "/")
            return True
        caller = _caller_of(info)
        call = caller and Call(caller, Door.PROXY, Request.of("CONNECT", target))
        if call and await self._stays_closed(call, info):
            try:
                await self._tunnel(stream, slot, call, limits)
                return False
            except Refusal as refusal:
                if call.transfer.attempts_sent:  # it was open, and a new policy has ended it
                    raise ConnectionAbortedError from None
                info.refused = (refusal, call)
        info.browser_hello = tls.is_a_browsers(stream.buffer)
        try:
            context = self._ca.context_for(target.host, http2=True)
            info.server_name = await tls.open_tls(stream, context, limits.head_timeout)
        except ssl.SSLError as error:
            if call and not info.refused and "ALERT" in (error.reason or ""):
                self._tunnels.refused(call, _distrusted(self._policy.current, call))
            raise
        info.http2 = protocol_agreed(stream.transport) == "h2"
        return True

    async def _stays_closed(self, call: Call, info: ConnectionInfo) -> bool:
        """A command's own server has a certificate that only its own client can judge."""
        loopback = await self._runs.loopback(call.caller, call.target)
        if loopback and not loopback.judged:
            return True
        return not info.trusts_any_chain and self._admission.tunnels(call.caller, call.target.host)

    async def _tunnel(self, stream: ByteStream, slot: Slot, call: Call, limits: Limits) -> None:
        async with asyncio.timeout(limits.head_timeout):
            name = await tls.peek_server_name(stream)
        if not names_agree(call.target, name):
            self._tunnels.refused(call, refusal := mismatch("TLS server name", call.target))
            raise refusal
        task = asyncio.current_task()
        assert task
        # A client that leaves frees its place in the queue.
        stream.on_close = lambda _: task.cancel()
        unwatch = self._callers.watch(call.caller, stream.transport.abort, on_pause=True)
        slot.tunnel, stream.linger = True, limits.idle_timeout
        try:
            async with self._tunnels.open(call) as reply:
                stream.on_close = None
                assert reply.channel
                with in_progress:
                    await pump(call.transfer, stream, reply.channel, limits.idle_timeout)
            await stream.until_closed()
        finally:
            slot.tunnel, stream.on_close = False, None
            unwatch()

    def _serve(self, stream: ByteStream, slot: Slot, info: ConnectionInfo, limits: Limits) -> None:
        transport = stream.transport
        if stream.closed or transport.is_closing():
            raise ConnectionResetError
        info.charge = partial(self.limiter.charge, slot, limit=limits.connections)
        info.sockname = transport.get_extra_info("sockname")

        def serve(request: Stream) -> asyncio.Task[None]:
            return self._tasks.spawn(self.handler.serve(request, info))

        connection: Connection
        if info.http2:
            from gateway.net.http2 import Http2Connection

            connection = Http2Connection(limits, serve)
        else:
            connection = Http1Server(limits, serve)
        if info.caller and not info.private:
            connection.on_close.append(self._callers.watch(info.caller(), transport.abort))
        slot.transport, slot.connection = transport, connection
        connection.on_close += [partial(self.limiter.leave, slot), info.let_go]
        connection.adopt(stream)


async def _opens_with(stream: ByteStream, start: bytes) -> bool:
    while len(stream.buffer) < len(start) and start.startswith(stream.buffer):
        await stream.more()
    return stream.buffer.startswith(start)


def _caller_of(info: ConnectionInfo) -> Caller | None:
    try:
        return info.caller() if info.caller else None
    except Refusal:  # a session's caller is asked for again, and refused, inside
        return None


def _same(caller: Caller) -> Caller:
    return caller


async def _send_last(stream: ByteStream, reply: bytes) -> None:
    """Closing over unread bytes resets the connection, so read on for a moment first."""
    with suppress(OSError):
        async with asyncio.timeout(1):
            await stream.write(reply)
            if stream.transport.can_write_eof():
                stream.transport.write_eof()
            await stream.until_closed()
    stream.close()


def _distrusted(policy: Policy, call: Call) -> Refusal:
    trust = "Point it at the file in SSL_CERT_FILE."
    must_see = policy.view(call.caller.agent, call.target.host).sight
    tunnel = narrowest(policy, call, "kind", "tunnel", f"{trust} Or, to leave TLS closed")
    return bad_request(
        "client_distrusts_ca",
        "The client broke off TLS, most likely because it does not trust Doorstep's CA.",
        mend=trust if must_see else tunnel or trust,
    )
