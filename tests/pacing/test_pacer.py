import asyncio
import random
import time
from collections import Counter

import pytest

from gateway.pacing.buckets import Buckets, RateLimit
from tests.harness.world import Page, busiest, on_fake_clock

SLACK = 1e-3  # of a request, for rounding


@on_fake_clock
async def test_a_burst_then_the_rate_then_429(world):
    gateway = await world.gateway()
    results = await gateway.many(27)
    assert world.times() == [0] * 5 + list(range(1, 21))
    assert [arrival.path for arrival in world.arrivals()] == [f"/{n}" for n in range(25)]
    late = results[-1]
    assert (late.said, late.at, late.refusal.retry_after) == (("rate_limited", "site_rate"), 0, 21)
    assert "max_wait (20 s)" in late.refusal.detail


@on_fake_clock
async def test_a_site_is_one_registrable_domain_and_others_are_free(world):
    gateway = await world.gateway("defaults: {rate: 1/min, burst: 1}")
    urls = "https://a.test/", "http://www.a.test:81/", "https://b.test/"
    results = [await gateway.get(url) for url in urls]
    assert [result.said for result in results] == [200, ("rate_limited", "site_rate"), 200]
    assert world.times() == [0, 0]


@on_fake_clock
async def test_a_client_that_leaves_frees_its_place(world):
    gateway = await world.gateway("defaults: {burst: 1}")
    calls = [asyncio.ensure_future(gateway.get(f"/{n}")) for n in range(10)]
    await asyncio.sleep(0.5)
    assert gateway.pacer.snapshot()[0]["queued"] == gateway.metric("doorstep_pace_queued") == 9
    for call in calls[1:9]:
        call.cancel()
    await calls[9]
    assert world.times() == [0, 1]


@on_fake_clock
async def test_a_busy_agent_cannot_starve_another(world):
    gateway = await world.gateway("defaults: {burst: 1}")
    late = (gateway.get(after=after) for after in (0.5, 0.6, 0.7))
    _, *quiet = await asyncio.gather(gateway.many(100, agent="busy"), *late)
    assert [result.at for result in quiet] == pytest.approx([2, 4, 6])


@on_fake_clock
async def test_a_slow_rule_holds_up_only_its_own_requests(world):
    gateway = await world.gateway("sites: [{match: a.test, paths: /slow, rate: 6/min, burst: 1}]")
    await asyncio.gather(gateway.many(3, "/slow/{}"), gateway.many(2, "/fast/{}", after=1))
    assert (world.times("/slow"), world.times("/fast")) == ([0, 10, 20], [1, 1])


@on_fake_clock
async def test_an_agents_own_rate_on_a_site(world):
    gateway = await world.gateway("agents: {a: {sites: [{match: a.test, rate: 12/min, burst: 1}]}}")
    await asyncio.gather(gateway.many(3, "/own/{}", "a"), gateway.many(3, "/other/{}"))
    assert (world.times("/own"), world.times("/other")) == ([0, 5, 10], [0, 0, 0])


@on_fake_clock
async def test_an_agents_overall_rate_spans_sites(world):
    gateway = await world.gateway("agents: {a: {rate: 10/min}}")
    results = await gateway.many(5, "https://s{}.test/", "a")
    assert world.times() == [0, 6, 12, 18]
    assert (results[4].said, results[4].refusal.retry_after) == (("rate_limited", "agent_rate"), 24)


@on_fake_clock
async def test_concurrency_is_capped_and_a_slow_site_holds_up_no_other(world):
    world.pages["/slow"] = Page(takes=8)
    gateway = await world.gateway("defaults: {rate: unlimited, concurrency: 2}")
    slow, other = await asyncio.gather(gateway.many(7, "/slow?{}"), gateway.get("https://b.test/"))
    assert (world.times("/slow"), other.at) == ([0, 0, 8, 8, 16, 16], 0)
    assert (slow[6].said, slow[6].at) == (("rate_limited", "concurrency"), 20)


@on_fake_clock
async def test_one_agents_long_downloads_leave_room_for_others(world):
    world.pages["/slow"] = Page(takes=600)
    gateway = await world.gateway("defaults: {rate: unlimited, concurrency: 8}")
    others = (gateway.get(f"/slow?{name}", name, after=1) for name in "abc")
    await asyncio.gather(gateway.many(50, "/slow?{}", "busy"), *others)
    assert world.times("/slow") == [0] * 6 + [1] * 2


@on_fake_clock
async def test_an_event_stream_does_not_keep_its_place(world):
    world.pages["/events"] = Page(type="text/event-stream")
    gateway = await world.gateway("defaults: {concurrency: 1, max_wait: 0s}")
    async with gateway.services.pipeline.open(gateway.call("/events")):
        assert (await gateway.get()).said == 200
    async with gateway.services.pipeline.open(gateway.call("/download")):
        assert (await gateway.get()).said == ("rate_limited", "concurrency")


@on_fake_clock
async def test_crawl_delay_has_no_burst_and_counts_from_the_reply(world):
    world.robots("User-agent: *\nCrawl-delay: 3")
    world.pages["/0"] = Page(takes=1)
    gateway = await world.gateway("defaults: {rate: unlimited}")
    await asyncio.gather(gateway.many(2), gateway.get("/x", "b", after=5))
    assert world.times() == [0, 4, 7]


@on_fake_clock
async def test_crawl_delay_is_bounded(world):
    world.robots("User-agent: *\nCrawl-delay: 1e999")
    assert (await (await world.gateway()).many(2))[1].refusal.retry_after == 86400


