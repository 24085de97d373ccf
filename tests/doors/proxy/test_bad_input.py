"""Broken clients and sites get a quick, clear error, and other traffic goes on."""

import json
import socket
import ssl
from datetime import datetime

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.doors.proxy.acceptor import parse_connect
from gateway.model.outcome import Refusal
from gateway.model.target import normal_host
from gateway.policy.schema.limits import Limits
from tests.harness import wait_for
from tests.harness.origin import RawOrigin, read_head, read_to_end

BROKEN = {
    "two lengths": (b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
    "length and chunks": (b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
    "signed length": (b"Content-Length: +1\r\n\r\na", 400),
    "other coding": (b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 400),
    "space before colon": (b"Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n", 400),
    "folded": (b"A: b\r\n c\r\n\r\n", 400),
    "bare LF": (b"A: b\nContent-Length: 1\r\n\r\na", 400),
    "NUL": (b"Authorization: hunter2\0\r\n\r\n", 400),
    "second host": (b"Host: other.test\r\n\r\n", 400),
    "one huge field": (b"A: " + b"a" * 70_000 + b"\r\n\r\n", 431),
    "huge in sum": ((b"A: " + b"a" * 30_000 + b"\r\n") * 3 + b"\r\n", 431),
    "huge and unending": ((b"A: " + b"a" * 30_000 + b"\r\n") * 9, 431),
    "many fields": (b"A: b\r\n" * 300 + b"\r\n", 431),
}


def problem_of(sock):
    head = read_head(sock)
    assert b"Content-Type: application/problem+json" in head, head
    assert b"Doorstep-Outcome: error" in head
    return json.loads(read_to_end(sock))


@pytest.mark.parametrize(("rest", "status"), BROKEN.values(), ids=BROKEN)
def test_a_broken_request_never_reaches_the_site(gateway, origin, rest, status):
    url = origin.page("/")
    sock = gateway.connect(origin.host, origin.port)
    sock.sendall(f"POST / HTTP/1.1\r\nHost: {origin.host}:{origin.port}\r\n".encode() + rest)
    problem = problem_of(sock)
    assert problem["status"] == status
    assert ("limits.head_size" in problem["detail"]) == (status == 431)
    assert "hunter2" not in json.dumps(problem) + gateway.output
    assert not origin.seen
    assert gateway.client().get(url).status_code == 200


@pytest.mark.parametrize(
    "line",
    [
        b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
        b"GET ftp://a.test/ HTTP/1.1",
        b"GET http://a.test:99999/ HTTP/1.1",
        b"GET http://[::1/ HTTP/1.1",
        b"GET http://xn--/%/ HTTP/9",
        b"GET http://a..test/ HTTP/1.1",
        b"GET http://xn--a..test/ HTTP/1.1",
        b"GET http://user@a.test/ HTTP/1.1",
        b"GET http://a.test/a#/../b HTTP/1.1",
        b"CONNECT a.test:0 HTTP/1.1",
        b"CONNECT a.test:443/path HTTP/1.1",
        b"CONNECT a.test:443",
    ],
)
def test_a_broken_request_line(gateway, line):
    sock = gateway.socket()
    sock.sendall(line + b"\r\nHost: a.test\r\n" + gateway.credentials() + b"\r\n")
    assert problem_of(sock)["status"] == 400


def test_a_slow_head_is_cut_off_wherever_it_is_sent(gateway, origin):
    gateway.write_policy({"limits": {"head_timeout": "2s"}})
    connect, plain, inside = gateway.socket(), gateway.socket(), gateway.connect(origin.host, 443)
    connect.sendall(b"CONNECT a.test:443 HTTP/1.1\r\n")
    plain.sendall(b"GET http://a.test/ HTTP/1.1\r\n")
    inside.sendall(b"GET / HTTP/1.1\r\n")
    for sock in (connect, plain, inside):
        assert "limits.head_timeout" in problem_of(sock)["detail"]


def test_past_the_connection_limit_load_is_shed(make_gateway, origin):
    gateway = make_gateway({"limits": {"connections": 2}})
    held = [gateway.connect(origin.host, origin.port) for _ in range(2)]
    problem = problem_of(gateway.socket())
    assert problem["status"] == 503
    assert "limits.connections" in problem["mend"]
    held[0].sendall(f"GET / HTTP/1.1\r\nHost: {origin.host}:{origin.port}\r\n\r\n".encode())
    assert read_head(held[0]).startswith(b"HTTP/1.1 404")


def test_bodies_held_in_memory_have_a_total(gateway, origin):
    asking = {"match": "ask.test", "access": "ask"}
    gateway.write_policy({"limits": {"kept_bodies": "3MB"}, "sites": [asking]})
    origin.page("/")
    client, body, held = gateway.client("uploader"), b"x" * 2_000_000, gateway.socket()
    held.sendall(
        b"POST /v1/fetch HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %b\r\n"
        b"Content-Length: 2000000\r\n\r\n" % gateway.token().encode()
    )

    def asked():
        return client.post(origin.url("/", "ask.test"), content=body).json()

    problem = wait_for(lambda: (found := asked())["status"] == 503 and found)
    assert "limits.kept_bodies" in problem["mend"]
    assert gateway.api().post("/v1/fetch", content=body).status_code == 503
    assert client.post(origin.url(), content=body).status_code == 200
    held.close()
    wait_for(lambda: asked()["outcome"] == "approval")
    assert asked()["outcome"] == "approval"


MISBEHAVING = {
    "silence": (b"", "no_reply"),
    "not HTTP": (b"SSH-2.0-OpenSSH\r\n\r\n", "bad_reply"),
    "NUL in the phrase": (b"HTTP/1.1 200 O\0K\r\n\r\n", "bad_reply"),
    "half a head": (b"HTTP/1.1 200 OK\r\nA: b", "bad_reply"),
    "two lengths": (
        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "bad_reply",
    ),
    "length and chunks": (
        b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "bad_reply",
    ),
    "unasked upgrade": (
        b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
        "bad_reply",
    ),
    "endless hints": (b"HTTP/1.1 103 Hints\r\n\r\n" * 50, "bad_reply"),
    "huge head": (
        b"HTTP/1.1 200 OK\r\n" + (b"A: " + b"a" * 30_000 + b"\r\n") * 9,
        "reply_head_too_large",
    ),
    "many fields": (b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 300 + b"\r\n", "reply_head_too_large"),
    "407": (b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n", "upstream_proxy"),
}


@pytest.mark.parametrize(("reply", "reason"), MISBEHAVING.values(), ids=MISBEHAVING)
def test_a_misbehaving_site(gateway, raw_origin, reply, reason):
    site = raw_origin(lambda sock, _: sock.sendall(reply))
    response = gateway.client().get(site.url())
    assert (response.status_code, response.json()["reason"]) == (502, reason)
    assert response.headers["Proxy-Status"].startswith("doorstep; error=")
    assert response.headers["Cache-Control"] == "no-store"


def test_a_dead_site(gateway, origin):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        response = gateway.client().get(f"https://{origin.host}:{deaf.getsockname()[1]}/")
    assert (response.status_code, response.json()["reason"]) == (502, "connect_failed")


def test_https_to_a_plain_port_says_so(gateway, origin):
    problem = gateway.client().get(f"https://{origin.host}:{origin.plain_port}/").json()
    assert (problem["reason"], "http://" in problem["mend"]) == ("tls_failed", True)


def test_a_silent_site(gateway, raw_origin):
    site = raw_origin(lambda sock, _: read_to_end(sock))
    rule = {"match": site.host, "robots": "ignore"}
    gateway.write_policy({"limits": {"idle_timeout": "300ms"}, "sites": [rule]})
    response = gateway.client().get(site.url())
    assert (response.status_code, response.json()["reason"]) == (504, "idle_timeout")


@pytest.mark.parametrize("fault", ["issuer", "name", "expired"])
def test_a_bad_certificate_gets_no_request(gateway, site_ca, fault):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    site = RawOrigin(lambda sock, _: None, context)
    issuer = trustme.CA() if fault == "issuer" else site_ca.ca
    dates = {"not_after": datetime(2020, 1, 1)} if fault == "expired" else {}
    issuer.issue_cert("other.test" if fault == "name" else site.host, **dates).configure_cert(
        context
    )
    response = gateway.client().get(site.url())
    site.close()
    assert (response.status_code, response.json()["reason"]) == (502, "bad_certificate")
    assert not site.heads


PIECES = [b"a.test", b":", b"443", b"[::1]", b" ", b"\r\n", b"\n", b"@", b"\0", b"\xff", b"0x7f.1"]
noise = st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=5).map(b"".join)


hosts = st.sampled_from([b"a.test", b"A.Test.", b"[::1]", b"0x7f.1"]) | noise
authorities = st.builds(b"%b:%d".__mod__, st.tuples(hosts, st.integers(0, 70_000)))


@settings(max_examples=800, derandomize=True, deadline=None)
@given(noise | authorities, st.lists(st.tuples(noise, noise), max_size=2))
def test_any_connect_head_is_understood_or_refused(target, fields):
    head = b"\r\n".join([b"CONNECT %b HTTP/1.1" % target, *(b":".join(pair) for pair in fields)])
    try:
        parsed, _ = parse_connect(head, Limits())
    except Refusal as refusal:
        assert refusal.status == 400
    else:
        assert normal_host(parsed.host) == parsed.host
        assert 0 < parsed.port < 65536
