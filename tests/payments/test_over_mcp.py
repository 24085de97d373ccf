"""x402 in MCP's messages: with the official seller on a chain, and with one that misbehaves."""

import asyncio
import gzip
import itertools
import json
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from aiohttp import web

from tests.harness import wait_for
from tests.payments.shop import (
    asking,
    books,
    credential,
    decide,
    decode,
    give_wallet,
    goods,
    policy,
    reason,
    rows,
    states,
    terms,
)
from tests.payments.test_settlement import moving
from tests.tools.server import connected

ACCEPT = {"Accept": "application/json, text/event-stream"}
PRICE = {"x402Version": 2, "accepts": [terms()]}
PROGRESS = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": 1}}
SETTLED = {"x402/payment-response": {"success": True, "transaction": "0xfeed"}}
GOODS = {"content": [{"type": "text", "text": "The goods"}], "_meta": SETTLED}
_ids = itertools.count()


def approve(gateway, result):
    decide(gateway, httpx.Response(403, json=told(result)))


def rpc(topic="tides", **more):
    params = {"name": "report", "arguments": {"topic": topic}, **more}
    return {"jsonrpc": "2.0", "id": next(_ids), "method": "tools/call", "params": params}


def event(message):
    return b"event: message\r\ndata: %b\r\n\r\n" % json.dumps(message).encode()


class Tool:
    """Answers a call with `price`, and a paid one with `serve()`. In events, `first` precedes."""

    def __init__(self, origin):
        self.url, self.payments, self.first = origin.url("/mcp"), [], None
        self.price, self.hold = {"isError": True, "structuredContent": PRICE}, threading.Event()
        self.serve = lambda: GOODS
        self.hold.set()
        origin.route("/mcp", self._handle)

    async def _handle(self, request):
        asked = await request.json()
        if payment := asked["params"].get("_meta", {}).get("x402/payment"):
            self.payments.append(payment)
            await asyncio.to_thread(self.hold.wait, 60)
        answer = {"jsonrpc": "2.0", "id": asked["id"]}
        answer["result"] = self.serve() if payment else self.price
        if self.first is None:
            response = web.json_response(answer)
            response.enable_compression()
            return response
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for message in [*self.first, answer] if answer["result"] else self.first:
            await response.write(event(message))
        return response

    def call(self, client, topic="tides", **options):
        """The result, which must answer this very call."""
        response = client.post(self.url, json=(asked := rpc(topic)), headers=ACCEPT, **options)
        answer = json.loads(response.text.rpartition("data:")[2])
        assert answer["id"] == asked["id"]
        self.response = response
        return answer["result"]


@pytest.fixture
def tool(origin):
    made = Tool(origin)
    yield made
    made.hold.set()


def told(result):
    return result["_meta"]["doorstep"]


def seller(market, path=""):
    return f"https://mcp.market.test:{market.port('mcp')}{path}"


@pytest.mark.parametrize(("path", "how"), [("", "legacy"), ("/json", "legacy"), ("", "sse")])
async def test_an_approved_call_settles_with_the_official_seller(payer, market, path, how):
    payer.write_policy(policy(ask_above=None))
    with moving(market, payer.address, 1):
        async with connected(payer, seller(market, path), how) as mcp:
            assert (await mcp.call_tool("ping")).content[0].text == "pong"
            asked = await mcp.call_tool("report", {"topic": "tides"})
            ticket = asked.meta["doorstep"]["approval_id"]
            assert asked.is_error and "tides" in payer.cli("approvals", "show", ticket).stdout
            payer.cli("approvals", "approve", ticket)
        async with connected(payer, seller(market, path), how) as mcp:  # in another session
            assert (await mcp.call_tool("report", {"topic": "other"})).is_error
            bought = await mcp.call_tool("report", {"topic": "tides"})
            assert bought.content[0].text == "All about tides"
            [row] = await asyncio.to_thread(books, payer)
    assert (row.state, row.approval_id, bool(row.delivered_at)) == ("paid", ticket, True)
    assert market.rpc("eth_getTransactionReceipt", row.receipt)["status"] == "0x1"
    found = payer.api().get("/v1/peers", params={"limit": 100}).json()["peers"]
    [entry] = [
        e for e in found if e["url"] == seller(market, "/sse" if how == "sse" else f"{path}/mcp")
    ]
    assert entry["cost"] == "USD 0.01"


async def test_racing_calls_against_a_budget_of_three_buy_three(payer, market):
    payer.write_policy(policy(budget="USD 0.03/day"))
    with moving(market, payer.address, 3):
        async with connected(payer, seller(market), "legacy") as mcp:
            calls = (mcp.call_tool("report", {"topic": str(n)}) for n in range(12))
            results = await asyncio.gather(*calls)
    found = Counter(each.is_error and each.meta["doorstep"]["reason"] for each in results)
    assert found == {False: 3, "over_budget": 9}
    assert states(payer) == [("paid", True)] * 3


