"""Which loopback ports a `run` command reaches. Every service here is this module's own."""

import json
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.harness.gateway import DOORSTEP

# For each line "HOST PORT", starts a server and prints its port. Its parent then ends, as
# a shell does after `npm run dev &`.
COMMAND = """
import http.server, json, os, ssl, sys, threading
class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        body = b"User-agent: *\\nDisallow: /\\n" + bytes(self.headers)
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
    def log_message(self, *_): pass
alive, held = os.pipe()
print(json.dumps(os.environ["DOORSTEP_TOKEN"]), flush=True)
for line in sys.stdin:
    host, port, *certificate = line.split()
    server = http.server.ThreadingHTTPServer((host, int(port)), Echo)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    if not os.fork():
        if not os.fork():
            os.close(held)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            os.read(alive, 1)
        os._exit(0)
    os.wait()
    server.server_close()
    print(server.server_port, flush=True)
"""


class Command:
    def __init__(self, gateway, process):
        self._process = process
        self.token = json.loads(process.stdout.readline())
        self.get = gateway.client(token=self.token).get

    def serve(self, host="127.0.0.1", port=0, certificate=""):
        print(host, port, certificate, file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


@contextmanager
def running(gateway, *options):
    command = [*DOORSTEP, "run", *map(str, options), "--", sys.executable, "-c", COMMAND]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=gateway.env, **pipes) as process:
        yield Command(gateway, process)


@pytest.fixture(scope="module")
def guarded(make_module_gateway):
    """The guard is shut, and pages are paced."""
    gateway = make_module_gateway(start=False, env={"KEY": "the-operators-key"})
    policy = {
        "learn_indexes": False,
        "identity": {"url": "https://agents.test"},
        "network": {"hosts": {"*.test": "127.0.0.1"}},
        "defaults": {"rate": "1/hour", "burst": 1},
        "sites": [{"match": "localhost", "paths": ["/closed"], "access": "deny"}],
    }
    gateway.write_policy(policy, "00-harness.yaml")
    return gateway.start()


@pytest.fixture(scope="module")
def command(guarded):
    with running(guarded) as started:
        yield started


def reason(response):
    assert response.status_code == 403, response.text
    return response.json()["reason"]


def test_its_own_server_is_reached_unpaced_and_logged(guarded, command):
    port = command.serve()
    for host in ("localhost", "127.0.0.1", "app.localhost") * 3:
        response = command.get(f"http://{host}:{port}/")
        assert response.status_code == 200
    assert guarded.decision(response)["outcome"] == "ok"


def test_check_and_fetch_know_of_its_own_server(guarded, command):
    asked, api = {"url": f"http://localhost:{command.serve()}/"}, guarded.api(token=command.token)
    assert api.post("/v1/check", json=asked).json()["outcome"] == "ok"
    assert api.post("/v1/fetch", json=asked).json()["outcome"] == "ok"
    for path in ("/v1/check", "/v1/fetch"):
        assert reason(guarded.api().post(path, json=asked)) == "private_address"


def test_its_own_server_gets_no_secret_and_no_signature(guarded, command):
    secret = {"hosts": "keyed.localhost", "header": "X-Key", "env": "KEY"}
    guarded.write_policy({"secrets": [secret]})
    seen = command.get(f"http://keyed.localhost:{command.serve()}/").text.lower()
    assert "host: keyed.localhost" in seen
    assert "x-key" not in seen
    assert "signature" not in seen


def test_its_own_server_shows_its_own_certificate(guarded, command, site_ca, tmp_path):
    site_ca.ca.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "server.pem"
    )
    response = command.get(f"https://localhost:{command.serve(certificate=pem)}/")
    assert response.status_code == 200
    assert "Doorstep-Request-Id" not in response.headers


def test_anothers_port_stays_shut_even_if_it_listens_on_the_same_number(command, origin):
    origin.page("/")
    port = command.serve("127.0.0.2", origin.plain_port)
    assert command.get(f"http://127.0.0.2:{port}/").status_code == 200
    for host in ("localhost", "127.0.0.1"):
        refused = command.get(f"http://{host}:{port}/")
        assert reason(refused) == "private_address"
        assert f"--local {port}" in refused.json()["mend"]
    assert not origin.seen


def test_its_port_is_shut_to_other_tokens_and_to_names_that_resolve_there(guarded, command):
    port = command.serve()
    assert command.get(f"http://localhost:{port}/").status_code == 200  # leaves a kept connection
    assert reason(guarded.client().get(f"http://localhost:{port}/")) == "private_address"
    assert reason(command.get(f"http://rebound.test:{port}/")) == "private_address"


def test_a_narrower_grant_keeps_its_limits(guarded, command):
    made = guarded.api(token=command.token).post("/v1/grants", json={"hosts": ["a.test"]})
    narrower = guarded.client(token=made.json()["token"])
    assert reason(narrower.get(f"http://localhost:{command.serve()}/")).startswith("grant")


def test_under_a_grant_it_reaches_its_own_port_and_no_other_runs(guarded, command):
    with running(guarded, "--allow", "a.test") as granted:
        port = granted.serve()
        assert granted.get(f"http://localhost:{port}/closed").status_code == 200
        assert reason(command.get(f"http://localhost:{port}/")) == "private_address"


def test_local_opens_one_port_under_the_policys_access(guarded, origin):
    origin.robots("User-agent: *\nDisallow: /")
    origin.page("*")
    with running(guarded, "--local", origin.plain_port) as opened:
        for _ in range(3):
            assert opened.get(origin.url("/", "localhost", "http")).status_code == 200
        assert reason(opened.get(origin.url("/closed", "localhost", "http"))) == "policy"
        assert reason(opened.get(origin.url("/", "localhost"))) == "private_address"
    assert len(origin.seen) == 3


def test_the_gateways_ports_are_never_opened(guarded, command):
    assert reason(command.get(guarded.operator_url)) == "operator_port"
    for port, said in ((httpx.URL(guarded.operator_url).port, "own port"), (70000, "1 to 65535")):
        done = guarded.cli("run", "--local", port, "--", "echo", "ran", check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert said in done.stderr


def test_an_orphan_that_ends_is_reaped(guarded):
    script = "orphan=$(sleep 0.1 >&- & echo $!); while kill -0 $orphan; do sleep 0.05; done"
    guarded.cli("run", "--", "sh", "-c", script, timeout=60)
