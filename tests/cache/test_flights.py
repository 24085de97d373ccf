"""Waiting for another's request, on a fake clock."""

import asyncio
from dataclasses import replace

import pytest

from tests.harness.world import Page, on_fake_clock

FRESH = {"Cache-Control": "max-age=600"}


@on_fake_clock
async def test_a_long_queue_still_costs_the_site_one_request(world):
    world.pages["/page"] = Page(headers=FRESH)
    gateway = await world.gateway("defaults: {rate: 5/min, burst: 1, max_wait: 60s}")
    await gateway.get("/first")
    results = await asyncio.gather(*(read(gateway, f"agent{n}") for n in range(20)))
    assert (set(results), world.times("/page")) == ({12}, [12])


@on_fake_clock
async def test_an_agents_own_slow_rate_does_not_hold_the_others(world):
    world.pages["/page"] = Page(headers=FRESH)
    gateway = await world.gateway("{defaults: {max_wait: 1h}, agents: {slow: {rate: 1/min}}}")
    await gateway.many(10, agent="slow")
    began = world.now
    results = await asyncio.gather(*(read(gateway, name) for name in ("slow", "a", "b")))
    assert (set(results), world.times("/page")) == ({began + 5}, [began + 5])


@on_fake_clock
async def test_a_reply_that_takes_long_is_waited_for_only_once(world):
    world.pages["/poll"] = Page(takes=30)
    gateway = await world.gateway("defaults: {rate: unlimited}")
    await gateway.many(3, "/poll")
    await gateway.many(3, "/poll")
    assert world.times("/poll") == [0, 5, 5, 35, 35, 35]


@pytest.mark.parametrize(
    ("page", "asked"),
    [
        (Page(headers=FRESH, body=bytes(2000)), {}),
        (Page(headers={**FRESH, "Age": "30"}), {"Cache-Control": "max-age=10"}),
        (Page(304, {**FRESH, "ETag": '"1"', "Age": "600"}), {}),
    ],
    ids=["too large", "too old", "stale when confirmed"],
)
@on_fake_clock
async def test_a_reply_that_answers_nobody_does_not_put_the_rest_in_single_file(world, page, asked):
    gateway = await world.gateway("{defaults: {rate: unlimited}, cache: {max_reply: 1KiB}}")
    if page.status == 304:
        world.pages["/page"] = Page(headers=page.headers)
        await read(gateway, "first")
    world.pages["/page"] = replace(page, takes=1)
    results = await asyncio.gather(*(read(gateway, f"agent{n}", asked) for n in range(5)))
    assert sorted(results) == [1, 2, 3, 3, 3]


@on_fake_clock
async def test_event_streams_do_not_wait_for_each_other(world):
    world.pages["/events"] = Page(type="text/event-stream", takes=30)
    gateway = await world.gateway("defaults: {rate: unlimited}")
    await gateway.many(3, "/events", headers={"Accept": "text/event-stream"})
    assert world.times("/events") == [0, 0, 0]


@on_fake_clock
async def test_a_copy_ages_whatever_the_wall_clock_does(world):
    world.pages["/page"] = Page(headers=FRESH)
    gateway = await world.gateway()
    for pause, step in ((0, 0), (599, 10_000), (2, -10_000)):
        world.step = step
        await asyncio.sleep(pause)
        await read(gateway, "agent")
    assert world.times("/page") == [0, 601]


async def read(gateway, agent, headers=()):
    """When the agent had all of the page."""
    async with gateway.services.pipeline.open(gateway.call("/page", agent, headers)) as reply:
        while await reply.read():
            pass
    return round(gateway.world.now, 3)