@pytest.mark.parametrize("how", ["legacy", "sse"])
async def test_the_official_sellers_rejection_is_told_and_stays_counted(payer, market, how):
    market.empty(payer.address)
    async with connected(payer, seller(market), how) as mcp:
        problem = (await mcp.call_tool("report", {"topic": "dear"})).meta["doorstep"]
    assert problem["reason"] == "payment_rejected" and payer.address in problem["mend"]
    assert states(payer) == [("unknown", False)]


@pytest.mark.parametrize("first", [None, [], [PROGRESS]])
def test_a_price_is_brokered_wherever_it_comes(payer, tool, first):
    tool.first, client = first, payer.client()
    payer.write_policy(policy(budget=None))
    assert told(tool.call(client))["offers"][0]["price"] == "USD 0.01"
    assert payer.decision(tool.response)["reason"] == "no_budget"
    payer.write_policy(policy())
    assert tool.call(client) == GOODS and "accepts" not in tool.response.text
    assert tool.response.text.count("notifications/progress") == 2 * len(first or ())
    assert states(payer) == [("paid", True)]


def test_a_price_in_text_alone_is_paid_in_the_form_that_its_seller_reads(payer, tool):
    tool.price = {"isError": True, "content": [{"type": "text", "text": json.dumps(PRICE)}]}
    assert tool.call(payer.client()) == GOODS
    tool.price["_meta"] = {"x402/error": PRICE}
    assert tool.call(payer.client()) == GOODS
    assert tool.payments[0]["accepted"] == decode(tool.payments[1])["accepted"] == terms()


@pytest.mark.parametrize("first", [None, [PROGRESS]])
def test_a_result_that_only_quotes_a_price_passes_unchanged(payer, tool, first):
    tool.first = first
    for padding in (0, 600_000):
        tool.price = {"structuredContent": PRICE, "content": ["x" * padding]}
        assert tool.call(payer.client()) == tool.price
    assert not books(payer)


def test_a_tool_that_fails_is_sent_the_same_authorization_again(payer, tool):
    tool.serve = lambda: {"isError": True, "content": []}
    client = payer.client()
    assert tool.call(client) == tool.serve()
    assert states(payer) == [("unknown", False)]
    tool.serve = lambda: GOODS
    assert tool.call(client) == GOODS
    assert tool.payments[0] == tool.payments[1] and states(payer) == [("paid", True)]


def test_a_stream_that_ends_with_no_answer_has_delivered_nothing(payer, tool):
    tool.first, tool.serve = [PROGRESS], lambda: None
    for _ in range(2):
        payer.client().post(tool.url, json=rpc(), headers=ACCEPT)
    assert tool.payments[0] == tool.payments[1] and states(payer) == [("unknown", False)]


def test_a_receipt_that_follows_the_head_is_recorded(payer, tool):
    tool.first = [PROGRESS]
    tool.call(payer.client())
    assert books(payer)[0].receipt == "0xfeed"


def test_what_a_client_left_behind_answers_its_next_call(payer, tool):
    tool.hold.clear()
    body = json.dumps(rpc()).encode()
    with payer.connect(host := httpx.URL(tool.url).host, port := httpx.URL(tool.url).port) as sock:
        head = f"POST /mcp HTTP/1.1\r\nHost: {host}:{port}\r\nContent-Length: {len(body)}\r\n\r\n"
        sock.sendall(head.encode() + body)
        wait_for(lambda: tool.payments, "the payment")
    wait_for(lambda: payer.decisions(site=host, outcome="error"), "the client to be missed")
    tool.hold.set()
    assert states(payer) == [("paid", False)]
    assert tool.call(payer.client()) == GOODS
    wait_for(lambda: states(payer) == [("paid", True)], "its delivery to be recorded")
    assert len(tool.payments) == 1


def test_a_tool_under_ask_and_its_price_each_take_one_approval(payer, tool, origin):
    rule = {"match": origin.host, "tools": [{"name": "report", "access": "ask"}]}
    payer.write_policy(policy(ask_above=None) | {"sites": [rule]})
    tool.first, client = [PROGRESS], payer.client()
    for expected in ("tool_approval", "payment_approval"):
        result = tool.call(client)
        assert told(result)["reason"] == expected
        approve(payer, result)
    assert tool.call(client) == GOODS


def test_the_approval_of_a_plain_402_outlasts_the_id_of_the_call(payer, tool, origin):
    async def sell(request):
        if not credential(request.headers):
            return web.Response(status=402, headers=asking())
        answer = {"id": (await request.json())["id"], "result": {"content": []}}
        return web.json_response(
            answer, headers={"PAYMENT-RESPONSE": goods().headers["PAYMENT-RESPONSE"]}
        )

    origin.route("/mcp", sell)
    payer.write_policy(policy(ask_above=None))
    approve(payer, tool.call(payer.client()))
    assert tool.call(payer.client()) == {"content": []} and states(payer) == [("paid", True)]


