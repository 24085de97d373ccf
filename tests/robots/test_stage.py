import asyncio
import gzip
from itertools import pairwise

import pytest

from gateway.model.outcome import Outcome, Refusal
from gateway.pacing.holds import clear_holds
from gateway.pipeline.explanation import Explanation
from tests.harness.world import Page, on_fake_clock

RULES = "User-agent: *\nDisallow: /private\n"
DISALLOWED = ("robots", "disallowed")


def fetches(world):
    return len(world.arrivals("/robots.txt"))


@on_fake_clock
async def test_a_refusal_quotes_the_rule_and_names_the_mend(world):
    world.robots(RULES)
    gateway = await world.gateway()
    refused = await gateway.get("/private/a")
    assert "Line 2 of https://a.test/robots.txt says `Disallow: /private`" in refused.refusal.detail
    assert ("robots", "allowed") in (await gateway.get("/open")).call.trace.read_notes()
    assert [arrival.path for arrival in world.seen] == ["/robots.txt", "/open"]
    for verdict in ("allowed", "disallowed"):
        assert gateway.metric("doorstep_robots_verdicts_total", site="a.test", verdict=verdict) == 1
    gateway.set_policy(refused.refusal.mend.partition("policy file: ")[2])
    assert (await gateway.get("/private/a")).said == 200


@on_fake_clock
async def test_one_fetch_serves_all_even_if_the_first_leaves(world):
    world.robots(f"{RULES}User-agent: Other\nDisallow: /open", takes=2)
    gateway = await world.gateway("agents: {b: {identity: {name: Other}}}")
    first = asyncio.ensure_future(gateway.get("/private"))
    world.loop.call_later(1, first.cancel)
    ours, theirs = await asyncio.gather(
        gateway.many(9, "/private{}", after=0.5), gateway.get("/private", "b", after=0.5)
    )
    assert ({result.said for result in ours}, theirs.said) == ({DISALLOWED}, 200)
    assert fetches(world) == 1


@on_fake_clock
async def test_rules_belong_to_scheme_host_and_port(world):
    world.pages["https://a.test/robots.txt"] = Page(body=RULES)
    gateway = await world.gateway()
    assert (await gateway.get("https://a.test:443/private")).said == DISALLOWED
    for origin in ("http://a.test", "https://a.test:8443", "https://www.a.test"):
        assert (await gateway.get(f"{origin}/private")).said == 200


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        *((Page(status, body=RULES), 200) for status in (301, 400, 401, 403, 404, 410)),
        (Page(body="<!doctype html><title>Shop</title><p>Disallow: /</p>"), 200),
        (Page(body=RULES, type="text/html"), DISALLOWED),
        (Page(200, {"Content-Encoding": "gzip"}, gzip.compress(RULES.encode())), DISALLOWED),
        (Page(200, {"Content-Encoding": "gzip"}, b"no gzip here"), ("error", "robots_unreadable")),
        (Page(302, {"Location": "ftp://a.test/"}), 200),
        (Page(500), ("robots", "robots_unavailable")),
        (Page(429, {"Retry-After": "90"}), ("rate_limited", "status_429")),
        (Page(takes=99), ("error", "robots_timeout")),
        (Refusal(Outcome.ERROR, "bad_certificate", ""), ("error", "bad_certificate")),
        (Refusal(Outcome.DENIED, "private_address", ""), ("denied", "private_address")),
    ],
)
@on_fake_clock
async def test_what_each_answer_for_the_file_means(world, answer, said):
    world.pages["/robots.txt"] = answer
    gateway = await world.gateway()
    assert (await gateway.get("/private")).said == said
    assert len(world.arrivals()) == (said == 200)


@pytest.mark.parametrize(("hops", "said"), [(5, DISALLOWED), (6, 200)])
@on_fake_clock
async def test_five_redirects_are_followed_without_delay(world, hops, said):
    paths = ["/robots.txt", *(f"/hop{n}" for n in range(hops))]
    world.pages |= {a: Page(301, {"Location": b}) for a, b in pairwise(paths)}
    world.pages[paths[-1]] = Page(body=RULES)
    gateway = await world.gateway("defaults: {rate: 1/min, burst: 1}")
    result = await gateway.get("/private")
    assert (result.said, result.at) == (said, 0)


@on_fake_clock
async def test_a_redirect_that_one_agent_may_not_follow_fails_only_for_it(world):
    world.pages["/robots.txt"] = Page(302, {"Location": "https://b.test/rules"}, takes=1)
    world.pages["/rules"] = Page(body=RULES)
    gateway = await world.gateway("agents: {a: {sites: [{match: b.test, access: deny}]}}")
    results = await asyncio.gather(gateway.get("/private", "a"), gateway.get("/private", "b"))
    assert [result.said for result in results] == [("denied", "policy"), DISALLOWED]


@on_fake_clock
async def test_the_first_500_kib_are_read_and_no_half_rule(world):
    start = "User-agent: *\n" + "#" * 510_000 + "\nDisallow: /private\n"
    cut = "\nDisallow: /"
    world.robots(start + "#" * (512 * 1024 - len(start) - len(cut)) + cut + "late\n" * 100_000)
    gateway = await world.gateway()
    assert [(await gateway.get(path)).said for path in ("/private", "/open")] == [DISALLOWED, 200]


