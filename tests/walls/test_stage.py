"""The classifier in a real gateway."""

import asyncio
import gzip
import threading
import time
import zlib
from unittest.mock import patch

import brotli
import httpx
import pytest
from aiohttp import web

from gateway.app.wiring import Parts
from gateway.model.body import Body
from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Headers, Reply, Request
from gateway.model.target import Target
from gateway.util.zstd import zstd
from gateway.walls.page import read_page
from gateway.walls.sample import Sample
from gateway.walls.signatures import Head
from tests.harness.origin import unique_host
from tests.harness.world import FixedPolicy
from tests.walls.pages import ARTICLE, CLASSIFIER, MENU, PARAGRAPH, WALL, page

CODERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}
SOFT_404 = page("Page not found", "<h1>Page not found</h1>")


def raw(client, url):
    with client.stream("GET", url) as response:
        return response, b"".join(response.iter_raw())


def label(response):
    return response.status_code, response.headers["Doorstep-Outcome"]


@pytest.mark.parametrize("coding", CODERS)
def test_a_wall_is_replaced_and_content_relayed_untouched(gateway, origin, coding):
    encode, headers, client = CODERS[coding], {"Content-Encoding": coding}, gateway.client()
    body = encode(ARTICLE.encode())
    response, received = raw(client, origin.page("/article", body, headers=headers))
    assert (label(response), received) == ((200, "ok"), body)

    before = gateway.metric("doorstep_walls_total", vendor="cloudflare")
    response = client.get(origin.page("/wall", encode(WALL.encode()), headers=headers))
    assert label(response) == (403, "wall")
    problem = response.json()
    assert (problem["vendor"], problem["upstream_status"]) == ("cloudflare", 200)
    assert "moment" not in response.text
    assert "cloudflare-challenge" in gateway.decision(response)["notes"]["evidence"]
    assert gateway.metric("doorstep_walls_total", vendor="cloudflare") == before + 1


@pytest.mark.parametrize(
    ("charset", "text"), [("gbk", "请完成安全验证"), ("koi8-r", "Вы не робот?")]
)
def test_other_character_sets(gateway, origin, charset, text):
    body = f'<meta charset="{charset}"><p>{text}</p>'.encode(charset)
    assert label(gateway.client().get(origin.page("/", body))) == (403, "wall")


@pytest.mark.parametrize(
    ("body", "status", "outcome"), [(SOFT_404, 200, "not_found"), (WALL, 503, "wall")]
)
def test_all_else_is_labelled_and_relayed(gateway, origin, body, status, outcome):
    response = gateway.client().get(origin.page("/", body, status))
    assert (label(response), response.text) == ((status, outcome), body)


def test_policy_exempts_sites_adds_signatures_and_replaces_more(gateway, origin):
    hosts = report, ignore, api, strict, own = [unique_host() for _ in range(5)]
    gateway.write_policy(
        {
            "sites": [
                {"match": report, "walls": "report"},
                {"match": ignore, "walls": "ignore"},
                {"match": api, "kind": "api"},
                {"match": strict, "replace": ["wall", "not_found"]},
            ],
            "walls": {"signatures": [{"name": "nap", "text": "having a nap"}]},
        }
    )
    bodies, client = [WALL, WALL, WALL, SOFT_404, "<p>We are having a nap.</p>"], gateway.client()
    got = {h: client.get(origin.page("/", b, host=h)) for h, b in zip(hosts, bodies, strict=True)}
    assert [label(response) for response in got.values()] == [
        (200, "wall"),
        (200, "ok"),
        (200, "ok"),
        (404, "not_found"),
        (403, "wall"),
    ]
    assert got[own].headers["Doorstep-Reason"] == "nap"


@pytest.mark.parametrize(
    ("kind", "start", "hold_time"),
    [
        ("text/html", "<p>First</p>", "50ms"),
        ("text/html", ARTICLE[:9000], "1h"),
        ("text/html", "<script>" + "x" * 70_000, "1h"),
        ("text/event-stream", "data: 1\n\n", "1h"),
        ("application/json", "[1,", "1h"),
        ("text/plain", "Access denied. Your IP address has been blocked.", "1h"),
        ("application/json", '{"type": "ADDED", "object": {}}\n', "1h"),
    ],
    ids=["slow", "plainly content", "past the size", "events", "json", "a log's line", "a watch"],
)
def test_the_start_arrives_before_the_site_sends_the_end(gateway, origin, kind, start, hold_time):
    gateway.write_policy({"walls": {"hold_time": hold_time, "hold_size": "64KiB"}})
    arrived = threading.Event()

    @origin.route("/")
    async def stream(request):
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(request)
        await response.write(start.encode())
        await asyncio.to_thread(arrived.wait, 90)
        await response.write(b"end")
        return response

    with gateway.client().stream("GET", origin.url()) as response:
        pieces = response.iter_raw()
        first = next(pieces)
        arrived.set()
        assert first + b"".join(pieces) == start.encode() + b"end"
    assert label(response) == (200, "ok")


