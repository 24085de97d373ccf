"""A secret in the text of a host that it is not for, however the client came there."""

import asyncio
import base64
import gzip
import threading
from contextlib import ExitStack
from unittest.mock import AsyncMock

import brotli
import httpx
import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.message import Headers, Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.secrets.mask import Mask, Stream
from gateway.secrets.packed import Watch
from gateway.secrets.replies import mask_body
from tests.browser.agents import Agent
from tests.fetch.calls import fetch, ok
from tests.harness.world import NAVIGATION, on_fake_clock
from tests.leaks.test_archives import zipped
from tests.secrets.test_mask import CALL
from tests.secrets.test_other_files import ENV, OTHER, POLICY
from tests.secrets.test_packed import BYTES, KEY, LOG, STARS

ECHO = f"<h1>Report</h1><p>{LOG}<p>It was sent {KEY} today."


@pytest.fixture(scope="module")
def keeper(make_module_gateway):
    made = make_module_gateway(POLICY, env=ENV)
    yield made
    assert "Traceback" not in made.output


@pytest.mark.parametrize("host", ["files.test", "other.test"])
def test_a_log_that_a_reply_only_links_to(keeper, api, host):
    headers = {"Content-Encoding": "gzip", "X-Meta": KEY}
    body = gzip.compress(f"{LOG}{KEY} {OTHER} sunflower".encode())
    response = keeper.client().get(api.page("/", body, 200, headers, type="text/plain", host=host))
    assert response.text == f"{LOG}{STARS} {'*' * len(OTHER)} sunflower"
    assert response.headers["X-Meta"] == STARS


def test_the_cache_keeps_and_shares_the_masked_copy(keeper, api):
    headers = {"Content-Encoding": "gzip", "Cache-Control": "max-age=600"}
    url = api.page("/shared", gzip.compress(ECHO.encode()), 200, headers, host="files.test")
    texts = [keeper.client(agent).get(url).text for agent in ("default", "another")]
    assert texts == [ECHO.replace(KEY, STARS)] * 2 and len(api.requests("/shared")) == 1


def test_but_not_a_copy_from_before_the_secret(gateway, api, tmp_path):
    url = api.page("/", KEY, 200, {"Cache-Control": "max-age=600"}, host="earlier.test")
    assert [gateway.client().get(url).text for _ in range(2)] == [KEY, KEY]
    (file := tmp_path / "key").write_text(KEY)
    gateway.write_policy({"secrets": [{"hosts": ["k.test"], "header": "X-Key", "file": str(file)}]})
    assert gateway.client().get(url).text == STARS


def test_with_no_secret_in_the_policy_text_keeps_its_coding(gateway, api):
    url = api.page("/", packed := gzip.compress(ECHO.encode()), 200, {"Content-Encoding": "gzip"})
    with gateway.client().stream("GET", url) as response:
        assert b"".join(response.iter_raw()) == packed


GZIP = {"Content-Encoding": "gzip"}


def test_a_coding_that_was_never_closed_is_whole_to_a_client_but_not_to_fetch(keeper, api):
    headers = GZIP | {"Cache-Control": "max-age=600"}
    url = api.page("/open", gzip.compress(ECHO.encode())[:-8], 200, headers, host="files.test")
    assert [keeper.client().get(url).text for _ in range(2)] == [ECHO.replace(KEY, STARS)] * 2
    assert len(api.requests("/open")) == 2
    assert fetch(keeper, url, render="never").json()["reason"] == "cut_off"
    url = api.page("/damaged", ECHO, 200, GZIP, host="files.test")
    assert fetch(keeper, url, render="never").json()["reason"] == "bad_encoding"


def test_unless_it_gave_nothing(keeper, api):
    with pytest.raises(httpx.RemoteProtocolError):
        keeper.client().get(api.page("/", "not gzip", 200, GZIP, host="files.test"))


def test_unless_it_ends_with_its_connection(keeper, raw_origin):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/csv\r\nContent-Encoding: gzip\r\n\r\n"
    site = raw_origin(lambda sock, _: sock.sendall(head + gzip.compress(b"a,b")[:-8]), tls=False)
    with pytest.raises(httpx.RemoteProtocolError):
        keeper.client().get(site.url())


