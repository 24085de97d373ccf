"""The gateway under test, and the few ways in which clients reach it."""

import http.client
import json
import os
import socket
import ssl
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.soak.probe import Probe
from benchmarks.soak.services import KEY
from benchmarks.soak.sites import Sites
from tests.harness.gateway import Gateway
from tests.harness.origin import SiteCA, read_head
from tests.payments.shop import give_wallet, policy

GOOD, BAD, PROBE = "good", "bad", "probe"  # the agents
TOOLS_HOST, KEYED_HOST = "tools.test", "keyed.test"
ANSWER_SECONDS = 60  # a client that waits longer than this has had no answer
POLICY = {
    "identity": {"url": "https://agents.test"},
    # Short, so that each stall runs its course many times.
    "limits": {"head_timeout": "5s", "idle_timeout": "5s", "keep_alive": "5s"},
    "defaults": {"max_wait": "5s"},
    "manners": {"max_backoff": "100ms", "loop_after": 0},
    "browser": {"spare": "never"},
    "fetch": {"workers": 1},
    "cache": {"memory": "8MiB", "disk": "4MiB"},  # so that it is full before the first rest
    "approvals": {"max_per_hour": 100_000},
    "peers": {"max_messages": 100_000},
    "sites": [
        {"match": "tunnel.test", "kind": "tunnel"},
        {"match": TOOLS_HOST, "pin": True, "tools": [{"name": "delete_*", "access": "deny"}]},
    ],
    "secrets": [{"hosts": [KEYED_HOST], "header": "X-Key", "env": "SOAK_KEY"}],
    "agents": {GOOD: {}, BAD: {}, PROBE: {}},
    **policy(budget="USD 1000/day"),
}


class Refused(Exception):
    """The gateway answered, but not with what was asked for."""

    def __init__(self, status: int, reason: str | None) -> None:
        super().__init__(f"{status} {reason}")
        self.status, self.reason = status, reason


@dataclass(frozen=True)
class Answer:
    status: int
    reason: str | None
    body: bytes

    def ok(self) -> bytes:
        if self.status >= 300:
            raise Refused(self.status, self.reason)
        return self.body


class Watched(Gateway):
    """Its output goes through a pipe, so that a full disk cannot hide a traceback."""

    def __init__(self, *args: Any, pipe: Path, **options: Any) -> None:
        super().__init__(*args, **options)
        os.mkfifo(pipe)
        self._output, self._lines = pipe, []
        source = open(os.open(pipe, os.O_RDWR), errors="replace")  # noqa: SIM115
        threading.Thread(target=self._listen, args=(source,), daemon=True).start()

    @property
    def output(self) -> str:
        return "".join(self._lines)

    def _listen(self, source: Any) -> None:
        for line in source:
            self._lines.append(line)


class World:
    def __init__(self, scratch: Path, home: Path, env: dict[str, str]) -> None:
        site_ca = SiteCA(scratch)
        self.sites = Sites(site_ca)
        collector = self.sites.collector.url("", "127.0.0.1", "http")
        env = {"TMPDIR": str(scratch), "OTEL_EXPORTER_OTLP_ENDPOINT": collector, **env}
        env["SOAK_KEY"] = KEY
        self.gateway = Watched(home, site_ca, POLICY, pipe=scratch / "output", env=env)
        self.probe = Probe(scratch / "probe")
        self.gateway.write_policy(
            {"network": {"extra_ca": str(self.probe.site_ca)}}, "10-probe.yaml"
        )
        give_wallet(self.gateway)
        for agent in (GOOD, BAD, PROBE):
            self.gateway.token(agent)
        self.up = False
        self.delivered: set[str] = set()  # the paths whose goods reached a client

    @property
    def port(self) -> int:
        return self._while_up(self.gateway.port)

    def _while_up(self, port: int) -> int:
        if not self.up:  # its old port may be someone else's by now
            raise ConnectionRefusedError("the gateway is down")
        return port

    def login(self, agent: str) -> dict[str, str]:
        return dict([self.gateway.credentials(agent).decode().strip().split(": ")])

    def dial(self, port: int | None = None) -> socket.socket:
        return socket.create_connection(("127.0.0.1", port or self.port), ANSWER_SECONDS)

    def connect(self, agent: str, host: str, port: int) -> socket.socket:
        sock = self.dial()
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line = f"CONNECT {host}:{port} HTTP/1.1\r\n".encode()
        sock.sendall(line + self.gateway.credentials(agent) + b"\r\n")
        if not (head := read_head(sock)).startswith(b"HTTP/1.1 200 "):
            sock.close()
            raise Refused(int(head[9:12]), "CONNECT") if head else ConnectionResetError()
        return sock

    def tls(self, agent: str, host: str, port: int) -> ssl.SSLSocket:
        return self.gateway.tls.wrap_socket(self.connect(agent, host, port), server_hostname=host)

    def https(self, agent: str, host: str, port: int) -> "Client":
        return Client(self.tls(agent, host, port), host, port)

    def api(
        self, agent: str, method: str, path: str, body: object = None, headers: Any = None
    ) -> Answer:
        headers = {"Authorization": f"Bearer {self.gateway.token(agent)}", **(headers or {})}
        with closing(Client(self.dial(), "127.0.0.1", self.gateway.port)) as client:
            return client.ask(path, method, body and json.dumps(body), headers)

    def decide(self, ticket: str, verb: str, said: dict) -> None:
        """As the operator."""
        port = self._while_up(urlsplit(self.gateway.operator_url).port)
        secret = {"Authorization": f"Bearer {self.gateway.home.operator_secret()}"}
        headers = secret | {"Content-Type": "application/json"}
        with closing(Client(self.dial(port), "127.0.0.1", port)) as client:
            client.ask(f"/api/approvals/{ticket}/{verb}", "POST", json.dumps(said), headers).ok()


class Client(http.client.HTTPConnection):
    """Keeps to the socket that it is given, and never dials for itself."""

    auto_open = 0

    def __init__(self, sock: socket.socket, host: str, port: int) -> None:
        super().__init__(host, port)
        self.sock = sock

    def ask(self, path: str, method: str = "GET", body: Any = None, headers: Any = None) -> Answer:
        self.request(method, path, body, headers or {})
        return self.answer()

    def answer(self) -> Answer:
        response = self.getresponse()
        return Answer(response.status, response.headers["Doorstep-Reason"], response.read())
