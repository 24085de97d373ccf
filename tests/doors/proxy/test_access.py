"""Who may use the proxy, and where it will go."""

import json
import socket
import ssl
import threading
from urllib.parse import urlsplit

import httpx
import pytest

from gateway.auth import agents
from tests.harness import wait_for
from tests.harness.origin import read_head, read_to_end

CLOSED = {"learn_indexes": False, "network": {"hosts": {"*.test": "127.0.0.1"}}}


def ask(sock, host, target="/"):
    sock.sendall(f"GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode())
    return read_head(sock), read_to_end(sock)


def issuer(sock):
    return dict(field for (field,) in sock.getpeercert()["issuer"]).get("commonName", "")


def test_connect_is_challenged_and_may_retry_on_the_same_connection(gateway, origin):
    sock, line = gateway.socket(), f"CONNECT {origin.host}:{origin.port} HTTP/1.1\r\n".encode()
    sock.sendall(line + b"\r\n")
    head = read_head(sock)
    assert head.startswith(b"HTTP/1.1 407")
    assert b'Proxy-Authenticate: Basic realm="Doorstep"' in head
    assert json.loads(sock.recv(9999))["reason"] == "no_token"
    sock.sendall(line + gateway.credentials() + b"\r\n")
    assert read_head(sock).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("token", ["dst_" + "0" * 48, "nonsense", "operator"])
def test_a_wrong_token_opens_neither_proxy_nor_api(gateway, origin, token):
    token = gateway.home.operator_secret() if token == "operator" else token
    assert gateway.client(token=token).get(origin.url(scheme="http")).status_code == 407
    with pytest.raises(httpx.ProxyError, match="407"):
        gateway.client(token=token).get(origin.url())
    assert gateway.api(token=token).get("/v1/sessions").status_code == 401
    assert not origin.seen


def test_the_token_decides_the_agent_not_the_user_name(gateway, origin):
    response = gateway.client("boss", gateway.token("intern")).get(origin.page("/"))
    assert gateway.decision(response)["agent"] == "intern"


def test_revoking_ends_open_connections_streams_and_tunnels(gateway, origin, raw_origin):
    stream = raw_origin(lambda s, _: (s.sendall(b"HTTP/1.1 200 OK\r\n\r\n"), read_to_end(s)))
    gateway.write_policy({"sites": [{"match": "tunnelled.test", "kind": "tunnel"}]})
    made = json.loads(gateway.cli("agents", "add", "leaver", "--json").stdout)
    places = [
        (origin.host, origin.port),
        ("tunnelled.test", origin.port),
        (stream.host, stream.port),
    ]
    socks = [gateway.connect(*place, token=made["token"]) for place in places]
    socks[2].sendall(f"GET / HTTP/1.1\r\nHost: {stream.host}:{stream.port}\r\n\r\n".encode())
    read_head(socks[2])
    bystander = gateway.connect(origin.host, origin.port, agent="leaver")

    gateway.cli("agents", "revoke", made["id"])

    assert [read_to_end(sock) for sock in socks] == [b""] * 3
    assert gateway.api(token=made["token"]).get("/v1/sessions").json()["reason"] == "token_revoked"
    assert ask(bystander, f"{origin.host}:{origin.port}")[0].startswith(b"HTTP/1.1 404")
    stored = b"".join(path.read_bytes() for path in gateway.home.state.glob("doorstep.db*"))
    assert made["id"].encode() in stored
    assert made["token"].encode() not in stored


@pytest.mark.parametrize(("who", "other"), [("sleeper", 200), (agents.EVERYONE, 403)])
def test_pausing(gateway, origin, who, other):
    url = origin.page("/")
    with gateway.transaction() as conn:
        agents.set_paused(conn, who, True)
    try:
        assert gateway.client("sleeper").get(url).json()["reason"] == "paused"
        assert gateway.client().get(url).status_code == other
    finally:
        with gateway.transaction() as conn:
            agents.set_paused(conn, who, False)
    assert gateway.client("sleeper").get(url).status_code == 200


@pytest.mark.parametrize("liar", ["Host", "port", "server name", "target"])
def test_connect_target_server_name_and_host_must_agree(gateway, origin, liar):
    true, false = f"{origin.host}:{origin.port}", f"other.test:{origin.port}"
    sock = gateway.connect(origin.host, origin.port, name=liar == "server name" and "other.test")
    host = {"Host": false, "port": f"{origin.host}:1"}.get(liar, true)
    _, body = ask(sock, host, f"https://{false}/" if liar == "target" else "/")
    assert json.loads(body)["reason"] == "host_mismatch"
    assert not origin.seen


def test_other_spellings_of_the_same_name_agree(gateway, origin):
    origin.page("/", "fine")
    sock = gateway.connect(origin.host.upper(), origin.port, name=origin.host)
    assert ask(sock, f"{origin.host}.:{origin.port}")[1] == b"fine"


def test_an_absolute_target_overrides_host(gateway, origin):
    origin.page("/")
    gateway.client().get(origin.url(scheme="http"), headers={"Host": "other.test"})
    assert [seen.host for seen in origin.requests()] == [origin.host]


def test_plain_http_inside_connect_is_judged_too(gateway, origin):
    origin.robots("User-agent: *\nDisallow: /")
    sock, where = gateway.socket(), f"{origin.host}:{origin.plain_port}"
    sock.sendall(f"CONNECT {where} HTTP/1.1\r\n".encode() + gateway.credentials() + b"\r\n")
    read_head(sock)
    assert json.loads(ask(sock, where)[1])["outcome"] == "robots"


def test_loopback_is_closed_by_default_however_it_is_spelt(make_gateway, origin):
    gateway = make_gateway()
    assert gateway.client().get(origin.url(scheme="http")).status_code == 404
    gateway.write_policy(CLOSED, "00-harness.yaml")
    origin.seen.clear()
    for host in (
        origin.host,
        "localhost",
        "127.1",
        "2130706433",
        "0x7f.0.0.1",
        "[::ffff:127.0.0.1]",
    ):
        sock = gateway.socket()
        line = f"GET http://{host}:{origin.plain_port}/ HTTP/1.0\r\n".encode()
        sock.sendall(line + gateway.credentials() + b"\r\n")
        problem = json.loads(read_to_end(sock).partition(b"\r\n\r\n")[2])
        assert (problem["outcome"], problem["reason"]) == ("denied", "private_address")
        assert "network.allow_private" in problem["mend"]
    assert not origin.seen

    gateway.write_policy({"network": {"allow_private": f"127.0.0.1:{origin.plain_port}"}})
    assert gateway.client().get(origin.url(scheme="http")).status_code == 404
    assert gateway.client().get(origin.url()).json()["reason"] == "private_address"
    through = gateway.client().get(f"{gateway.url}/v1/sessions", headers=gateway.api().headers)
    assert through.status_code == 200


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "console.test"])
def test_the_operators_port_is_closed_even_where_loopback_is_open(gateway, host):
    response = gateway.client().get(f"http://{host}:{urlsplit(gateway.operator_url).port}/metrics")
    assert (response.status_code, response.json()["reason"]) == (403, "operator_port")