@pytest.mark.parametrize(("headers", "life"), [({}, 3600), ({"Cache-Control": "max-age=90"}, 90)])
@on_fake_clock
async def test_the_file_is_fetched_again_when_it_is_old(world, headers, life):
    world.robots("", headers=headers)
    gateway = await world.gateway()
    await gateway.get()
    world.robots(RULES)
    world.skew = life - 1
    assert (await gateway.get("/private")).said == 200
    assert (await gateway.get("/private", after=2)).said == DISALLOWED


@pytest.mark.parametrize(
    "failure", [Page(500), Refusal(Outcome.ERROR, "dead", ""), Page(outcome=Outcome.WALL)]
)
@on_fake_clock
async def test_a_stale_copy_stands_in(world, failure):
    world.robots(RULES)
    gateway = await world.gateway()
    await gateway.get()
    world.pages["/robots.txt"], world.skew = failure, 2 * 86400
    assert [(await gateway.get(path)).said for path in ("/open", "/private")] == [200, DISALLOWED]
    assert fetches(world) == 2


@on_fake_clock
async def test_a_failing_file_is_asked_for_less_and_less_until_it_is_back(world):
    world.pages["/robots.txt"] = Page(500)
    gateway = await world.gateway()
    for _ in range(20):
        result = await gateway.get(after=1)
    assert (world.times("/robots.txt"), result.refusal.retry_after) == ([1, 3, 7, 15], 11)
    world.robots("")
    assert (await gateway.get(after=11)).said == 200


@pytest.mark.parametrize("status", [429, 503])
@on_fake_clock
async def test_retry_after_for_the_file_holds_the_site_until_cleared(world, status):
    world.pages["/robots.txt"] = Page(status, {"Retry-After": "90"})
    gateway = await world.gateway()
    assert (await gateway.get()).refusal.retry_after == 90
    assert (await gateway.get(after=30)).refusal.retry_after == 60
    assert len(world.seen) == 1
    world.robots("")
    await gateway.store.write(clear_holds, world.clock())
    await gateway.changes.sync()
    assert (await gateway.get()).said == 200


@pytest.mark.parametrize(
    ("policy", "fetched"),
    [("defaults: {robots: report}", 1), ("mode: report", 1), ("defaults: {robots: ignore}", 0)],
)
@on_fake_clock
async def test_report_and_ignore(world, policy, fetched):
    world.robots(RULES)
    result = await (await world.gateway(policy)).get("/private")
    assert (result.said, fetches(world)) == (200, fetched)
    assert ("Disallow: /private" in str(result.call.decision.waived)) == fetched


@on_fake_clock
async def test_the_cache_keeps_to_its_size_and_keeps_what_is_used(world):
    world.robots(RULES + "#" * 10_000)
    gateway = await world.gateway("manners: {robots_cache: 50kb}")
    for number in (*range(10), 0):
        await gateway.get(f"https://s{number}.test/private")
        await gateway.get("/private")
    assert [len(world.arrivals(f"//{host}.test/")) for host in ("a", "s0")] == [1, 2]


@on_fake_clock
async def test_signals_from_file_and_headers_are_reported(world):
    world.robots("User-agent: *\nContent-Signal: search=yes, ai-train=yes")
    link = '</a>; rel=next, <https://a.test/l.xml>; rel="license"; type="application/rsl+xml"'
    world.pages["/"] = Page(200, {"Content-Usage": "train-ai=n, ai-use=y", "Link": link})
    result = await (await world.gateway()).get()
    assert result.reply.labels == {
        "Doorstep-Signals": "ai-input=yes, ai-train=no, search=yes",
        "Doorstep-License": "https://a.test/l.xml",
    }
    assert result.call.decision.signals["ai-train"] == "no"


@on_fake_clock
async def test_a_declared_purpose_that_the_site_refuses(world):
    world.robots("User-agent: *\nContent-Signal: ai-train=no")
    world.pages["/"] = Page(200, {"Content-Signal": "ai-input=no"})
    world.pages["/paid"] = Page(200, {"Content-Signal": "ai-input=no"}, paid=True)
    gateway = await world.gateway("agents: {t: {purpose: ai-train}, i: {purpose: ai-input}}")
    assert (await gateway.get("/", "t")).said == ("robots", "purpose_refused")
    assert not world.arrivals()
    assert (await gateway.get("/", "i")).said == ("robots", "purpose_refused")
    for path, agent in (("/other", "i"), ("/paid", "i"), ("/", "default")):
        assert (await gateway.get(path, agent)).said == 200


@on_fake_clock
async def test_asking_sends_no_page_and_takes_no_turn(world):
    world.robots(RULES + "Crawl-delay: 30")
    gateway = await world.gateway()
    services, ex = gateway.services, gateway.call("/open")
    for stage in (services.admission, services.robots):
        await stage.explain(ex, Explanation())
    assert [gateway.pacer.forecast(ex).wait for _ in range(2)] == [0, 0]
    assert not world.arrivals()
    await gateway.get()
    outlook = gateway.pacer.forecast(ex)
    assert (outlook.wait, outlook.refusal.reason) == (30, "crawl_delay")