LONG_TEASER = ARTICLE[:20_000] + "…</p><p>This article is for subscribers.</p>"


def test_the_proxy_labels_a_long_teaser(gateway, origin):
    body, headers = gzip.compress(LONG_TEASER.encode()), {"Content-Encoding": "gzip"}
    response, received = raw(gateway.client(), origin.page("/", body, headers=headers))
    assert (label(response), received) == ((200, "paywall"), body)


def inspected(world, monkeypatch, pause, headers=None, navigation=False, stops=False):
    """The outcome of a long teaser that comes in two pieces, and how many of them were held."""
    monkeypatch.setattr("gateway.walls.stage._PAUSE", pause)
    call = Call(Caller("default"), Door.PROXY, Request.of("GET", Target.parse("https://a.test/")))
    call.decision.navigation = navigation
    pieces = [LONG_TEASER[:9000].encode(), LONG_TEASER[9000:].encode()]

    async def source():
        await asyncio.sleep(3600 if stops and len(pieces) == 1 else 0.001)
        return pieces.pop(0) if pieces else b""

    async def inspect():
        policy = FixedPolicy("walls: {hold_time: 1h}")
        return await Parts(world.home, policy, world.store).classify.inspect(call, reply)

    reply = Reply(200, "", Headers({"Content-Type": "text/html", **(headers or {})}), source)
    outcome = asyncio.run(inspect()).outcome
    assert reply.held + b"".join(pieces) == LONG_TEASER.encode()
    return outcome, 2 - len(pieces)


@pytest.mark.parametrize(
    ("pause", "case", "result"),
    [
        (3600, {}, ("paywall", 2)),
        (0, {"stops": True}, ("ok", 1)),
        (0, {"headers": {"Content-Length": str(len(LONG_TEASER.encode()))}}, ("paywall", 2)),
        (3600, {"headers": {"Content-Length": "9000000"}}, ("ok", 1)),
        (3600, {"navigation": True}, ("ok", 1)),
    ],
    ids=["no length", "live", "a length and a pause", "too long to hold", "a browser"],
)
def test_content_is_held_to_its_end_unless_its_reader_would_wait(
    world, monkeypatch, pause, case, result
):
    assert inspected(world, monkeypatch, pause, **case) == result


def served(html, agent="default", door=Door.PROXY):
    call = Call(Caller(agent), door, Request.of("GET", Target.parse("https://a.test/")))
    pieces = Body.of(html.encode()).pieces()
    return call, Reply(200, "", Headers({"Content-Type": "text/html"}), lambda: anext(pieces, b""))


@pytest.mark.parametrize(
    ("scripts", "kept", "outcome"),
    [(900_000, "16MB", "paywall"), (900_000, "2MB", "ok"), (200_000, "1KB", "paywall")],
)
def test_a_large_page_is_held_only_as_far_as_there_is_memory(world, scripts, kept, outcome):
    html = LONG_TEASER.replace("</h1>", f"</h1>{PARAGRAPH * 40}<script>{' ' * scripts}</script>")
    policy = FixedPolicy(f"{{limits: {{kept_bodies: {kept}}}, walls: {{hold_time: 1h}}}}")
    call, reply = served(html)

    async def relay():
        parts = Parts(world.home, policy, world.store)
        assert (await parts.classify.inspect(call, reply)).outcome == outcome
        assert parts.body_budget.total == 0
        relayed = b""
        while piece := await reply.read():
            relayed += piece
        return relayed

    assert asyncio.run(relay()) == html.encode()


def test_one_agents_long_pages_leave_a_thread_to_another(world):
    html, let_go = page("Tides", f"<script>{' ' * 20_000}</script><p>Slow</p>"), threading.Event()

    def read(text):
        assert "Slow" not in text or let_go.wait(30)
        return read_page(text)

    async def judge_all():
        inspect = Parts(world.home, FixedPolicy(""), world.store).classify.inspect
        slow = asyncio.gather(*(inspect(*served(html)) for _ in range(3)))
        await asyncio.create_task(inspect(*served(html.replace("Slow", "Quick"), "other")))
        assert not slow.done()
        let_go.set()
        await slow

    with patch("gateway.walls.classifier.read_page", read):
        asyncio.run(judge_all())


@pytest.mark.parametrize(
    ("coding", "body"),
    [("gzip", gzip.compress(bytes(30_000_000))), ("gzip", b"not gzip"), ("dcb", b"unknown")],
    ids=["bomb", "damaged", "unknown"],
)
def test_a_body_that_cannot_be_judged_is_relayed_as_it_came(gateway, origin, coding, body):
    url = origin.page("/", body, headers={"Content-Encoding": coding})
    response, received = raw(gateway.client(), url)
    assert (label(response), received) == ((200, "ok"), body)