def test_a_proxied_api_request_still_needs_its_bearer_token(gateway):
    assert gateway.client().get(f"{gateway.url}/v1/sessions").status_code == 401


def test_a_denial_names_its_rule_and_a_navigation_gets_it_as_a_page(gateway, origin):
    rule = f"sites:\n- match: {origin.host}\n  access: deny\n  hint: Use <the> API\n"
    gateway.write_policy(rule)
    problem = gateway.client().get(origin.url()).json()
    assert (problem["outcome"], problem["source"]) == ("denied", "gateway")
    assert (problem["rule"], problem["hint"]) == ("50-test.yaml:3", "Use <the> API")
    assert "Tell your user" in problem["note"]
    browser = {"Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document", "Accept": "text/html"}
    page = gateway.client().get(origin.url(), headers=browser)
    assert (page.status_code, page.headers["Content-Type"]) == (403, "text/html; charset=utf-8")
    assert "Use &lt;the&gt; API" in page.text
    assert not origin.seen


@pytest.mark.parametrize(
    ("status", "outcome"),
    [(401, "login"), (403, "wall"), (404, "not_found"), (410, "not_found"), (500, "error")],
)
def test_a_sites_own_errors_are_labelled_and_relayed(gateway, origin, status, outcome):
    response = gateway.client().get(origin.page("/", "{}", status, type="application/json"))
    assert (response.status_code, response.text) == (status, "{}")
    assert response.headers["Doorstep-Outcome"] == outcome
    assert response.headers["Doorstep-Reason"]


