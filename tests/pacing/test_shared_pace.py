import asyncio
import time
from collections import Counter
from dataclasses import replace

from gateway.model.target import Target
from gateway.pacing import holds, shared_pace
from gateway.pacing.buckets import Bucket, RateLimit
from gateway.pacing.holds import Hold
from tests.harness.world import Page, busiest, on_fake_clock

LIMIT = RateLimit("rate a.test ", 3600, 5)
HOLD = Hold("site", "a.test", "", "a.test", "status_429", "default", 1, 100, 200)


async def test_racing_takers_share_one_burst(store):
    def take(wanted, keys=()):
        return store.write(shared_pace.take, "a.test", [LIMIT], keys, wanted, time.time)

    assert sum(answer.granted for answer in await asyncio.gather(*map(take, [2] * 12))) == 5
    await store.write(shared_pace.adjust, "a.test", [LIMIT], Bucket.refund, time.time)
    held = replace(HOLD, until=time.time() + 600)
    await store.write(holds.save_holds, [held])
    refused = await take(9, [held.key])
    assert (refused.granted, refused.holds) == (0, [held])
    assert (await take(9)).granted == 1
    await store.write(shared_pace.save, {"drained": Bucket(1, 1, 2)})
    await store.write(shared_pace.purge, time.time)
    assert list(await store.read(shared_pace.load)) == [LIMIT.key]


def test_holds_in_the_store(store):
    api = replace(HOLD, scope="api", place="api.a.test", credential="abc", until=150)
    with store.transaction() as conn:
        holds.save_holds(conn, [HOLD, api, replace(HOLD, until=120)])
        assert holds.list_holds(conn, 110) == [HOLD, api]
        assert holds.list_holds(conn, 110, Target.parse("https://www.a.test")) == [HOLD]
        assert holds.list_holds(conn, 160) == [HOLD]
        seen, _ = holds.changed_holds(conn, 0)
        assert holds.clear_holds(conn, 110, Target.parse("https://www.a.test")) == [HOLD]
        holds.save_holds(conn, [HOLD])  # a replica that was slow to store it
        assert holds.changed_holds(conn, seen)[1] == [replace(HOLD, cleared=True, until=110)]
        assert holds.clear_holds(conn, 110, Target.parse("https://a.test")) == [api]
        holds.purge_holds(conn, 100_000)
        assert holds.changed_holds(conn, 0) == (0, [])


@on_fake_clock
async def test_three_replicas_share_one_rate_evenly(world):
    fleet = [await world.gateway("defaults: {max_wait: 1h}", shared=True) for _ in range(3)]
    await asyncio.gather(*(each.many(20, agent=f"r{n}") for n, each in enumerate(fleet)))
    arrivals = world.arrivals()
    assert busiest([arrival.at for arrival in arrivals], 1) <= 5.001
    assert (len(arrivals), round(world.now)) == (60, 55)
    assert min(Counter(arrival.agent for arrival in arrivals[5:35]).values()) >= 9


@on_fake_clock
async def test_a_hold_met_on_one_replica_binds_the_next_request_on_another(world):
    world.pages["/busy"] = Page(429, {"Retry-After": "600"})
    one, other = [await world.gateway(shared=True) for _ in range(2)]
    await other.get()
    await one.get("/busy")
    assert (await other.get()).said == ("rate_limited", "held")


@on_fake_clock
async def test_nothing_paced_is_sent_while_the_store_is_down(world):
    gateway = await world.gateway(shared=True)
    await gateway.get()
    gateway.store.down = True
    assert {result.said for result in await gateway.many(9)} == {("error", "store_unavailable")}
    assert (await gateway.get("https://api.github.com/")).said == 200
    gateway.store.down = False
    assert (await gateway.get()).said == 200
    assert len(world.arrivals("a.test/")) == 3  # with robots.txt
