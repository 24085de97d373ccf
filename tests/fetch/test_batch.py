import asyncio
import json
import threading

import pytest
from aiohttp import web

from gateway.fetch.patience import Deadline
from gateway.model.outcome import Outcome, Refusal
from tests.doors.mcp.test_mcp import over_http, over_stdio
from tests.fetch.calls import ok, refused
from tests.fetch.extract.samples import ARTICLE, PARAGRAPHS, WALL
from tests.harness.gateway import clean_environment
from tests.harness.world import on_fake_clock

BATCH = "/v1/fetch/batch"


@pytest.fixture
def slow(origin):
    """The address of a page that comes only once `release` is called."""
    released = threading.Event()

    @origin.route("/slow")
    async def page(_request):
        while not released.is_set():
            await asyncio.sleep(0.01)
        return web.Response(text="At last")

    yield origin.url("/slow"), released.set
    released.set()


def test_each_address_is_judged_and_has_its_own_outcome(gateway, origin):
    gateway.write_policy({"sites": [{"match": ["denied.test"], "access": "deny"}]})
    origin.robots("User-agent: *\nDisallow: /private")
    story, wall = origin.page("/story", ARTICLE), origin.page("/wall", WALL, host="walled.test")
    urls = [story, origin.url("/private"), origin.url("/", "denied.test"), "ftp://a", wall, story]
    results = ok(gateway.api("batcher").post(BATCH, json={"urls": urls}))["results"]
    assert [each["outcome"] for each in results] == [
        "ok",
        "robots",
        "denied",
        "error",
        "wall",
        "ok",
    ]
    assert [each["url"] for each in results] == urls and PARAGRAPHS[0] in results[0]["text"]
    assert sorted(seen.path for seen in origin.requests()) == ["/story", "/wall"]
    for each in results[:3]:
        [record] = gateway.decisions(request_id=each["request_id"])
        assert (record["agent"], record["outcome"]) == ("batcher", each["outcome"])


@pytest.mark.parametrize("urls", [[], ["https://a.test/"] * 51, "https://a.test/", [1]])
def test_a_bad_list_is_refused_whole(gateway, urls):
    assert "urls" in refused(gateway.api().post(BATCH, json={"urls": urls}), "error")["detail"]


def test_pages_share_the_room_and_the_time(gateway, origin, slow):
    gateway.write_policy({"fetch": {"max_slice": 100}})
    urls = [origin.page(f"/{n}", "word " * 100, type="text/plain") for n in range(2)]
    pages = ok(gateway.api().post(BATCH, json={"urls": urls, "max_chars": 400}))["results"]
    assert [page["next_offset"] for page in pages] == [50, 50]
    [late] = ok(gateway.api().post(BATCH, json={"urls": [slow[0]], "seconds": 0.1}))["results"]
    assert (late["reason"], late["url"]) == ("out_of_time", slow[0])


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_a_client_that_waits_hears_from_the_gateway(gateway, origin, slow, accept):
    asked = {"urls": [origin.page("/story", ARTICLE), slow[0]]}
    with gateway.api().stream("POST", BATCH, json=asked, headers={"Accept": accept}) as reply:
        assert reply.headers["Content-Type"] == accept
        lines = reply.iter_lines()
        assert next(lines) == ("" if accept == "application/json" else "event: progress")
        slow[1]()
        last = [line for line in lines if line][-1]
    assert json.loads(last.removeprefix("data: "))["results"][1]["text"] == "At last"


@pytest.mark.parametrize("transport", ["auto", "legacy", "stdio"])
async def test_mcp_reports_progress(gateway, origin, slow, transport):
    heard = []

    async def hear(progress, total, _message):
        heard.append((progress, total))
        if progress >= 2:
            slow[1]()

    env = clean_environment(DOORSTEP_URL=gateway.url, DOORSTEP_TOKEN=gateway.token())
    piped = transport == "stdio"
    urls = [origin.page("/story", ARTICLE), origin.url("/missing"), slow[0]]
    session = (
        over_stdio(env, "auto", "--tools", "fetch") if piped else over_http(gateway, mode=transport)
    )
    async with session as client:
        result = await client.call_tool("fetch_batch", {"urls": urls}, progress_callback=hear)
        names = {tool.name for tool in (await client.list_tools()).tools}
    assert heard == sorted(set(heard)) and heard[-1][1] == 3
    assert not result.is_error and result.model_dump_json().count(PARAGRAPHS[3]) == 1
    outcomes = [each["outcome"] for each in result.meta["doorstep/result"]["results"]]
    assert outcomes == ["ok", "not_found", "ok"] and '"not_found"' in result.content[0].text
    assert {"fetch", "fetch_batch"} < names and ("browser_click" in names) != piped


def test_the_command_takes_several_addresses(gateway, origin):
    urls = [origin.page("/a", "First", type="text/plain"), origin.url("/missing")]
    done = gateway.cli("fetch", *urls, check=False)
    assert done.stdout == f"==> {urls[0]} <==\nFirst\n==> {urls[1]} <==\n"
    assert done.returncode == 1 and "not_found" in done.stderr


@on_fake_clock
async def test_only_the_gateways_own_pace_is_waited_out(world):
    async def outcome(reason, wait, url="first"):
        refusals = [
            Refusal(Outcome.RATE_LIMITED, reason, "", retry_after=wait, fields={"url": url})
        ]

        async def fetch():
            if refusals:
                raise refusals.pop()
            return "ok"

        try:
            return await Deadline(50).attempt("first", fetch)
        except Refusal as refusal:
            return refusal.reason

    assert await outcome("crawl_delay", 30) == "ok" and world.now == 30
    assert await outcome("crawl_delay", 60) == "crawl_delay"
    assert await outcome("crawl_delay", 30, "redirected") == "crawl_delay"
    assert await outcome("status_429", 1) == "status_429"


async def test_any_tool_that_waits_reports_progress(gateway, slow):
    async def hear(*_progress):
        slow[1]()

    async with over_http(gateway) as client:
        result = await client.call_tool("fetch", {"url": slow[0]}, progress_callback=hear)
    assert "At last" in result.content[0].text
