"""A change of policy, or of a person's word, reaches requests that are in progress."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from aiohttp import web

from gateway.util.tasks import uninterrupted
from tests.approvals.test_stage import decide, ticket_of
from tests.auth.making import delegate, proxy, reason
from tests.harness import wait_for
from tests.harness.origin import read_head, read_to_end

SLOW = {"rate": "1/min", "burst": 1, "max_wait": "20m", "robots": "ignore"}


def rule(gateway, origin, **values):
    gateway.write_policy({"sites": [{"match": origin.host, "robots": "ignore", **values}]})


def queued(gateway, count):
    wait_for(lambda: gateway.metric("doorstep_pace_queued") == count, "the queue")


@pytest.mark.parametrize(("access", "why"), [("deny", "policy"), ("ask", "request_approval")])
def test_queued_requests_are_judged_by_the_new_policy(gateway, origin, access, why):
    rule(gateway, origin, **SLOW)
    client, url = gateway.client(f"queued-{access}"), origin.page("/")
    client.get(url)
    with ThreadPoolExecutor(15) as pool:
        replies = pool.map(lambda _: client.post(url, json=1), range(15))
        queued(gateway, 15)
        rule(gateway, origin, **SLOW, access=access)
        assert list(map(reason, replies)) == [why] * 15
    assert [seen.method for seen in origin.requests()] == ["GET"]


def test_a_request_that_is_judged_again_keeps_its_approval_and_is_counted_once(gateway, origin):
    ask = {"match": origin.host, "methods": "POST", "access": "ask"}
    gateway.write_policy({"sites": [{"match": origin.host, **SLOW}, ask]})
    client, url = proxy(gateway, delegate(gateway, requests=2)), origin.page("/")
    client.get(url)
    decide(gateway, ticket_of(client.post(url, json=1)))
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(client.post, url, json=1)
        queued(gateway, 1)
        gateway.write_policy({"sites": [ask]})
        assert reply.result().text == "Hello"
    assert [seen.body for seen in origin.requests()] == [b"", b"1"]


async def test_a_write_that_spends_an_approval_is_finished_before_a_restart():
    began, written = asyncio.Event(), []

    async def write():
        began.set()
        await asyncio.sleep(0.01)
        written.append("used")

    task = asyncio.create_task(uninterrupted(write()))
    await began.wait()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and written == ["used"]


def test_revoking_an_allowed_rule_stops_what_is_queued_under_it(gateway, origin):
    rule(gateway, origin, **SLOW, access="ask")
    client, url = gateway.client("revoked"), origin.page("/")
    decide(gateway, ticket := ticket_of(client.get(url)), allow_for="5m")
    client.get(url)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(client.post, url)
        queued(gateway, 1)
        decide(gateway, ticket, "revoke")
        ticket_of(reply.result())
    assert len(origin.requests()) == 1


def websocket(gateway, origin, agent="default"):
    @origin.route("/ws", read_body=False)
    async def echo(request):
        ws = web.WebSocketResponse()
        await ws.prepare(request)
        async for message in ws:
            await ws.send_str(message.data)
        return ws

    sock = gateway.connect(origin.host, origin.port, agent=agent)
    sock.sendall(
        f"GET /ws HTTP/1.1\r\nHost: {origin.host}:{origin.port}\r\nConnection: Upgrade\r\n"
        "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
    )
    return sock, read_head(sock)


def echoes(sock: socket.socket):
    sock.sendall(b"\x81\x81\0\0\0\0a")
    return sock.recv(3) == b"\x81\x01a"


@pytest.mark.parametrize("access", ["deny", "ask"])
def test_a_websocket_is_closed_only_by_a_policy_that_forbids_it(gateway, origin, access):
    sock, _ = websocket(gateway, origin)
    with sock:
        rule(gateway, origin, burst=9)
        assert echoes(sock)
        rule(gateway, origin, access=access)
        assert read_to_end(sock) == b""
    [record] = wait_for(lambda: gateway.decisions(site=origin.host, outcome="denied"))
    assert record["reason"] == "policy"


def test_a_websocket_ends_with_the_allowed_rule_that_opened_it(gateway, origin):
    rule(gateway, origin, access="ask")
    decide(gateway, ticket := ticket_of(gateway.client("ws").get(origin.url())), allow_for="5m")
    sock, head = websocket(gateway, origin, "ws")
    with sock:
        assert head.startswith(b"HTTP/1.1 101") and echoes(sock)
        decide(gateway, ticket, "revoke")
        assert read_to_end(sock) == b""


def test_a_denied_download_is_cut_and_a_request_that_had_left_says_so(gateway, origin):
    @origin.route("*")
    async def slow(request):
        if request.path == "/events":
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await response.prepare(request)
            await response.write(b"data: 1\n\n")
        await asyncio.Event().wait()

    client = gateway.client()
    with ThreadPoolExecutor(1) as pool, client.stream("GET", origin.url("/events")) as events:
        order = pool.submit(client.post, origin.url("/order"))
        wait_for(lambda: origin.requests("/order"))
        rule(gateway, origin, access="deny")
        with pytest.raises(httpx.TransportError):
            events.read()
        assert "had reached the site" in order.result().json()["detail"]