def test_a_redirect_whose_body_is_not_coded_as_it_says_is_followed(keeper, api):
    headers = GZIP | {"Location": api.page("/end", "End", host="files.test")}
    url = api.page("/moved", "<p>Moved", 302, headers, host="files.test")
    assert keeper.client(follow_redirects=True).get(url).text == "End"


@pytest.mark.parametrize("coding", ["identity", "UTF-8"])
def test_a_coding_that_is_none_costs_no_length(keeper, api, coding):
    url = api.page("/", KEY, 200, {"Content-Encoding": coding}, host="files.test")
    assert keeper.client().head(url).headers["Content-Length"] == str(len(KEY))
    assert keeper.client().get(url).text == STARS


def test_no_checksum_of_the_coded_bytes_stays(keeper, api):
    sums = dict.fromkeys(["x-goog-hash", "x-amz-crc32", "x-amz-checksum-crc32"], "1")
    url = api.page("/", gzip.compress(b"Hi"), 200, GZIP | sums, host="files.test")
    assert not sums.keys() & keeper.client().get(url).headers.keys()


def test_the_windows_of_open_replies_count_as_kept_bodies(keeper, api):
    packed = brotli.compress(b"a line\n" * 100_000, quality=2, lgwin=24)

    @api.route("/wide", host="files.test")
    async def wide(request):
        headers = {"Content-Type": "application/json", "Content-Encoding": "br"}
        await (response := web.StreamResponse(headers=headers)).prepare(request)
        await response.write(packed)
        await asyncio.Event().wait()

    def start(stack):
        client, url = keeper.client(), api.url("/wide", host="files.test")
        pieces = stack.enter_context(client.stream("POST", url)).iter_raw()
        stack.callback(pieces.close)
        return next(pieces)

    keeper.write_policy({"limits": {"kept_bodies": 28 * 2**20}}, "60-small.yaml")
    with ExitStack() as stack:
        stack.callback(keeper.write_policy, {}, "60-small.yaml")
        assert start(stack)
        with pytest.raises(httpx.RemoteProtocolError):
            start(stack)


@pytest.mark.parametrize(
    "setting",
    [
        *("America/Los_Angeles", "America%2FLos_Angeles", "2027-01-04T10:00:00.000Z"),
        *("https://www.example.com/", "https%3A%2F%2Fwww.example.com%2F"),
    ],
)
def test_a_cookies_settings_are_left_in_their_pages(setting):
    link = f"https://example.com/in?code={OTHER}"
    mask = Mask((), foreign=[f"tz={setting}; id={KEY}; next={link}"])
    assert mask.text(f"{setting} {KEY} {link}") == f"{setting} {STARS} {'*' * len(link)}"


def test_a_browsers_download_is_searched(keeper, api):
    url = api.page("/logs.zip", zipped({"log": LOG + KEY}), type=BYTES, host="files.test")
    assert "secret_in_archive" in keeper.client().get(url, headers=NAVIGATION).text


def test_a_session_reads_neither_a_page_that_it_was_sent_to_nor_that_pages_data(keeper, api):
    api.page("/data", f'"{KEY}"', type="application/json", host="files.test")
    load = "fetch('/data').then(r => r.json()).then(t => document.body.append(`Data: ${t}.`))"
    there = api.page("/report", f"{ECHO}<script>{load}</script>", host="files.test")
    stub = f"<meta name=referrer content=no-referrer><script>location = '{there}'</script>"
    agent = Agent(keeper, "reader")
    agent.do("navigate", url=api.page("/stub", stub))
    agent.do("wait", text="Data:")
    seen = agent.do("snapshot")["snapshot"]
    agent.delete()
    assert f"sent {STARS} today" in seen and f"Data: {STARS}." in seen


FORWARDS = {
    "meta": ('<meta http-equiv=refresh content="0;url=%s">', ""),
    "script": ("<script>location.replace('%s')</script>", ""),
    "header": ("<!-- %s -->Moved", "0;url=%s"),
}


