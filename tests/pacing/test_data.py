"""Replies that are data go at `program_rate`, and documents cannot pass for them."""

import pytest

from gateway.model.body import nothing
from gateway.model.content import content_of
from gateway.model.message import Headers, Reply
from gateway.model.target import Target
from tests.harness.world import Page, busiest, on_fake_clock

JSON = Page(type="application/json", takes=0.05)
BYTES = "application/octet-stream"


@pytest.mark.parametrize(
    ("path", "status", "headers", "content"),
    [
        ("/a", 200, {"Content-Type": "application/json"}, "data"),
        ("/a", 404, {"Content-Type": "text/plain"}, "data"),
        ("/a.whl", 200, {"Content-Type": BYTES}, "data"),
        ("/a.whl", 304, {}, "data"),
        ("/a", 302, {"Location": "/a.tar.gz?sig=1"}, "data"),
        ("/a", 302, {"Location": "/b"}, "nothing"),
        ("/a", 404, {"Content-Type": "text/html"}, "nothing"),
        ("/a.json", 200, {"Content-Type": "text/html"}, "page"),
        ("/a.json", 200, {}, "page"),
        ("/a", 200, {"Content-Type": "application/pdf"}, "document"),
        ("/a", 200, {"Content-Type": "image/png"}, "document"),
        ("/a.md", 200, {"Content-Type": "text/plain"}, "document"),
        ("/a.DOCX", 200, {"Content-Type": "application/zip"}, "document"),
        (
            "/a",
            200,
            {"Content-Type": BYTES, "Content-Disposition": 'a; filename="b.pdf"'},
            "document",
        ),
    ],
)
def test_content(path, status, headers, content):
    reply = Reply(status, "", Headers(headers), nothing)
    assert content_of(Target.parse(f"https://a.test{path}"), reply).value == content


@pytest.mark.parametrize("path", ["/files/{}.whl", "/{}/each-in-its-own-folder"])
@pytest.mark.parametrize("shared", [False, True])
@on_fake_clock
async def test_data_asked_for_all_at_once_goes_at_the_program_rate(world, path, shared):
    world.pages["*"] = JSON
    results = await (await world.gateway(shared=shared)).many(100, path)
    assert {result.said for result in results} == {200}
    assert world.now < 4
    assert busiest(world.times(), 1 / 25) <= 25 + 6
    assert "data" in dict(results[-1].call.trace.read_notes())["kind"]


@on_fake_clock
async def test_data_leaves_the_turns_of_pages_alone(world):
    world.pages |= {"*": JSON, "/": Page()}
    gateway = await world.gateway()
    for n in range(30):
        await gateway.get(f"/{n}")
    await gateway.many(5, "/")
    assert world.now < 1.6


@pytest.mark.parametrize(
    ("policy", "robots", "seconds"),
    [
        ("defaults: {rate: 1/s}", "", 10),
        ("sites: {match: a.test, rate: 2/s}", "", 5),
        ("defaults: {rate: 1/s, program_rate: 5/s}", "", 1),
        ("agents: {default: {sites: {match: a.test, rate: 1/s}}}", "", 10),
        ("", "User-agent: *\nCrawl-delay: 1", 14),
    ],
)
@on_fake_clock
async def test_a_written_rate_and_a_crawl_delay_cover_data(world, policy, robots, seconds):
    world.robots(robots)
    world.pages["*"] = JSON
    await (await world.gateway(policy)).many(15)
    assert seconds <= world.times()[-1] < seconds + 1.2


@pytest.mark.parametrize("kind", ["text/html", "application/pdf"])
@on_fake_clock
async def test_decoys_of_data_buy_no_pace_for_documents(world, kind):
    world.pages |= {"*": Page(type=kind, takes=0.05), "/decoy": JSON}
    gateway, delivered = await world.gateway(), []
    for _ in range(5):
        await gateway.many(20, "/decoy")
        delivered += [r.at for r in await gateway.many(100, "/page{}") if r.said == 200]
    assert len(delivered) > 50
    assert busiest(sorted(delivered), 1) <= 5.1
    assert busiest(world.times("page"), 1) <= 5 + 12  # the burst, and one window of guesses
