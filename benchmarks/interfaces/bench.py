"""The gateway, its sites, and kept connections to both."""

import itertools
import json
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.interfaces.doors import A2a, Command, Mcp, Proxy, Rest, Stdio
from benchmarks.soak.services import KEY
from benchmarks.soak.sites import Sites
from benchmarks.soak.world import ANSWER_SECONDS, KEYED_HOST, TOOLS_HOST, Answer, Client
from tests.credentials.mandates import BANK
from tests.harness.gateway import Gateway
from tests.harness.origin import SiteCA
from tests.harness.postgres import Postgres
from tests.payments.shop import give_wallet, policy

ASKING_HOST, DENIED_HOST = "asking.test", "denied.test"
PACED_HOST, TUNNEL_HOST = "paced.test", "tunnel.test"
PAGE_WORDS = "ordinary text"
WAYS = {"direct": True, "proxy": False}
# Beside what switches each feature on, only rates are changed.
POLICY = {
    "identity": {"url": "https://agents.test"},
    "approvals": {"max_per_hour": 100_000},
    "peers": {"max_messages": 0},
    "defaults": {"access": "deny"},  # `--documents` may name real sites
    "sites": [
        {"match": "*.test", "access": "allow"},
        # Each request takes a turn and a place, as by default, but none has to wait for them.
        {"match": PACED_HOST, "rate": "100000/s", "program_rate": "100000/s", "burst": 1000},
        {"match": TUNNEL_HOST, "kind": "tunnel"},
        {"match": ASKING_HOST, "access": "ask"},
        {"match": DENIED_HOST, "access": "deny"},
        {"match": TOOLS_HOST, "pin": True, "tools": [{"name": "delete_*", "access": "deny"}]},
    ],
    "grants": {"mandate_issuers": [{"name": "Bank", "key": BANK.export_public(as_dict=True)}]},
    "secrets": [{"hosts": [KEYED_HOST], "header": "X-Key", "env": "BENCH_KEY"}],
    **policy(budget="USD 1000/day", mpp={"networks": ["tempo-moderato"]}),
}


class Bench:
    def __init__(self, gateway: Gateway, sites: Sites, package: str, documents: Sequence[Path]):
        self.gateway, self.sites, self.origin = gateway, sites, sites.origin
        self.package, self.documents = package, documents
        self.rest, self.mcp, self.a2a = Rest(self._api), Mcp(self._api), A2a(self._api)
        self.proxy, self.cli = Proxy(self._api, self.send), Command(gateway)
        self.stdio = Stdio(gateway)
        self.beside = ThreadPoolExecutor(1)  # an agent that waits while a person decides
        self._clients: dict[tuple, Client] = {}
        self._numbers = itertools.count()

    def fresh(self, url: str) -> str:
        """An address for which nothing is kept, bought or approved."""
        return f"{url}?n={next(self._numbers)}"

    def send(self, url: str, *more: Any, direct: bool = False, token: str | None = None) -> Answer:
        """Through the proxy, unless `direct`. `more` is the method, body and headers."""
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
        if (key := (host, port, direct, token)) not in self._clients:
            self._keep(key, Client(self.connect(host, port, direct, token), host, port))
        return self._clients[key].ask(url.partition(parts.netloc)[2], *more)

    def connect(
        self, host: str, port: int, direct: bool, token: str | None = None
    ) -> socket.socket:
        if direct:
            return self.gateway.tls.wrap_socket(_dial(port), server_hostname=host)
        return self.gateway.connect(host, port, token=token)

    def hang_up(self) -> None:
        """Between rows, so that none meets a connection that was closed as idle."""
        while self._clients:
            self._clients.popitem()[1].close()

    def _api(self, method: str, path: str, body: object, headers: dict[str, str]) -> Answer:
        if () not in self._clients:
            self._keep((), Client(self.gateway.socket(), "127.0.0.1", self.gateway.port))
        headers = {"Authorization": f"Bearer {self.gateway.token()}", **headers}
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        return self._clients[()].ask(path, method, data, headers)

    def _keep(self, key: tuple, client: Client) -> None:
        client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.sock.settimeout(ANSWER_SECONDS)
        self._clients[key] = client


def _dial(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port), ANSWER_SECONDS)


@contextmanager
def open_bench(
    scratch: Path, package: str, documents: Sequence[Path], postgres: bool = False
) -> Iterator[Bench]:
    site_ca = SiteCA(scratch)
    with ExitStack() as stack:
        sites = stack.enter_context(closing(Sites(site_ca)))
        store = stack.enter_context(closing(Postgres())).new_database() if postgres else None
        gateway = Gateway(scratch / "home", site_ca, POLICY, env={"BENCH_KEY": KEY}, store=store)
        give_wallet(gateway)
        bench = Bench(gateway, sites, package, documents)
        stack.enter_context(bench.beside)
        stack.callback(gateway.stop)
        stack.callback(bench.hang_up)
        stack.callback(bench.stdio.close)
        gateway.start()
        yield bench