def test_a_page_cut_short_while_held_is_cut_short_for_the_client(gateway, raw_origin):
    reply = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 999\r\n\r\n<p>Half"
    site = raw_origin(lambda sock, _: sock.sendall(reply))
    with pytest.raises(httpx.RemoteProtocolError):
        gateway.client().get(site.url())


def test_a_wall_with_no_type_and_no_length(gateway, raw_origin):
    site = raw_origin(lambda sock, _: sock.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + WALL.encode()))
    assert label(gateway.client().get(site.url())) == (403, "wall")


async def test_a_stream_with_no_type_is_let_go_at_its_first_bytes():
    sample = Sample(CLASSIFIER, Head(200, {}), 2**20)
    await sample.add(b"\n")
    assert sample.wants_more
    await sample.add(b"data: 1\n")
    assert not sample.wants_more


def test_fetch_judges_as_html_what_it_reads_as_html(gateway, origin):
    url = origin.page("/", WALL, headers={"Content-Type": "application/octet-stream"})
    assert label(gateway.api().post("/v1/fetch", json={"url": url})) == (403, "wall")


def test_fetch_judges_markdown(gateway, origin):
    def fetched(text):
        url = origin.page("/", text, headers={"Content-Type": "text/markdown"})
        return label(gateway.api().post("/v1/fetch", json={"url": url}))

    assert fetched("# Hello\n\nOpen daily.") == (200, "ok")
    assert fetched("# Just a moment...\n\nVerify you are human.") == (403, "wall")


def test_fetch_judges_the_whole_page_and_counts_a_wall_once(gateway, origin):
    long_teaser = ARTICLE[:20_000] + '<h2 class="paywall-title">This post is for subscribers</h2>'
    url, api = origin.page("/post", long_teaser), gateway.api()
    assert api.post("/v1/fetch", json={"url": url}).json()["outcome"] == "paywall"
    before = gateway.metric("doorstep_walls_total")
    assert label(api.post("/v1/fetch", json={"url": origin.page("/", WALL)})) == (403, "wall")
    assert gateway.metric("doorstep_walls_total") == before + 1


@pytest.mark.parametrize(
    ("kind", "body", "labelled"),
    [
        ("application/json", '{"url": "https://geo.captcha-delivery.com/c/"}', (403, "wall")),
        ("application/json", '{"title": "Access denied", "year": 1984}', (200, "ok")),
        ("text/plain", "Access denied. Your IP address has been blocked.", (403, "wall")),
        ("text/plain", "High water at noon.", (200, "ok")),
    ],
)
@pytest.mark.parametrize("chunked", [False, True])
def test_the_proxy_knows_a_short_block_that_is_no_html(
    gateway, raw_origin, kind, body, labelled, chunked
):
    sent = f"Content-Length: {len(body)}\r\n\r\n{body}"
    if chunked:
        sent = f"Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n0\r\n\r\n"
    reply = f"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: {kind}\r\n{sent}".encode()
    response = gateway.client().get(raw_origin(lambda sock, _: sock.sendall(reply)).url())
    assert label(response) == labelled
    assert (response.text == body) == (labelled[1] == "ok")


@pytest.mark.parametrize(
    ("kind", "pieces"),
    [
        ("application/json", ['{"url": "https://geo.', 'captcha-delivery.com/c/"}', ""]),
        ("text/plain", ["Access denied. Your IP address has been blocked."]),
    ],
)
def test_and_one_that_comes_slowly_with_no_length(gateway, raw_origin, kind, pieces):
    gateway.write_policy({"walls": {"hold_time": "1h"}})
    chunks = [f"{len(each):x}\r\n{each}\r\n" if each else "" for each in pieces]
    head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nTransfer-Encoding: chunked\r\n"

    def slowly(sock, _):
        for part in (f"{head}Connection: close\r\n\r\n", *chunks[:-1]):
            sock.sendall(part.encode())
            time.sleep(0.1)
        sock.sendall(f"{chunks[-1]}0\r\n\r\n".encode())

    assert label(gateway.client().get(raw_origin(slowly).url())) == (403, "wall")


@pytest.mark.parametrize(
    ("html", "readings"),
    [
        pytest.param(page("Tides", "<h1>Tides</h1>" + PARAGRAPH), 1, id="doubtful"),
        pytest.param(page("Tides", MENU + "<h1>Tides</h1>" + PARAGRAPH * 3), 1, id="short"),
        pytest.param(page("Tides", MENU + "<h1>Tides</h1>" + PARAGRAPH * 16), 0, id="article"),
    ],
)
def test_fetch_reads_a_page_in_full_at_most_once(world, html, readings):
    call, reply = served(html, door=Door.FETCH)

    async def fetch():
        classify = Parts(world.home, FixedPolicy(""), world.store).classify
        reply.verdict = await classify.inspect(call, reply)
        return await classify.judge("default", call.rules, call.target, reply, html)

    with patch("gateway.walls.classifier.read_page", wraps=read_page) as reader:
        assert asyncio.run(fetch()).outcome == "ok"
    assert reader.call_count == readings