class TestTunnel:
    @pytest.fixture(autouse=True)
    def tunnelled(self, gateway, origin):
        self.rule = {"match": origin.host, "kind": "tunnel"}
        gateway.write_policy({"sites": [self.rule], "identity": {"url": "https://agents.test"}})

    def test_tls_stays_closed(self, gateway, origin):
        origin.page("/", "secret")
        sock = gateway.connect(origin.host, origin.port)
        assert "Doorstep" not in issuer(sock)
        head, body = ask(sock, f"{origin.host}:{origin.port}")
        sock.close()
        assert (b"Doorstep" in head, body) == (False, b"secret")
        assert [list(seen.headers) for seen in origin.seen] == [["Host", "Connection"]]
        (record,) = wait_for(lambda: gateway.decisions(site=origin.host))
        assert (record["kind"], record["notes"]) == ("tunnel", {"inspected": "no"})

    def test_another_server_name_cannot_ride_it(self, gateway, origin):
        sock = gateway.connect(origin.host, origin.port, name="other.test")
        assert json.loads(ask(sock, "other.test")[1])["reason"] == "host_mismatch"
        assert not origin.seen

    def test_a_new_denial_ends_it_and_is_explained_inside_tls(self, gateway, origin):
        sock = gateway.connect(origin.host, origin.port)
        gateway.write_policy({"sites": [self.rule | {"access": "deny"}]})
        assert read_to_end(sock) == b""
        assert gateway.client().get(origin.url()).json()["outcome"] == "denied"


def test_a_hello_that_arrives_in_pieces_with_the_connect(gateway, origin):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = gateway.tls.wrap_bio(incoming, outgoing, server_hostname=origin.host)
    with pytest.raises(ssl.SSLWantReadError):
        tls.do_handshake()
    hello, sock = outgoing.read(), gateway.socket()
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    line = f"CONNECT {origin.host}:443 HTTP/1.1\r\n".encode()
    sock.sendall(line + gateway.credentials() + b"\r\n" + hello[:3])
    for byte in hello[3:]:
        sock.sendall(bytes([byte]))
    read_head(sock)
    while not tls.version():
        assert incoming.write(sock.recv(9999))
        try:
            tls.do_handshake()
        except ssl.SSLWantReadError:
            continue
    assert "Doorstep" in issuer(tls)


def test_an_upload_that_arrives_with_the_end_of_the_handshake(gateway, origin):
    origin.page("/")
    incoming, outgoing, sock = ssl.MemoryBIO(), ssl.MemoryBIO(), gateway.socket()
    tls = gateway.tls.wrap_bio(incoming, outgoing, server_hostname=origin.host)
    where, body = f"{origin.host}:{origin.port}", b"x" * 900_000
    sock.sendall(f"CONNECT {where} HTTP/1.1\r\n".encode() + gateway.credentials() + b"\r\n")
    read_head(sock)
    while not tls.version():
        try:
            tls.do_handshake()
        except ssl.SSLWantReadError:
            sock.sendall(outgoing.read())
            incoming.write(sock.recv(9999))
    tls.write(f"PUT / HTTP/1.1\r\nHost: {where}\r\nContent-Length: {len(body)}\r\n\r\n".encode())
    tls.write(body)
    sock.sendall(outgoing.read())
    wait_for(lambda: [seen.body for seen in origin.requests()] == [body], "the upload")


def test_an_upstream_proxy_gets_the_judged_address_and_its_own_credentials(
    gateway, origin, raw_origin
):
    def proxy(client, head):
        with socket.create_connection(
            ("127.0.0.1", origin.port if head.startswith(b"CONNECT") else origin.plain_port)
        ) as site:
            if head.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                site.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            threading.Thread(target=copy, args=(site, client), daemon=True).start()
            copy(client, site)

    def copy(source, sink):
        try:
            while data := source.recv(65536):
                sink.sendall(data)
        except OSError:
            return

    parent = raw_origin(proxy, tls=False)
    gateway.write_policy(
        {
            "network": {"proxy": f"http://me:p%40ss@127.0.0.1:{parent.port}"},
            "sites": [{"match": origin.host, "robots": "ignore"}],
        }
    )
    assert gateway.client().get(origin.page("/", "far")).text == "far"
    assert gateway.client().get(origin.url(scheme="http")).text == "far"
    assert [head.split()[:2] for head in parent.heads] == [
        [b"CONNECT", b"127.0.0.1:%d" % origin.port],
        [b"GET", origin.url(scheme="http").encode()],
    ]
    assert all(b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in head for head in parent.heads)
    assert "Proxy-Authorization" not in origin.seen[0].headers
    assert gateway.client().get(f"{gateway.operator_url}/").json()["reason"] == "operator_port"
