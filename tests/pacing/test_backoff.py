import asyncio
from itertools import pairwise

import pytest

from gateway.model.target import Target
from gateway.pacing.holds import clear_holds, list_holds
from tests.harness.world import ASSET, Page, on_fake_clock

FREE = "defaults: {rate: unlimited}"
API = "sites: [{match: [api.a.test, v2.a.test], kind: api}]"
HELD = ("rate_limited", "held")


def limited(seconds=None, status=429, **options):
    return Page(status, {} if seconds is None else {"Retry-After": str(seconds)}, **options)


def gaps(times):
    return [round(after - before, 2) for before, after in pairwise(times)]


@pytest.mark.parametrize("status", [429, 503])
@on_fake_clock
async def test_a_hold_covers_every_agent_for_as_long_as_asked(world, status):
    world.pages["/busy"] = limited(7200, status)
    gateway = await world.gateway()
    assert (await gateway.get("/busy")).said == status
    for url, headers in (("/", {}), ("https://www.a.test/", {}), ("/a.png", ASSET)):
        result = await gateway.get(url, "other", headers, after=10)
        assert (result.said, result.refusal.retry_after) == (HELD, 7200 - result.at)
    assert (await gateway.get("https://b.test/")).said == 200
    placed = {"site": "a.test", "reason": f"status_{status}"}
    assert gateway.metric("doorstep_holds_placed_total", **placed) == 1
    assert gateway.metric("doorstep_holds_active") == 1
    assert gateway.pacer.snapshot()[0]["holds"][0]["seconds_left"] == 7170
    world.skew = 7160
    assert (await gateway.get()).at == pytest.approx(40)


@on_fake_clock
async def test_a_plain_503_holds_nothing(world):
    world.pages["/busy"] = Page(503)
    gateway = await world.gateway()
    await gateway.get("/busy")
    assert (await gateway.get()).at == 0


@on_fake_clock
async def test_those_already_queued_are_told_at_once(world):
    world.pages["/0"] = limited(60, takes=0.5)
    results = await (await world.gateway("defaults: {burst: 1}")).many(4)
    assert [(r.said, r.at, r.refusal.retry_after) for r in results[1:]] == [(HELD, 0.5, 60)] * 3


@on_fake_clock
async def test_neither_a_good_reply_nor_a_shorter_hold_nor_report_mode_lifts_one(world):
    world.pages |= {"/0": limited(600), "/1": limited(1, takes=1), "/2": Page(takes=2)}
    gateway = await world.gateway("mode: report")
    results = await gateway.many(3)
    assert results[1].reply.labels["Doorstep-Retry-After"] == "599"
    assert (await gateway.get()).refusal.retry_after == 598


@on_fake_clock
async def test_a_hold_survives_a_crash_until_the_operator_clears_it(world):
    world.pages["/busy"] = limited(600)
    await (await world.gateway()).get("/busy")
    gateway = await world.gateway()
    assert (await gateway.get(after=100)).refusal.retry_after == 500
    with world.store.transaction() as conn:
        assert clear_holds(conn, world.clock(), Target.parse("https://www.a.test/"))
    await gateway.changes.sync()
    assert {result.at for result in await gateway.many(5)} == {100}
    assert (await (await world.gateway()).get()).said == 200


@on_fake_clock
async def test_a_hold_is_kept_and_stored_later_if_the_store_is_down(world):
    world.pages["/busy"] = limited(600)
    gateway = await world.gateway()
    gateway.store.down = True
    assert [(await gateway.get("/busy")).said for _ in range(2)] == [429, HELD]
    gateway.store.down = False
    await asyncio.sleep(2)
    with world.store.transaction() as conn:
        assert [hold.place for hold in list_holds(conn, world.clock())] == ["a.test"]