@pytest.mark.parametrize("render", ["auto", "always"])
@pytest.mark.parametrize("way", FORWARDS)
def test_fetch_masks_where_a_page_forwards_it(keeper, api, way, render):
    there = api.page(f"/forwarded/{way}/{render}", ECHO, host="files.test")
    body, refresh = FORWARDS[way]
    url = api.page("/stub", body % there, 200, {"Refresh": refresh % there} if refresh else {})
    text = ok(fetch(keeper, url, render=render, format="text"))["text"]
    assert f"sent {STARS} today" in text


def test_and_where_only_a_browser_can_tell(keeper, api):
    there = api.page("/computed", f"<p>{LOG}<p>It was sent {KEY} today.", host="files.test")
    script = f"<script>location = atob('{base64.b64encode(there.encode()).decode()}')</script>"
    text = ok(fetch(keeper, api.page("/script", script), format="text"))["text"]
    assert f"sent {STARS} today" in text


@pytest.mark.parametrize("host", ["files.test", "other.test"])
def test_a_site_that_awaits_an_answer_to_an_unfinished_line_gets_one(keeper, api, host):
    heard = threading.Event()

    @api.route("/ask", host=host)
    async def ask(request):
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        await response.write(b"Go on?")
        await asyncio.to_thread(heard.wait, 30)
        await response.write(f" {KEY}".encode())
        return response

    with keeper.client().stream("GET", api.url("/ask", host=host)) as response:
        assert next(pieces := response.iter_raw()) == b"Go on?"
        heard.set()
        assert b"".join(pieces).decode() == f" {STARS}"


async def pieces_after_a_pause(mask, headers):
    """What a client gets of a key whose two parts are a second apart."""
    left = [b"", KEY[9:].encode(), b"key " + KEY[:9].encode()]
    due = asyncio.get_running_loop().time() + 1

    async def source():
        await asyncio.sleep(due - asyncio.get_running_loop().time() if len(left) < 3 else 0)
        return left.pop()

    reply = Reply(200, "", Headers(headers), source)
    await mask_body(CALL, reply, mask, Watch(), paid=False)
    return [piece.decode() for piece in [await reply.read() for _ in range(3)] if piece]


@on_fake_clock
async def test_only_a_stream_of_another_host_stops_waiting_for_a_values_end(world):
    foreign, own = Mask((), foreign=[KEY]), Mask([KEY], foreign=[OTHER])
    assert await pieces_after_a_pause(foreign, {}) == [f"key {KEY[:9]}", STARS[9:]]
    assert await pieces_after_a_pause(own, {}) == ["key ", STARS]
    sized = {"Content-Length": str(4 + len(KEY))}
    assert await pieces_after_a_pause(foreign, sized) == [f"key {STARS}"]


@pytest.mark.parametrize(
    ("mask", "paid", "kept"),
    [
        (Mask((), foreign=[KEY]), True, f"{STARS} and {KEY[:9]}"),
        (Mask([KEY], foreign=[OTHER]), True, f"{STARS} and "),
        (Mask((), foreign=[KEY]), False, ""),
    ],
)
async def test_a_purchase_that_is_cut_short_keeps_its_last_line(mask, paid, kept):
    reply, got = Reply(200, "", Headers(), None), b""
    cut = Refusal(Outcome.ERROR, "body_cut_short", "")
    reply.source = AsyncMock(side_effect=[f"{KEY} and {KEY[:9]}".encode(), cut])
    await mask_body(CALL, reply, mask, Watch(), paid=paid)
    with pytest.raises(Refusal):
        while piece := await reply.read():
            got += piece
    assert got.decode() == kept


@given(st.lists(st.tuples(st.integers(1, 400), st.booleans()), max_size=20))
def test_releasing_at_any_point_loses_and_repeats_nothing(steps):
    data = f"{'a' * 900}{KEY}\nb {OTHER}{'c' * 900}{KEY}".encode()
    stream, got, at = Stream(Mask([KEY], foreign=[OTHER])), b"", 0
    for size, release in steps:
        got += stream.feed(data[at : at + size]) + (stream.release() if release else b"")
        at += size
    got += stream.feed(data[at:]) + stream.end()
    start = data.index(OTHER.encode())
    shown = got[start : start + len(OTHER)].decode().rstrip("*")
    assert OTHER.startswith(shown)
    hidden = shown.ljust(len(OTHER), "*")
    assert got.decode() == data.decode().replace(KEY, STARS).replace(OTHER, hidden)
