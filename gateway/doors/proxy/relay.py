"""Passing a site's reply to the client, byte for byte and without delay."""

import asyncio
from typing import Any

from aiohttp import HttpVersion11, web

from gateway.doors.problems import label
from gateway.model.call import Call
from gateway.model.message import Channel, Reply
from gateway.model.outcome import Refusal
from gateway.model.rules import READ_KINDS
from gateway.net import heads
from gateway.net.byte_stream import ByteStream, close_soon, close_with_reset, cut_off, splice


class Sent(web.StreamResponse):
    """Tells aiohttp that the reply is on the wire. Its own writer would add headers."""

    def __init__(self, keep_alive: bool) -> None:
        super().__init__()
        self._keep_alive = keep_alive

    async def prepare(self, request: web.BaseRequest) -> None:
        return None

    async def write_eof(self, data: bytes = b"") -> None:
        return None


def refuse_if_replaced(call: Call, reply: Reply) -> None:
    """A wall served as a success would pass for content, so plain clients get a refusal."""
    if (
        reply.verdict.outcome in call.rules.replace
        and 200 <= reply.status < 300
        and call.rules.walls == "enforce"
        and call.kind in READ_KINDS
        and not (call.decision.navigation or reply.paid)
    ):
        call.refuse(Refusal.by_site(reply.verdict, reply.status))


async def relay(
    request: web.BaseRequest, call: Call, reply: Reply, idle: float, *, keep_alive: bool
) -> Sent:
    transport, headers = request.transport, reply.headers.copy()
    if transport is None:
        raise ConnectionResetError
    label(headers, reply.verdict, call.id)
    headers.update(reply.labels)
    status_line = f"HTTP/1.1 {reply.status} {reply.phrase}"
    if reply.channel:
        headers["Connection"], headers["Upgrade"] = "Upgrade", call.request.upgrade or ""
        transport.write(heads.serialise(status_line, headers))
        await _websocket(request, call, reply.channel, idle)
        return Sent(False)

    empty = call.method == "HEAD" or reply.status in (204, 304)
    unframed = not empty and "Content-Length" not in headers
    chunked = unframed and request.version == HttpVersion11
    # A client that was never told to continue may or may not send its body.
    keep_alive = keep_alive and request.keep_alive and unframed == chunked
    keep_alive = keep_alive and (request.content.is_eof() or "Expect" not in request.headers)
    # With no length or chunks to miss, only a reset can show that a body was cut short.
    if until_close := unframed and not chunked:
        close_with_reset(transport)
    if chunked:
        headers["Transfer-Encoding"] = "chunked"
    if not keep_alive:
        headers["Connection"] = "close"
    elif request.version != HttpVersion11:
        headers["Connection"] = "keep-alive"
    head = heads.serialise(status_line, headers)
    request.writer.output_size += len(head)

    def write(data: bytes = b"") -> None:
        nonlocal head
        data, head = head + data, b""
        if data and not transport.is_closing():
            transport.write(data)

    # The head shares a packet with a body that is already here, but never waits for one.
    asyncio.get_running_loop().call_soon(write)
    try:
        while (piece := await reply.read()) and not empty:
            if transport.is_closing():
                raise ConnectionResetError
            write(heads.chunk(piece) if chunked else piece)
            if request.protocol.writing_paused:
                await request.writer.drain()  # the connection ends a wait that lasts
    except BaseException:
        write()
        (cut_off if until_close else close_soon)(transport)
        raise
    write(heads.chunk(b"") if chunked else b"")
    if until_close:
        close_with_reset(transport, on=False)
    return Sent(keep_alive)


async def _websocket(request: web.BaseRequest, call: Call, site: Channel, idle: float) -> None:
    protocol: Any = request.protocol
    client = ByteStream.take_over(protocol)
    client.on_close = None  # aiohttp would cancel us with the client's last frames unsent
    protocol.set_parser(client)
    request.writer.output_size += 1
    try:
        await pump(call, client, site, idle)
    finally:
        if client.closed:
            asyncio.get_running_loop().call_soon(protocol.connection_lost, None)
        client.on_close = protocol.connection_lost


async def pump(call: Call, client: ByteStream, site: Channel, idle: float) -> None:
    counts = [0, 0]
    try:
        await splice(client, site, idle, counts)
    finally:
        call.transfer.bytes_out += counts[0]
        call.transfer.bytes_in += counts[1]
        client.close()
