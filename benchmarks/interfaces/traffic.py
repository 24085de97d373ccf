"""Rows for ordinary traffic through the proxy: paced requests, the cache, tunnels and streams."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

from websockets.sync.client import ClientConnection, connect

from benchmarks.interfaces import inputs
from benchmarks.interfaces.bench import PACED_HOST, TUNNEL_HOST, WAYS, Bench
from benchmarks.interfaces.timing import Row, Rows
from benchmarks.soak.sites import FILE, PAGE
from benchmarks.soak.world import ANSWER_SECONDS, Client

_CLIENTS, _EACH = 16, 10
_HOSTS = {
    "direct": "pages.test",
    "proxy": "pages.test",
    "proxy, under a rate": PACED_HOST,
    "proxy, in a tunnel": TUNNEL_HOST,
}


def requests(b: Bench) -> Rows:
    origin = b.origin
    origin.page("/data", inputs.SMALL_JSON, type="application/json")
    origin.page("/article", PAGE)
    kept = origin.page("/kept", PAGE, headers={"Cache-Control": "max-age=3600"}, host=PACED_HOST)

    def get(url: str, body: bytes, direct: bool, _: None) -> None:
        assert b.send(url, direct=direct).ok() == body

    def keep() -> object:
        get(kept, PAGE, False, None)
        return origin.seen[-1]

    def hit(last_seen: object) -> None:
        get(kept, PAGE, False, None)
        assert origin.seen[-1] is last_seen

    def in_turn(client: Client) -> None:
        for _ in range(_EACH):
            assert client.ask("/article").ok() == PAGE

    def together(clients: list[Client], _: None) -> None:
        with ThreadPoolExecutor(_CLIENTS) as threads:
            list(threads.map(in_turn, clients))

    for work, path, body in [
        ("Get 1 KB of JSON", "/data", inputs.SMALL_JSON),
        ("Get a page", "/article", PAGE),
        ("Get a file of 2 MB", "/file", FILE),
    ]:
        for way, host in _HOSTS.items():
            yield Row(work, way, partial(get, origin.url(path, host), body, way == "direct"))
    yield Row("Get a cached page", "proxy, under a rate", hit, keep)
    for way, host in _HOSTS.items():
        with ExitStack() as stack:
            socks = (b.connect(host, origin.port, way == "direct") for _ in range(_CLIENTS))
            clients = [stack.enter_context(closing(Client(s, host, origin.port))) for s in socks]
            work = f"{_CLIENTS * _EACH} pages, {_CLIENTS} at once"
            yield Row(work, way, partial(together, clients))


def streams(b: Bench) -> Rows:
    origin, host = b.origin, "streams.test"
    lines = inputs.manual_as_html().splitlines()[:2000]
    events = "".join(f"data: {line}\n\n" for line in lines).encode()
    url = origin.page("/many-events", events, type="text/event-stream", host=host)

    def listen(direct: bool, _: None) -> None:
        assert b.send(url, direct=direct).ok() == events

    def echo(channel: ClientConnection, data: bytes, _: None) -> None:
        channel.send(data)
        assert channel.recv(ANSWER_SECONDS) == data

    for way, direct in WAYS.items():
        yield Row("2,000 server-sent events", way, partial(listen, direct), size=len(events))
    for name, data in [("1 KB", inputs.SMALL_JSON), ("200 KB", (events * 4)[:200_000])]:
        for way, direct in WAYS.items():
            # The socket already speaks TLS, and is never dialled by name.
            sock, address = b.connect(host, origin.port, direct), f"ws://{host}:{origin.port}/echo"
            with connect(address, sock=sock, compression=None) as channel:
                yield Row(f"Echo {name} on a WebSocket", way, partial(echo, channel, data))
