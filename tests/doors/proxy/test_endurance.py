"""No client or site can hold the gateway's resources for ever, or take them from the rest."""

import asyncio
import json
import os
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest
import uvloop

from gateway.doors.proxy.tls import open_tls
from gateway.net.byte_stream import ByteStream
from tests.harness import wait_for
from tests.harness.origin import read_head, read_to_end

BODY = os.urandom(1024) * 16_000


def get(site, *fields, method="GET", version="1.1"):
    lines = [f"{method} / HTTP/{version}", f"Host: {site.host}:{site.port}", *fields, "\r\n"]
    return "\r\n".join(lines).encode()


def is_open(gateway, sock):
    """Whether the gateway still has a descriptor for this client."""
    held = psutil.Process(gateway.process.pid).net_connections()
    return any(each.raddr == sock.getsockname() for each in held)


def test_a_reader_that_pauses_before_the_end_loses_nothing(gateway, raw_origin, site_ca):
    """Each size leaves another part of the reply in the gateway as it comes to close."""

    def script(sock, head):
        size = int(head.partition(b"Size: ")[2].split()[0])
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (size, BODY[:size]))

    site, socks = raw_origin(script), {}
    gateway.write_policy({"sites": [{"match": site.host, "kind": "api"}]})
    site_ca.context(site.host)
    for size in range(1_000_000, 5_000_000, 200_000):
        socks[size] = gateway.connect(site.host, site.port)
        socks[size].sendall(get(site, f"Size: {size}", "Connection: close"))
    wait_for(lambda: len(site.heads) == len(socks))
    time.sleep(6)  # longer than TLS waits to close

    def length(sock):
        with sock:
            read_head(sock)
            return len(sock.makefile("rb").read())

    with ThreadPoolExecutor(len(socks)) as pool:
        assert list(pool.map(length, socks.values())) == list(socks)


@pytest.mark.parametrize("door", ["api", "refusals", "heads"])
def test_a_client_that_never_reads_is_dropped(gateway, raw_origin, door):
    gateway.write_policy({"limits": {"idle_timeout": "1s"}})
    head = b"HTTP/1.1 204 No\r\nA: %b\r\nConnection: close\r\n\r\n" % (b"a" * 60_000)
    site = raw_origin(lambda sock, _: sock.sendall(head), tls=False)
    proxied = b"GET %b HTTP/1.1\r\nHost: a\r\n%b\r\n" % (site.url().encode(), gateway.credentials())
    requests = {
        "api": b"GET /v1/openapi.json HTTP/1.1\r\nHost: a\r\n\r\n" * 600,
        "refusals": b"GET /v1/grants HTTP/1.1\r\nHost: a\r\n\r\n" * 12_000,
        "heads": proxied * 400,
    }
    with gateway.socket() as sock:
        wait_for(lambda: is_open(gateway, sock))
        with suppress(ConnectionError):
            sock.sendall(requests[door])
        wait_for(lambda: not is_open(gateway, sock), "the gateway to drop it", 60)
    assert len(site.heads) < 300  # their replies would have piled up in memory


def test_a_body_to_the_api_that_stalls_or_breaks_is_refused(gateway):
    gateway.write_policy({"limits": {"idle_timeout": "1s"}})
    head = f"POST /v1/fetch HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {gateway.token()}\r\n"
    for rest, reason in ((b"", b"body_timeout"), (b"zz\r\n", b"malformed_request")):
        with gateway.socket() as sock:
            sock.sendall(
                head.encode() + b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
            )
            assert read_head(sock).startswith(b"HTTP/1.1 100")
            sock.sendall(b"1\r\n{\r\n" + rest)
            assert b"Doorstep-Reason: " + reason in read_head(sock)


def test_a_body_with_no_length_never_ends_cleanly_when_it_is_cut(make_gateway, raw_origin):
    def script(sock, _):
        sock.sendall(b"HTTP/1.1 200 OK\r\n\r\nsome")
        read_to_end(sock)

    gateway, site = make_gateway(), raw_origin(script, tls=False)
    gateway.write_policy({"sites": [{"match": site.host, "kind": "api"}]})
    with gateway.socket() as sock:
        sock.sendall(b"GET %b HTTP/1.0\r\n%b\r\n" % (site.url().encode(), gateway.credentials()))
        read_head(sock)
        assert sock.recv(4) == b"some"
        gateway.process.kill()
        with pytest.raises(ConnectionResetError):
            sock.recv(1)


