"""Notifications through Apprise, to a receiver on loopback."""

import asyncio
import json
import time

from aiohttp import web

from gateway.approvals import tickets
from gateway.approvals.model import ApprovalRequest, TicketKind
from gateway.approvals.notify import inert
from gateway.model.caller import Caller
from gateway.policy.schema.approvals import Approvals
from tests.harness import wait_for

HOSTILE = "@everyone <!channel> [x](https://evil.test) *b* _i_ `c` <b>&amp; :fire: {a} #1 ||s||"


def policy(origin, **more):
    address = f"json://127.0.0.1:{origin.plain_port}/hook/TOKEN123"
    return {
        "sites": [{"match": origin.host, "access": "ask"}],
        "approvals": {"notify": address, "notify_every": 0, **more},
    }


def told(origin, ticket):
    def found():
        messages = [
            json.loads(seen.body) for seen in origin.requests("/hook/TOKEN123") if seen.body
        ]
        return [each["message"] for each in messages if ticket in each["message"]]

    return wait_for(found, "the notification")


def test_no_mention_link_or_markup_survives():
    assert not set(inert(HOSTILE)) & set("@<>[]*_`&:/{}#|!")
    plain = "my_agent wants to pay USD 0.25 to news-site.example (again)"
    assert inert(plain) == plain


def test_a_slow_service_gets_a_link_and_delays_no_request(gateway, origin):
    release = asyncio.Event()

    @origin.route("/hook/TOKEN123")
    async def slow(_):
        await release.wait()
        return web.Response()

    gateway.write_policy(policy(origin, console_url="https://Door.example.test:443/"))
    before = gateway.metric("doorstep_notifications_total", result="sent")
    reply = gateway.client().post(origin.url("/private-path?q=private"), content=b"private")
    ticket = reply.json()["approval_id"]
    [message] = told(origin, ticket)
    assert f"default wants to send a POST to {origin.host}" in message
    assert "https://door.example.test/#/inbox" in message and "private" not in message
    assert gateway.metric("doorstep_notifications_total", result="sent") == before
    origin.loop.call_soon_threadsafe(release.set)
    wait_for(lambda: gateway.metric("doorstep_notifications_total", result="sent") > before)
    gateway.operator.post(f"/api/approvals/{ticket}/deny")


def test_hostile_text_stays_text_and_a_failure_is_retried(gateway, origin):
    statuses = [200, 500]
    origin.route(
        "/hook/TOKEN123", lambda _: web.Response(status=statuses.pop() if statuses else 200)
    )
    gateway.write_policy(policy(origin))
    ask = ApprovalRequest(
        TicketKind.HANDOVER, Caller("default"), (origin.host,), f"{HOSTILE}\nhttps://x.test"
    )
    with gateway.transaction() as conn:
        ticket = tickets.obtain(conn, ask, Approvals(), time.time()).id
    wait_for(lambda: len(told(origin, ticket)) == 2, "the second attempt")
    *lines, link = told(origin, ticket)[0].splitlines()
    assert link.startswith(gateway.operator_url) and not set("".join(lines)) & set("@<[*`/")
    assert "approvals.notify[0] failed" in gateway.output and "TOKEN123" not in gateway.output
    gateway.operator.post(f"/api/approvals/{ticket}/deny")


def test_the_command_tries_each_address(make_gateway, origin):
    origin.page("/hook/TOKEN123")
    addresses = [policy(origin)["approvals"]["notify"], "nonsense://TOKEN123"]
    home = make_gateway({"approvals": {"notify": addresses}}, start=False)
    done = home.cli("approvals", "test-notify", check=False)
    assert done.returncode == 1 and "TOKEN123" not in done.stdout + done.stderr
    assert "[0]: sent" in done.stdout and "[1]: Apprise does not accept" in done.stdout
    assert len(origin.requests()) == 1
