"""A real gateway process on its own home and ports."""

import base64
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import httpx
from prometheus_client.parser import text_string_to_metric_families

from gateway.auth import agents
from gateway.home import Home
from gateway.instances import running
from gateway.net.ca import CertificateAuthority
from gateway.observe.search import Filter, search
from gateway.store.opening import open_store
from tests.harness import ROOT, forked, wait_for
from tests.harness.origin import read_head

DOORSTEP = [sys.executable, "-m", "gateway"]


def clean_environment(**extra):
    """The tests' environment with no proxy or Doorstep settings of the machine's."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("DOORSTEP_", "OTEL_", "PYTHONDONTWRITE"))
        and not name.lower().endswith("_proxy")
    }
    return {**kept, "PYTHONPATH": str(ROOT), **extra}


def _can_fork(env):
    """Not for a benchmark, nor if a variable differs that Python reads as it starts."""
    usual = clean_environment()
    early = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "TMP")
    return "PYTEST_CURRENT_TEST" in usual and all(
        env.get(name) == usual.get(name) for name in {*env, *usual} if name.startswith(early)
    )


class Gateway:
    """Every `*.test` name is loopback, the test sites' CA is trusted, and unless `paced` the
    default rate is lifted. `policy` (YAML text or a dict) is laid over that."""

    def __init__(self, root, site_ca, policy="", *, paced=False, env=None, args=(), store=None):
        self.home = Home(root).prepare()
        self.site_ca = site_ca
        self.store_url = store
        self.args = list(args)
        self.env = clean_environment(DOORSTEP_HOME=str(root), **(env or {}))
        if store:
            self.env["DOORSTEP_STORE"] = store
        self.process = None
        self._tokens, self._minting = {}, threading.Lock()
        self._clients, self._stores = [], []
        self._output = root / f"output-{id(self)}.txt"
        base = {
            "learn_indexes": False,
            "network": {
                "allow_private": ["127.0.0.0/8"],
                "extra_ca": str(site_ca.path),
                "hosts": {"*.test": "127.0.0.1"},
            },
        }
        if not paced:
            base["defaults"] = {"rate": "unlimited"}
        self.write_policy(base, "00-harness.yaml")
        if policy:
            self.write_policy(policy)

    def start(self):
        self._stores.clear()
        ports = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
        args = ["serve", *ports, *map(str, self.args)]
        with self._output.open("ab") as output, open(os.devnull) as nothing:
            files = {"stdin": nothing, "stdout": output, "stderr": output}
            if _can_fork(self.env):
                self.process = forked.Forked(args, self.env, **files)
            else:
                self.process = subprocess.Popen([*DOORSTEP, *args], env=self.env, **files)

        def ready():
            assert self.process.poll() is None, self.output
            return next((i for i in running(self.home) if i.pid == self.process.pid), None)

        self.instance = wait_for(ready, "the gateway to start", 90)
        self.url, self.operator_url = self.instance.agents_url, self.instance.operator_url
        self.port = urlsplit(self.url).port
        self.ca_file = self.home.root / "test-ca.pem"
        self.ca_file.write_bytes(
            CertificateAuthority(self.home).pem + self.site_ca.path.read_bytes()
        )
        self.tls = ssl.create_default_context(cafile=self.ca_file)
        self.tls.verify_flags |= ssl.VERIFY_X509_STRICT
        secret = {"Authorization": f"Bearer {self.home.operator_secret()}"}
        self.operator = self._client(base_url=self.operator_url, headers=secret)
        return self

    def stop(self, number=signal.SIGTERM):
        """Returns the exit code. `start` then brings it back on the same home, on new ports."""
        while self._clients:
            self._clients.pop().close()
        if self._running:
            self.process.send_signal(number)
            try:
                self.process.wait(45)
            finally:
                self.process.kill()
        return self.process and self.process.returncode

    @property
    def _running(self):
        return self.process and self.process.poll() is None

    @property
    def output(self):
        return self._output.read_text()

    def write_policy(self, policy, name="50-test.yaml"):
        """Write a policy file; a running gateway has read it on return."""
        text = policy if isinstance(policy, str) else json.dumps(policy, indent=1)
        draft = self.home.root / f"draft-{id(self)}"
        draft.write_text(text)
        draft.replace(self.home.policies / name)
        self.sync()

    def sync(self):
        if self._running:
            self.operator.post("/api/sync").raise_for_status()

    @contextmanager
    def transaction(self):
        """Work on the store as a command would, without the cost of starting one."""
        with self._store() as store, store.transaction() as conn:
            yield conn
        self.sync()

    @contextmanager
    def reading(self):
        """Look at the store, and tell the gateway nothing."""
        with self._store() as store, store.transaction(write=False) as conn:
            yield conn

    @contextmanager
    def _store(self):
        """Each use connects anew, but while the gateway runs, compiled statements are kept."""
        if not self._running:
            self._stores.clear()
        try:
            store = self._stores.pop()
        except IndexError:
            store = open_store(self.home, self.store_url)
        with closing(store):
            yield store
        self._stores.append(store)

    def token(self, agent="default"):
        with self._minting:  # or another thread could use it before it is committed
            if agent not in self._tokens:
                with self.transaction() as conn:
                    self._tokens[agent] = agents.mint(conn, agent, "test").token
            return self._tokens[agent]

    def proxy_url(self, agent="default", token=None):
        return self.url.replace("://", f"://{agent}:{token or self.token(agent)}@")

    def client(self, agent="default", token=None, **options):
        """An httpx client that uses the gateway as its proxy."""
        return self._client(proxy=self.proxy_url(agent, token), **options)

    def api(self, agent="default", token=None, **options):
        """An httpx client of the agents' API."""
        bearer = {"Authorization": f"Bearer {token or self.token(agent)}"}
        return self._client(base_url=self.url, headers=bearer, **options)

    def credentials(self, agent="default", token=None):
        """A Proxy-Authorization line, for raw requests."""
        pair = f"{agent}:{token or self.token(agent)}".encode()
        return b"Proxy-Authorization: Basic %b\r\n" % base64.b64encode(pair)

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def connect(self, host, port, *, name=None, agent="default", token=None):
        """A TLS socket to a site through CONNECT."""
        sock = self.socket()
        line = f"CONNECT {host}:{port} HTTP/1.1\r\n".encode()
        sock.sendall(line + self.credentials(agent, token) + b"\r\n")
        assert read_head(sock).startswith(b"HTTP/1.1 200 ")
        return self.tls.wrap_socket(sock, server_hostname=name or host)

    def cli(self, *args, check=True, env=None, **options):
        """Run a `doorstep` command on this home."""
        args, env = list(map(str, args)), {**self.env, **(env or {})}
        if _can_fork(env) and options.keys() <= {"input"}:
            done = forked.run(args, env, options.get("input") or "")
        else:
            options = {"capture_output": True, "text": True, "timeout": 120, **options}
            done = subprocess.run([*DOORSTEP, *args], env=env, **options)
        assert not check or done.returncode == 0, f"{done.stdout}\n{done.stderr}"
        return done

    def decisions(self, **where):
        """Decision records, oldest first, by the fields of `Filter`."""
        self.sync()
        with self.transaction() as conn:
            return search(conn, Filter(**where), 100_000)

    def decision(self, response):
        """The record of the request that got `response`."""
        request_id = response.headers["Doorstep-Request-Id"]
        return wait_for(lambda: self.decisions(request_id=request_id), "its record")[0]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        lines = self.operator.get("/metrics").text.splitlines(keepends=True)
        own = "".join(line for line in lines if line.startswith(name))  # the parser is slow
        return sum(
            sample.value
            for family in text_string_to_metric_families(own)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def _client(self, **options):
        client = httpx.Client(**{"verify": self.tls, "trust_env": False, "timeout": 60, **options})
        self._clients.append(client)
        return client
