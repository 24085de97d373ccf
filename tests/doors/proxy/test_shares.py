"""Whichever way an agent uses connections, it leaves some for the rest."""

import json
import resource
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.harness import wait_for
from tests.harness.origin import read_head, read_to_end


@pytest.fixture
def small(make_gateway):
    """A gateway that may open 128 files: 32 for clients, 40 for sites, 32 kept for reuse."""
    gateway = make_gateway()
    files = resource.RLIMIT_NOFILE
    resource.prlimit(gateway.process.pid, files, (128, resource.getrlimit(files)[1]))
    return gateway


def proxied(gateway, url):
    host = url.split("/")[2]
    return f"GET {url} HTTP/1.1\r\nHost: {host}\r\n".encode() + gateway.credentials("hog") + b"\r\n"


def fetched(gateway, url):
    body = json.dumps({"url": url})
    head = f"POST /v1/fetch HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {gateway.token('hog')}"
    return f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


@pytest.mark.parametrize("request_for", [proxied, fetched])
def test_requests_with_no_connect_count_against_their_agent(small, origin, raw_origin, request_for):
    site = raw_origin(lambda sock, _: sock.recv(1), tls=False)
    with ExitStack() as stack:
        for number in range(1, 34):
            sock = stack.enter_context(small.socket())
            sock.sendall(request_for(small, f"http://s{number}.test:{site.port}/"))
            if number <= 28:
                wait_for(lambda number=number: len(site.heads) == number)
            else:
                assert read_head(sock).startswith(b"HTTP/1.1 503")
                problem = json.loads(read_to_end(sock))
                assert "hog holds most" in problem["detail"] and "ulimit" in problem["mend"]
        assert small.client().get(origin.page("/")).status_code == 200


def test_an_agents_unused_connections_give_way_to_its_new_ones(small, origin):
    origin.page("/")
    with ExitStack() as stack:
        for number in range(30):
            if number == 28:
                time.sleep(1)  # their grace
            sock = stack.enter_context(small.socket())
            sock.sendall(proxied(small, origin.url(f"/?{number}", scheme="http")))
            assert read_head(sock).startswith(b"HTTP/1.1 200")


def test_connections_kept_for_reuse_fit_the_limit_on_files(small, origin):
    origin.page("/")
    hog = small.client("hog")
    for number in range(130):
        assert hog.get(origin.url("/", f"s{number}.test", "http")).status_code == 200
    held = psutil.Process(small.process.pid).net_connections()
    assert sum(each.raddr[1:] == (origin.plain_port,) for each in held) <= 32


def test_requests_that_outlive_their_clients_count_too(small, origin):
    async def never(_request):
        await origin.loop.create_future()

    for number in range(36):
        origin.route("/robots.txt", never, host=f"s{number}.test")
        with small.socket() as sock:
            sock.sendall(proxied(small, origin.url("/", f"s{number}.test", "http")))
            if number < 35:
                wait_for(lambda number=number: len(origin.requests("/robots.txt")) > number)
            else:
                assert b"Doorstep-Reason: overloaded" in read_head(sock)
    assert small.client().get(origin.page("/")).status_code == 200


def test_one_agents_request_bodies_leave_room_for_anothers(gateway):
    gateway.write_policy({"limits": {"kept_bodies": "8MB"}})
    head = f"POST /v1/check HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {gateway.token('hog')}"
    body = b" " * 500_000
    with ExitStack() as stack:
        for _ in range(8):
            sock = stack.enter_context(gateway.socket())
            sock.sendall(f"{head}\r\nContent-Length: 1000000\r\n\r\n".encode())
        hog = gateway.api("hog")
        wait_for(lambda: hog.post("/v1/check", content=body).status_code == 503)
        assert gateway.api().post("/v1/check", content=body).status_code == 400
