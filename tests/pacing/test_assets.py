import pytest

from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Headers, Request
from gateway.model.target import Target
from gateway.policy.kinds import claimed_kind
from tests.harness.world import ASSET, Page, busiest, on_fake_clock, policy_of

IMAGE = Page(type="image/png", takes=0.05)
BROWSER = {"User-Agent": "Mozilla/5.0"}


def sec(destination, mode):
    return {"Sec-Fetch-Dest": destination, "Sec-Fetch-Mode": mode}


@pytest.mark.parametrize(
    ("headers", "options", "kind"),
    [
        ({}, {}, "page"),
        ({"Sec-Fetch-Mode": "cors"}, {}, "page"),
        (ASSET, {}, "asset"),
        (sec("empty", "cors"), {}, "asset"),
        (sec("document", "navigate"), {}, "navigation"),
        (sec("iframe", "navigate"), {}, "navigation"),
        (sec("empty", "navigate"), {}, "navigation"),
        (ASSET, {"door": Door.FETCH}, "page"),
        (ASSET, {"agent": "plain"}, "page"),
        (ASSET, {"url": "https://api.github.com/"}, "api"),
        ({**BROWSER, "Referer": "x"}, {}, "page"),
        ({**BROWSER, "Referer": "x"}, {"url": "http://a.test/"}, "asset"),
        (BROWSER, {"url": "http://a.test/"}, "page"),
        ({**BROWSER, "Upgrade-Insecure-Requests": "1"}, {"url": "http://a.test/"}, "navigation"),
        ({**BROWSER, "Origin": "x"}, {"upgrade": "websocket"}, "asset"),
    ],
)
def test_kinds(headers, options, kind):
    policy = policy_of("agents: {plain: {browser: false}}")
    caller, door = Caller(options.get("agent", "default")), options.get("door", Door.PROXY)
    target = Target.parse(options.get("url", "https://a.test/"))
    call = Call(
        caller, door, Request.of("GET", target, Headers(headers), upgrade=options.get("upgrade"))
    )
    call.decision.rules = policy.rules(caller.agent, "GET", target)
    claimed, navigation = claimed_kind(call, policy)
    assert ("navigation" if navigation else claimed) == kind


@on_fake_clock
async def test_assets_keep_neither_robots_nor_the_pace_of_pages(world):
    world.robots("User-agent: *\nDisallow: /static\nCrawl-delay: 10")
    world.pages |= {"*": IMAGE, "/static/3.png": Page(404)}
    gateway = await (await world.gateway()).browse()
    results = await gateway.many(70, "/static/{}.png", headers=ASSET)
    assert not any(result.refusal for result in results)
    assert world.now < 0.31


@pytest.mark.parametrize(
    "kind", ["text/html", "Application/XHTML+xml", "a/b, text/html", "text/markdown", None]
)
@on_fake_clock
async def test_a_false_claim_buys_no_disallowed_document(world, kind):
    world.robots("User-agent: *\nDisallow: /private")
    world.pages["*"] = Page(type=kind)
    gateway = await (await world.gateway()).browse()
    result = await gateway.get("/private.png", headers=ASSET)
    assert result.said == ("robots", "disallowed")


@on_fake_clock
async def test_a_false_claim_buys_no_unpaced_document(world):
    world.robots("User-agent: *\nCrawl-delay: 2")
    gateway = await (await world.gateway()).browse()
    results = await gateway.many(9, headers=ASSET)
    delivered = sorted(result.at for result in results if result.said == 200)
    assert len(delivered) == 9
    assert busiest(delivered, 2) < 1.01


@pytest.mark.parametrize("path", ["/private/{}", "/open/{}", "/open/{}.png"])
@pytest.mark.parametrize("decoys", [0, 20])
@on_fake_clock
async def test_a_forger_cannot_hammer_the_site(world, path, decoys):
    world.robots("User-agent: *\nDisallow: /private")
    world.pages |= {"*": Page(takes=0.05), "/true": IMAGE, "/true.png": IMAGE}
    gateway = await (await world.gateway()).browse()
    decoy = "/true.png" if path.endswith("png") else "/true"
    for _ in range(5):
        await gateway.many(100, path, headers=ASSET)
        await gateway.many(decoys, decoy, headers=ASSET)
    times = [arrival.at for arrival in world.arrivals(path[:5])]
    assert len(times) > 50
    assert busiest(times, 1) <= 5 + 8  # the burst, and the claims that were open at first


@on_fake_clock
async def test_a_doubted_browser_still_gets_its_assets_quickly(world):
    world.pages |= {"*": IMAGE, "/fragment": Page()}
    gateway = await (await world.gateway()).browse()
    await gateway.many(3, "/fragment", headers=ASSET, after=1)
    for path in ("/{}.png", "/data/{}"):
        began = world.now
        results = await gateway.many(40, path, headers=ASSET)
        assert {result.said for result in results} == {200}
        assert world.now - began < 1.5