@on_fake_clock
async def test_apis_only_by_rule_and_tunnels_by_connection(world):
    gateway = await world.gateway(
        "sites: [{match: api.test, kind: api}, {match: t.test, kind: tunnel, rate: 1/s, burst: 1}]"
    )
    await gateway.many(50, "https://api.test/{}")
    await gateway.many(3, "https://t.test/", method="CONNECT")
    assert (set(world.times("api.test")), world.times("//t.test")) == ({0}, [0, 1, 2])


@on_fake_clock
async def test_a_new_rate_applies_at_once(world):
    gateway = await world.gateway("defaults: {rate: 1/hour, burst: 1}")
    await gateway.get()
    gateway.set_policy("defaults: {rate: 1/s, burst: 1}")
    assert (await gateway.get()).at == pytest.approx(1)


@on_fake_clock
async def test_a_clock_that_is_set_back_stops_nothing(world):
    gateway = await world.gateway("defaults: {burst: 1}")
    await gateway.get()
    world.step = -3600
    assert (await gateway.get()).at == pytest.approx(1)


@on_fake_clock
async def test_report_mode_queues_but_does_not_refuse(world):
    gateway = await world.gateway("mode: report\ndefaults: {burst: 1, max_wait: 1s}")
    results = await gateway.many(3)
    assert [result.said for result in results] == [200] * 3
    assert [bool(result.call.decision.waived) for result in results] == [False, False, True]


@on_fake_clock
async def test_pace_outlasts_a_restart_with_no_store_work_per_request(world):
    gateway = await world.gateway("defaults: {rate: 1/min}")
    calls = gateway.store.calls
    await gateway.many(5)
    assert gateway.store.calls == calls
    await gateway.stop()
    again = await world.gateway("defaults: {rate: 1/min}")
    assert (await again.get()).refusal.retry_after == 60


@pytest.mark.parametrize("seed", range(16))
@on_fake_clock
async def test_any_traffic_keeps_every_limit(world, seed):
    rng = random.Random(seed)
    rate, burst = rng.choice([0.2, 1, 3, 20]), rng.choice([1, 2, 5])
    most, patience = rng.choice([1, 4, 50]), rng.choice([0, 2, 20])
    delay, replicas = rng.choice([0, 0, 1.5]), 3 if seed % 4 == 0 else 1
    world.robots(f"User-agent: *\nCrawl-delay: {delay}")
    world.pages["*"] = lambda _: Page(takes=rng.choice([0, 0.1, 2]))
    limits = f"rate: {rate}/s, burst: {burst}, concurrency: {most}, max_wait: {patience}s"
    fleet = [
        await world.gateway(f"defaults: {{{limits}}}", shared=replicas > 1) for _ in range(replicas)
    ]
    began, calls = {}, []
    for number in range(120):
        after = rng.choice([0, 5, rng.uniform(0, 40)])
        began[f"/{number}"] = world.now + after
        call = rng.choice(fleet).get(f"/{number}", f"agent{rng.randrange(20)}", after=after)
        calls.append(asyncio.ensure_future(call))
        if rng.random() < 0.2:
            world.loop.call_later(after + rng.choice([0.001, 1, 3]), calls[-1].cancel)
    await asyncio.wait(calls)
    await asyncio.sleep(1)

    arrivals = world.arrivals()
    times = [arrival.at for arrival in arrivals]
    assert len(times) > 3
    assert busiest(times, 1 / rate) <= burst + SLACK
    assert not delay or busiest(times, delay) <= 1 + SLACK
    assert replicas > 1 or max(arrival.open for arrival in arrivals) <= most
    grace = 0.2 if replicas > 1 else 0.01
    assert all(a.at - began[a.path] <= patience + grace for a in arrivals)
    sent = Counter(arrival.path for arrival in arrivals)
    for result in (call.result() for call in calls if not call.cancelled()):
        assert sent[result.call.target.path] == (result.said == 200)
        assert result.said == 200 or result.refusal.retry_after > 0
    assert not any(replica.pacer._queues.open for replica in fleet)


@pytest.mark.parametrize("seed", range(6))
@on_fake_clock
async def test_any_backlog_is_shared_evenly_and_no_turn_is_wasted(world, seed):
    rng = random.Random(seed)
    gateway = await world.gateway("defaults: {burst: 1, max_wait: 1h}")
    await gateway.get("/first")
    wants = {f"agent{n}": rng.randint(1, 15) for n in range(rng.randint(2, 8))}
    await asyncio.gather(*(gateway.many(n, f"/{a}/{{}}", a) for a, n in wants.items()))
    assert world.times() == list(range(sum(wants.values()) + 1))
    had = Counter()
    for arrival in world.arrivals()[1:]:
        assert all(had[arrival.agent] <= had[a] for a in wants if had[a] < wants[a])
        had[arrival.agent] += 1


@on_fake_clock
async def test_fifty_thousand_sites_cost_no_more_each_and_are_forgotten(world):
    gateway = await world.gateway()
    pacer, first = gateway.pacer, gateway.call("/")
    await gateway.services.pipeline.explain(first, offline=True)
    costs = []
    for batch in range(50):
        began = time.thread_time()
        for number in range(1000):
            site = f"s{batch}-{number}.test"
            first.request = first.request._replace(
                target=first.target._replace(host=site, site=site)
            )
            pacer.leave(await pacer.admit(first))
        costs.append(time.thread_time() - began)
    assert min(costs[-10:]) < 3 * min(costs[:10])
    assert not pacer._queues.open
    assert len(pacer.snapshot()) == 1000


def test_drained_buckets_make_way():
    buckets = Buckets()
    for number in range(5000):
        buckets.take(RateLimit(f"rate {number}", 1, 5), now=number / 100)
    assert len(buckets.kept) <= 102
