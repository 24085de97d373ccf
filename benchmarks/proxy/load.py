"""Small clients of HTTP/1.1 and HTTP/2, cheap enough to leave the proxy a core of its own."""

import asyncio
import itertools
import re
import ssl
import time
from collections.abc import Sequence
from dataclasses import dataclass

import ngh2

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_HEADERS = "User-Agent: bench/1\r\nAccept: */*\r\nAccept-Encoding: gzip\r\n"


@dataclass(frozen=True)
class Way:
    """How to reach the origin: through a proxy, or directly if `proxy_port` is None."""

    origin_port: int
    tls: ssl.SSLContext
    proxy_port: int | None = None
    credentials: bytes = b""
    proof: tuple[bytes, ...] = ()  # what each reply's head must hold, or the run is void
    http2: bool = False


class Client:
    def __init__(self, way: Way, host: str, reader, writer) -> None:
        self.way, self.host, self.reader, self.writer = way, host, reader, writer

    @classmethod
    async def connect(cls, way: Way, host: str = "localhost") -> "Client":
        port = way.proxy_port or way.origin_port
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=2**20)
        if way.proxy_port:
            where = f"{host}:{way.origin_port}"
            line = f"CONNECT {where} HTTP/1.1\r\nHost: {where}\r\n".encode()
            writer.write(line + way.credentials + b"\r\n")
            head = await reader.readuntil(b"\r\n\r\n")
            assert head[9:12] == b"200", head
        await writer.start_tls(way.tls, server_hostname=host)
        return cls(way, host, reader, writer)

    async def ask(self, path: str) -> int:
        """Send a GET and read its head. Returns the body's length."""
        line = f"GET {path} HTTP/1.1\r\nHost: {self.host}:{self.way.origin_port}\r\n"
        self.writer.write(f"{line}{_HEADERS}\r\n".encode())
        head = await self.reader.readuntil(b"\r\n\r\n")
        assert head[9:12] == b"200" and all(each in head for each in self.way.proof), head
        return int(_LENGTH.search(head)[1])

    async def get(self, path: str) -> None:
        await self.reader.readexactly(await self.ask(path))

    def close(self) -> None:
        self.writer.transport.abort()


class Http2Client(Client):
    """One stream at a time, so that its row compares with HTTP/1.1's. `way.tls` must offer h2."""

    session = None

    async def get(self, path: str) -> None:
        if not self.session:
            assert self.writer.get_extra_info("ssl_object").selected_alpn_protocol() == "h2"
            self.session = ngh2.Connection(ngh2.Role.CLIENT)
            self.session.initiate_connection()
        start = f":method: GET\r\n:scheme: https\r\n:path: {path}\r\n"
        start += f":authority: {self.host}:{self.way.origin_port}\r\n"
        lines = (start + _HEADERS.lower()).encode().splitlines()
        self.session.send_request([tuple(line.split(b": ")) for line in lines], end_stream=True)
        while True:
            self.writer.write(self.session.data_to_send())
            data = await self.reader.read(2**20)
            assert data, "closed"
            self.session.receive_data(data)
            for event in self.session.events():
                if isinstance(event, ngh2.ResponseReceived):
                    head = b"\n".join(map(b": ".join, event.headers))
                    needed = (b":status: 200", *self.way.proof)
                    assert all(each.lower() in head for each in needed), head
                elif isinstance(event, ngh2.StreamClosed):
                    assert not event.error_code
                    return


async def hammer(clients: list[Client], paths: Sequence[str], seconds: float) -> list[float]:
    """The clients ask for all `paths`, again and again until time is up. Returns every latency."""
    latencies, end = [], time.perf_counter() + seconds
    passes = itertools.takewhile(lambda _: time.perf_counter() < end, itertools.repeat(paths))
    waiting = itertools.chain.from_iterable(passes)  # whole ones, so each page counts alike

    async def repeat(client: Client) -> None:
        for path in waiting:
            began = time.perf_counter()
            await client.get(path)
            latencies.append(time.perf_counter() - began)

    await asyncio.gather(*map(repeat, clients))
    return latencies


async def visit(way: Way, hosts: list[str], *, keep: bool = False) -> list[Client]:
    """One new connection and one request for each host, eight at a time."""
    waiting, kept = iter(hosts), []

    async def work() -> None:
        for host in waiting:
            client = await (Http2Client if way.http2 else Client).connect(way, host)
            await client.get("/data.json")
            kept.append(client) if keep else client.close()

    await asyncio.gather(*(work() for _ in range(8)))
    return kept