@pytest.mark.parametrize(
    ("path", "ours", "theirs"),
    [
        ("", {"Authorization": "Bearer one"}, {"Authorization": "Bearer two"}),
        ("", {"X-Api-Key": "one"}, {}),
        ("?api_key=one", {}, {}),
    ],
)
@on_fake_clock
async def test_an_api_hold_covers_one_host_and_credential(world, path, ours, theirs):
    world.pages["/busy"] = limited(600)
    gateway = await world.gateway(API)
    await gateway.get(f"https://api.a.test/busy{path}", "a", ours)
    same = {**ours, "Idempotency-Key": "new"}
    assert (await gateway.get(f"https://api.a.test/{path}", "b", same)).said == HELD
    assert (await gateway.get("https://api.a.test/", "a", theirs)).said == 200
    for host in ("v2.a.test", "a.test"):
        assert (await gateway.get(f"https://{host}/{path}", "a", ours)).said == 200


@on_fake_clock
async def test_a_held_site_keeps_its_api_and_an_assets_429_holds_only_assets(world):
    world.pages["/busy"] = limited(600)
    gateway = await world.gateway(API)
    await gateway.browse()
    await gateway.get("/busy", headers=ASSET)
    assert [(await gateway.get("/", headers=h)).said for h in (ASSET, {})] == [HELD, 200]
    await gateway.get("/busy")
    assert (await gateway.get("https://api.a.test/")).said == 200


@pytest.mark.parametrize("value", [None, 0, -5, "soon", "Mon, 01 Jan 2001 00:00:00 GMT"])
@on_fake_clock
async def test_with_no_positive_value_the_wait_doubles_with_jitter(world, value):
    world.pages["*"] = limited(value)
    gateway = await world.gateway("defaults: {rate: unlimited, max_wait: 1h}")
    for _ in range(6):
        await gateway.get()
    ratios = [gap / 2**n for n, gap in enumerate(gaps(world.times()))]
    assert all(0.99 <= ratio <= 1.26 for ratio in ratios)
    assert len(set(ratios)) > 1


@on_fake_clock
async def test_one_burst_is_one_event(world):
    world.pages["*"] = lambda ex: limited(takes=0.01 + int(ex.target.path[1:]) / 3)
    gateway = await world.gateway(FREE)
    await gateway.many(10)
    assert (await gateway.get("/0")).reply.labels["Doorstep-Retry-After"] in ("2", "3")


@on_fake_clock
async def test_recovery_is_gradual_and_complete(world):
    world.pages["/busy"] = limited(5)
    gateway = await world.gateway("defaults: {max_wait: 1h}")
    await gateway.get("/busy")
    await gateway.many(8, "/page/{}")
    spacing = gaps(world.times("/page"))
    assert world.times("/page")[0] == 5
    assert spacing == sorted(set(spacing), reverse=True)
    assert spacing[0] > 1.8 > 1.2 > spacing[-1] > 1
    assert len({result.at for result in await gateway.many(5, after=5)}) == 1


@pytest.mark.parametrize("policy", [FREE, "sites: [{match: a.test, kind: api}]"])
@on_fake_clock
async def test_a_quota_is_spread_out_and_never_overrun(world, policy):
    def site(_):
        used = sum(a.at // 30 == world.now // 30 for a in world.arrivals())
        headers = {"Limit": "20", "Remaining": f"{20 - used}", "Reset": f"{30 - world.now % 30:f}"}
        return Page(200 if used <= 20 else 429, {f"X-RateLimit-{k}": v for k, v in headers.items()})

    world.pages["*"] = site
    gateway = await world.gateway(policy)
    assert {(await gateway.get()).said for _ in range(45)} == {200}
    assert world.times()[:16] == [0] * 16
    assert min(gaps(world.times()[15:20])) > 5


@on_fake_clock
async def test_a_spent_quota_holds_until_it_renews(world):
    world.pages["/last"] = Page(200, {"RateLimit": '"default";r=0;t=50'})
    gateway = await world.gateway(FREE)
    await gateway.get("/last")
    assert (await gateway.get()).refusal.retry_after == 50