def test_an_approval_covers_all_that_the_body_says(payer, origin):
    """The address may be no MCP server's, and read any member."""

    async def sell(request):
        paid = credential(request.headers)
        return goods() if paid else web.Response(status=402, headers=asking())

    origin.route("/buy", sell)
    payer.write_policy(policy(ask_above=None))
    client, url = payer.client(), origin.url("/buy")
    approve(payer, client.post(url, json=rpc(), headers=ACCEPT).json()["result"])
    for other in (rpc() | {"order": "gold"}, rpc(order="gold")):
        assert "payment_approval" in client.post(url, json=other, headers=ACCEPT).text
    harmless = {"method": "hello", "params": {}, "message": {"parts": [{"text": "tin"}]}}
    origin.route("/message:send", sell)
    asked = client.post(url := origin.url("/message:send"), json=harmless)
    decide(payer, httpx.Response(403, json=asked.json()["error"].get("data") or asked.json()))
    other = harmless | {"message": {"parts": [{"text": "gold"}]}}
    assert "payment_approval" in client.post(url, json=other).text
    assert not books(payer)


def test_with_no_budget_the_head_of_a_stream_does_not_wait(payer, origin):
    async def slow(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b": working\n\n")
        await asyncio.to_thread(seen.wait, 60)
        return response

    seen = threading.Event()
    origin.route("/mcp", slow)
    payer.write_policy({"payments": {"offer_timeout": 60}})
    try:
        with payer.client().stream("POST", origin.url("/mcp"), json=rpc(), timeout=15) as stream:
            assert next(stream.iter_lines()) == ": working"
    finally:
        seen.set()


def test_kill_9_while_the_seller_settles_pays_nothing_twice(make_gateway, tool):
    gateway = make_gateway(policy())
    give_wallet(gateway)
    tool.hold.clear()
    with ThreadPoolExecutor(2) as pool:
        client = gateway.client()
        cut_off = [pool.submit(tool.call, client, topic) for topic in ("dropped", "cashed")]
        wait_for(lambda: len(tool.payments) == 2, "both payments")
        gateway.process.send_signal(signal.SIGKILL)
        assert all(isinstance(call.exception(), httpx.TransportError) for call in cut_off)
    gateway.stop()
    assert [row.state for row in rows(gateway)] == ["sent"] * 2
    tool.hold.set()
    assert states(gateway.start()) == [("unknown", False)] * 2
    assert tool.call(gateway.client(), "dropped") == GOODS
    tool.serve = lambda: tool.price  # its nonce is used
    assert told(tool.call(gateway.client(), "cashed"))["reason"] == "payment_approval"
    assert len({each["payload"]["signature"] for each in tool.payments}) == 2
    assert sorted(states(gateway)) == [("paid", True), ("unknown", False)]


OWN = json.dumps(rpc(_meta={"x402/payment": {"x402Version": 2}})).encode()


def test_an_agents_own_payment_is_refused_in_any_spelling(payer, origin):
    url, client = origin.page("/tools"), payer.client()
    for content, headers in [
        (OWN, {}),
        (OWN, {"Content-Encoding": "identity"}),
        (OWN.replace(b"x402/payment", rb"\u0078402\/p\u0061yment"), {}),
        (OWN.replace(b"x402/payment", b"org.paymentauth/credential"), {}),
        (b"[%b]" % OWN, ACCEPT),
        (OWN.decode().encode("utf-16"), {}),
        (iter([OWN[:-35], OWN[-35:]]), {}),
        (gzip.compress(OWN), {"Content-Encoding": "gzip", **ACCEPT}),
        (gzip.compress(OWN), {"Content-Encoding": "gzip", "Content-Type": "text/plain"}),
        (gzip.compress(OWN)[:-8], {"Content-Encoding": "gzip", **ACCEPT}),
        (gzip.compress(b" " * 2**24 + OWN, 1), {"Content-Encoding": "gzip", **ACCEPT}),
        (OWN, {"Content-Encoding": "gzip", **ACCEPT}),
        (OWN, {"Content-Type": "application/grpc"}),
        (OWN[::-1], {"Content-Encoding": "reversed", **ACCEPT}),
        (OWN.replace(b"x402", b"+AHg-402"), {"Content-Type": "application/json; charset=utf-7"}),
    ]:
        assert reason(client.post(url, content=content, headers=headers)) == "own_payment"
    assert not any(b"x402Version" in seen.body for seen in origin.requests())
    assert client.post(url, content=OWN, headers=ACCEPT).json()["result"]["isError"]
    quoting = json.dumps(rpc(OWN.decode()))
    for words in (quoting, quoting.replace('\\"', r"\u0022"), json.dumps(rpc("x402/payment"))):
        assert client.post(url, content=words, headers=ACCEPT).text == "Hello"


def test_an_agent_with_its_own_wallet_sees_the_price_and_pays_it(payer, tool):
    payer.write_policy(policy(own_wallet=["rich"]))
    client = payer.client("rich")
    assert tool.call(client) == tool.price
    assert client.post(tool.url, content=OWN, headers=ACCEPT).json()["result"] == GOODS
    grant = payer.api("rich").post("/v1/grants", json={"budget": "USD 1"}).json()["token"]
    assert reason(payer.client("rich", grant).post(tool.url, content=OWN)) == "own_payment"
    assert not books(payer)