def test_a_site_cannot_pile_up_replies_that_nobody_asked_for(gateway, raw_origin):
    answered, sent = threading.Event(), []
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: 10000\r\n\r\n" + BODY[:10_000]

    def script(sock, _):
        sock.sendall(reply)
        answered.wait(30)
        count = 0
        with suppress(OSError):
            for count in range(5000):  # noqa: B007
                sock.sendall(reply)
        sent.append(count)

    assert gateway.client().get(raw_origin(script).url()).content == BODY[:10_000]
    answered.set()
    assert wait_for(lambda: sent)[0] < 1500  # what the kernel's buffers take


def holding_site(raw_origin):
    def script(sock, _):
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        read_to_end(sock)

    return raw_origin(script)


@pytest.mark.parametrize("limit", ["requests", "connections"])
def test_one_agent_cannot_take_all_of_a_limit(make_gateway, raw_origin, origin, limit):
    gateway = make_gateway({"limits": {limit: 16}, "agents": {"hog": {}}})
    site, heads = holding_site(raw_origin), []
    connect = b"CONNECT %b:%d HTTP/1.1\r\n" % (site.host.encode(), site.port)
    with ExitStack() as stack:
        for _ in range(18):
            sock = stack.enter_context(gateway.socket())
            sock.sendall(connect + gateway.credentials("hog") + b"\r\n")
            if (head := read_head(sock)).startswith(b"HTTP/1.1 200"):
                sock = stack.enter_context(gateway.tls.wrap_socket(sock, server_hostname=site.host))
                sock.sendall(get(site))
                head = read_head(sock)
            heads.append(head[9:12])
            if head[9:12] == b"503":
                assert f"limits.{limit}".encode() in sock.recv(4096)
                sock.close()
        assert heads == [b"200"] * 14 + [b"503"] * 4
        assert gateway.client().get(origin.page("/")).status_code == 200


def test_one_agent_cannot_take_all_of_the_api(gateway):
    gateway.write_policy({"limits": {"requests": 16}, "agents": {"hog": {}}})
    head = f"POST /v1/fetch HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {gateway.token('hog')}\r\n"
    with ExitStack() as stack:
        for _ in range(14):
            stack.enter_context(gateway.socket()).sendall(
                f"{head}Content-Length: 9\r\n\r\n".encode()
            )
        hog = gateway.api("hog")
        wait_for(lambda: hog.get("/v1/grants").status_code == 503)
        assert gateway.api().get("/v1/grants").status_code == 200
    wait_for(lambda: hog.get("/v1/grants").status_code == 200)


def test_a_client_that_leaves_behind_its_hello_is_not_waited_for(site_ca):
    async def leave():
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(b"\x16\x03\x01")
        _, pipe = await asyncio.get_running_loop().create_connection(ByteStream, sock=ours)
        while not pipe.closed:
            await asyncio.sleep(0.01)
        with pytest.raises(ConnectionError):
            await asyncio.wait_for(open_tls(pipe, site_ca.context(), 1), 5)

    uvloop.run(leave())


def test_sockets_with_no_token_give_way(make_gateway, origin):
    gateway = make_gateway({"limits": {"connections": 8, "head_timeout": "10m"}})
    token = gateway.token()
    with ExitStack() as stack:
        for number in range(8):
            stack.enter_context(gateway.socket()).sendall([b"CONN", b"GET / HT"][number % 2])
        wait_for(lambda: gateway.metric("doorstep_connections") == 8)
        time.sleep(1)  # their grace
        assert gateway.client(token=token).get(origin.page("/")).status_code == 200


def test_short_of_descriptors_it_sheds_load_and_recovers(make_gateway, origin):
    gateway = make_gateway({"sites": [{"match": origin.host, "robots": "ignore"}]})
    origin.page("/")
    pid, files = gateway.process.pid, resource.RLIMIT_NOFILE
    usual = resource.prlimit(pid, files)
    resource.prlimit(pid, files, (128, usual[1]))
    with ExitStack() as stack:
        held = [stack.enter_context(gateway.connect(origin.host, origin.port)) for _ in range(28)]
        assert gateway.metric("doorstep_connections") == 28
        late = stack.enter_context(gateway.socket())
        late.sendall(b"CONNECT a.test:1 HTTP/1.1\r\n%b\r\n" % gateway.credentials())
        assert read_head(late).startswith(b"HTTP/1.1 503")

        resource.prlimit(pid, files, (3, usual[1]))
        held[0].sendall(get(origin, "Connection: close"))
        assert b"Doorstep-Reason: overloaded" in read_head(held[0])
        assert "ulimit" in json.loads(read_to_end(held[0]))["mend"]
        stack.enter_context(gateway.socket())  # which it cannot accept
        time.sleep(0.2)
        resource.prlimit(pid, files, usual)
    assert gateway.client().get(origin.url()).status_code == 200
    assert "Traceback" not in gateway.output
