"""Carrying the sandbox's connections to the gateway, and to the ports of `--local`."""

import asyncio
import base64
import socket
import ssl
import struct
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

from gateway.model.target import DEFAULT_PORTS
from gateway.sandbox.names import Names
from gateway.sandbox.network import Listeners

_SO_ORIGINAL_DST = 80
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def _address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme]


@dataclass(frozen=True)
class Exits:
    """All that a sandbox can reach."""

    gateway_url: str
    inside_url: str  # what the command is told to call the gateway
    tls: ssl.SSLContext | None
    login: str = field(repr=False)  # agent:token
    local_ports: frozenset[int] = frozenset()

    @property
    def gateway_port(self) -> int:
        return _address(self.inside_url)[1]


class Relay:
    """Decides nothing: a connection becomes a CONNECT, which the gateway judges as any other."""

    def __init__(self, exits: Exits, listeners: Listeners) -> None:
        self._exits, self._listeners, self._names = exits, listeners, Names()

    @contextmanager
    def running(self) -> Iterator[None]:
        loop = asyncio.new_event_loop()
        stop = asyncio.Event()

        def work() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(self._serve(stop))

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()

    async def _serve(self, stop: asyncio.Event) -> None:
        inside = self._listeners
        dials = {inside.outbound: self._tunnel} | dict.fromkeys(inside.forwarded, self._forward)
        with ExitStack() as stack:
            for listener, dial in dials.items():
                serve = partial(_join, dial)
                server = await asyncio.start_server(serve, sock=listener, backlog=1024)
                stack.callback(server.close)
            stack.enter_context(inside.dns).setblocking(False)
            asyncio.get_running_loop().add_reader(inside.dns, self._resolve)
            stack.callback(asyncio.get_running_loop().remove_reader, inside.dns)
            await stop.wait()

    def _resolve(self) -> None:
        with suppress(OSError):
            query, client = self._listeners.dns.recvfrom(512)
            if answer := self._names.answer(query):
                self._listeners.dns.sendto(answer, client)

    async def _forward(self, client: asyncio.StreamWriter) -> Stream:
        if (port := client.get_extra_info("sockname")[1]) == self._exits.gateway_port:
            return await asyncio.open_connection(*_address(self._exits.gateway_url))
        try:
            return await asyncio.open_connection("127.0.0.1", port)
        except ConnectionRefusedError:
            return await asyncio.open_connection("::1", port)

    async def _tunnel(self, client: asyncio.StreamWriter) -> Stream:
        meant = client.get_extra_info("socket").getsockopt(socket.SOL_IP, _SO_ORIGINAL_DST, 16)
        port, address = struct.unpack_from("!2xH4s", meant)
        host, exits = self._names.host_at(socket.inet_ntoa(address)), self._exits
        gateway = _address(exits.gateway_url)
        if (host, port) == _address(exits.inside_url):
            return await asyncio.open_connection(*gateway)
        login = base64.b64encode(exits.login.encode()).decode()
        head = f"CONNECT {host}:{port} HTTP/1.1\r\nProxy-Authorization: Basic {login}\r\n\r\n"
        reader, writer = await asyncio.open_connection(*gateway, ssl=exits.tls)
        with ExitStack() as failing:
            failing.callback(writer.close)
            writer.write(head.encode())
            if not (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200 "):
                raise ConnectionRefusedError
            failing.pop_all()
        return reader, writer


async def _join(
    dial: Callable[[asyncio.StreamWriter], Awaitable[Stream]],
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    # asyncio would print a handler that ends by being cancelled.
    with closing(writer), suppress(OSError, EOFError, asyncio.CancelledError):
        far_reader, far_writer = await dial(writer)
        with closing(far_writer):
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(1 << 18):
            sink.write(data)
            await sink.drain()
        if sink.can_write_eof():
            sink.write_eof()
        else:
            sink.close()
    except OSError:
        # Pass on a reset, or a body that was cut short would look whole.
        with suppress(OSError, AttributeError):
            linger = struct.pack("ii", 1, 0)
            sink.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        sink.close()
