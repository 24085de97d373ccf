"""A step of the wall clock neither stretches nor cuts any wait."""

import asyncio

import pytest

from gateway.model.outcome import Outcome
from gateway.pacing import shared_pace
from gateway.pacing.buckets import Bucket, RateLimit
from gateway.pacing.holds import list_holds
from tests.harness.world import Page, on_fake_clock

steps = pytest.mark.parametrize("step", [-7200, 40 * 86400])


async def held(world, seconds, **options):
    world.pages["/limited"] = Page(429, {"Retry-After": str(seconds)})
    gateway = await world.gateway(**options)
    await gateway.get("/limited")
    return gateway


def left(world):
    with world.store.transaction() as conn:
        return [hold.until - world.clock() for hold in list_holds(conn, world.clock())]


@steps
@pytest.mark.parametrize("shared", [False, True])
@on_fake_clock
async def test_a_hold_lasts_as_long_as_the_site_asked(world, step, shared):
    gateway = await held(world, 5, shared=shared)
    world.step = step
    assert (await gateway.get()).at == pytest.approx(5, abs=0.1)
    assert left(world) == []


@steps
@on_fake_clock
async def test_stored_holds_move_with_the_clock_once_for_all_replicas(world, step):
    gateway = await held(world, 600, shared=True)
    other = await world.gateway(shared=True)
    for world.step, expected in ((step, 590), (0, 580)):
        await asyncio.sleep(10)
        assert left(world) == [pytest.approx(expected, abs=0.2)]
        for each in (gateway, other, await world.gateway(shared=True)):
            await each.changes.sync()
            assert (await each.get()).refusal.retry_after == pytest.approx(expected, abs=0.2)
        (shown,) = gateway.pacer.snapshot()[0]["holds"]
        assert shown["until"] - world.clock() == pytest.approx(expected, abs=0.2)


@on_fake_clock
async def test_a_step_back_between_two_runs_does_not_stretch_a_hold(world):
    await (await held(world, 5)).stop()
    world.step = -7200
    assert (await (await world.gateway()).get()).at == pytest.approx(5, abs=0.1)


@steps
@on_fake_clock
async def test_a_queue_keeps_its_pace(world, step):
    gateway = await world.gateway("defaults: {burst: 1}")
    asyncio.get_running_loop().call_later(0.5, setattr, world, "step", step)
    assert [result.said for result in await gateway.many(4)] == [200] * 4
    assert world.times() == [0, 1, 2, 3]


@steps
@on_fake_clock
async def test_a_cool_down_and_robots_txt_keep_their_time(world, step):
    world.pages["/gone"] = Page(404)
    gateway = await world.gateway()
    for _ in range(3):
        await gateway.get("/gone")
    world.step = step
    assert (await gateway.get("/gone")).said == (Outcome.NOT_FOUND, "loop_breaker")
    assert (await gateway.get("/gone", after=31)).said == 404
    assert len(world.arrivals("/robots.txt")) == 1
    world.skew = 86400
    await gateway.get()
    assert len(world.arrivals("/robots.txt")) == 2


def test_a_shared_bucket_drains_after_the_databases_clock_is_set_back(store):
    limit = RateLimit("pages a.test", 3600, 1)
    with store.transaction() as conn:
        now = shared_pace.store_time(conn, lambda: 1e9)
        shared_pace.save(conn, {limit.key: Bucket(1, now + 7200, now + 10800)})
        assert shared_pace.take(conn, "a.test", [limit], [], 1, lambda: now).granted == 0
        assert shared_pace.load(conn)[limit.key].at == pytest.approx(now, abs=60)
