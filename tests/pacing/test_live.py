"""Manners through a real gateway process, with real clients and sites."""

import asyncio
import gzip
import signal
import time

import aiohttp
import pytest
from playwright.sync_api import sync_playwright

from tests.fetch.extract.samples import WALL
from tests.harness import wait_for
from tests.harness.origin import unique_host
from tests.harness.world import ASSET, NAVIGATION
from tests.pacing.browsing import big_page, chromium

# Chromium calls its makers unasked, and none of that may leave this machine.
ONLY_TEST_SITES = "defaults: {access: deny}\nsites: [{match: test, access: allow}]"


@pytest.fixture(scope="module")
def paced(make_module_gateway):
    return make_module_gateway(paced=True)


def rule(gateway, host, **values):
    gateway.write_policy({"sites": [{"match": [host], **values}]})


def at_once(gateway, requests):
    """Send each (proxy, url, headers) together, and give the statuses."""

    async def send():
        async with aiohttp.ClientSession() as session:

            async def one(proxy, url, headers):
                async with session.get(url, proxy=proxy, headers=headers, ssl=gateway.tls) as reply:
                    return reply.status

            return await asyncio.gather(*(one(*request) for request in requests))

    return asyncio.run(send())


def assert_paced(arrivals, began, interval, burst):
    """A busy machine can only make a request late, so none may come before its earliest turn."""
    for index, seen in enumerate(sorted(arrivals, key=lambda seen: seen.at)):
        assert seen.at - began >= (index + 1 - burst) * interval - 0.001


def test_twenty_agents_at_once_keep_the_sites_rate(paced, origin):
    origin.page("*")
    rule(paced, origin.host, rate="20/s", burst=2, max_wait="2m")
    agents = [paced.proxy_url(f"agent{n}") for n in range(20)]
    began = time.time()
    statuses = at_once(paced, [(proxy, origin.url(f"/{n}"), {}) for n in "ab" for proxy in agents])
    assert statuses == [200] * 40
    assert_paced(origin.requests(), began, 1 / 20, 2)
    assert len(origin.requests("/robots.txt")) == 1


def test_a_client_that_hangs_up_leaves_the_queue(paced, origin):
    origin.page("*")
    rule(paced, origin.host, rate="1/hour", burst=1, max_wait="90m")
    assert paced.client().get(origin.url()).status_code == 200
    for _ in range(2):  # the second would be refused if the first still had its place
        with paced.connect(origin.host, origin.port) as sock:
            sock.sendall(f"GET / HTTP/1.1\r\nHost: {origin.host}:{origin.port}\r\n\r\n".encode())
            wait_for(lambda: paced.metric("doorstep_pace_queued") == 1, "it to queue")
        wait_for(lambda: paced.metric("doorstep_pace_queued") == 0, "it to leave")


def test_robots_and_signals_reach_a_proxy_client(paced, origin):
    text = b"User-agent: *\nDisallow: /private\nContent-Signal: ai-train=no"
    origin.page("/robots.txt", gzip.compress(text), headers={"Content-Encoding": "gzip"})
    origin.page("*")
    client = paced.client()
    refused = client.get(origin.url("/private"))
    assert (refused.status_code, refused.json()["robots_rule"]) == (403, "Disallow: /private")
    assert paced.decision(refused)["outcome"] == "robots"
    assert client.get(origin.url()).headers["Doorstep-Signals"] == "ai-train=no"
    assert [seen.path for seen in origin.seen] == ["/robots.txt", "/"]


def test_the_same_missing_form_post_is_broken_off(paced, origin):
    client = paced.client()
    replies = [client.post(origin.url("/gone"), content=body) for body in (b"a",) * 4 + (b"b",)]
    assert [r.headers["Doorstep-Reason"] == "loop_breaker" for r in replies] == [0, 0, 0, 1, 0]
    assert len(origin.requests()) == 4


def test_copied_browser_headers_gain_no_document(paced, origin):
    origin.robots("User-agent: *\nDisallow: /private")
    origin.page("*", "<h1>Members</h1>")
    rule(paced, origin.host, rate="1/hour", burst=3)
    paced.client().get(origin.url(), headers=NAVIGATION)
    refused = paced.client().get(origin.url("/private.png"), headers=ASSET)
    assert (refused.json()["outcome"], "Members" in refused.text) == ("robots", False)
    proxy = paced.proxy_url()
    statuses = at_once(paced, [(proxy, origin.url(f"/{n}.png"), ASSET) for n in range(40)])
    assert sorted(statuses) == [200] * 2 + [429] * 38
    assert len(origin.requests()) <= 1 + 10


def test_a_hold_outlasts_a_kill_and_the_operator_clears_it(make_gateway, origin):
    gateway = make_gateway()
    origin.page("/busy", status=429, headers={"Retry-After": "3600"})
    origin.page("/")
    assert gateway.client().get(origin.url("/busy")).headers["Doorstep-Retry-After"] == "3600"
    gateway.stop(signal.SIGKILL)
    held = gateway.start().client("other").get(origin.url())
    assert (held.status_code, held.json()["reason"]) == (429, "held")
    assert 3300 < int(held.headers["Retry-After"]) <= 3600
    cleared = gateway.cli("holds", "clear", origin.url("/busy").upper())
    assert cleared.stdout == f"Lifted the hold on {origin.host} (pages and assets).\n"
    assert gateway.client().get(origin.url()).status_code == 200


def test_chromium_loads_a_page_of_71_requests_under_the_default_policy(paced, origin):
    big_page(origin)
    paced.write_policy(ONLY_TEST_SITES)
    with sync_playwright() as playwright, chromium(playwright, paced) as browser:
        page = browser.new_page()
        for scheme in ("https", "http"):
            host = unique_host()
            page.goto(origin.url("/", host, scheme), timeout=120_000)
            page.wait_for_function("loaded == 70", timeout=60_000)
            assert len([seen for seen in origin.requests() if seen.host == host]) == 71
            kinds = [record["kind"] for record in paced.decisions(site=host)]
            assert kinds.count("asset") == 70
        assert page.goto(origin.url("/static/0.css")).status == 403


def test_three_replicas_give_a_site_one_rate_and_one_hold(make_gateway, postgres, origin):
    policy = {"defaults": {"rate": "20/s", "burst": 1, "max_wait": "2m"}}
    first = make_gateway(policy, paced=True, store=postgres.new_database())
    options = {"home": first.home.root, "paced": True, "store": first.store_url}
    fleet = [first, make_gateway(**options), make_gateway(**options)]
    proxies = [replica.proxy_url(token=first.token()) for replica in fleet]
    slow = unique_host()
    origin.robots("User-agent: *\nCrawl-delay: 0.25", slow)
    origin.page("*")
    origin.page("/busy", status=429, headers={"Retry-After": "3600"})
    for host, each, interval in ((origin.host, 10, 0.05), (slow, 2, 0.25)):
        began = time.time()
        statuses = at_once(first, [(proxy, origin.url("/", host), {}) for proxy in proxies] * each)
        assert statuses == [200] * 3 * each
        assert_paced([s for s in origin.requests() if s.host == host], began, interval, 1)
    assert at_once(first, [(proxies[0], origin.url("/busy"), {})]) == [429]
    assert at_once(first, [(proxy, origin.url(), {}) for proxy in proxies]) == [429] * 3


def test_a_wall_that_was_claimed_as_an_asset_is_still_a_wall(gateway, origin):
    gateway.client().get(origin.page("/start"), headers=NAVIGATION)
    reply = gateway.client().get(origin.page("/", WALL), headers=ASSET)
    assert (reply.status_code, reply.headers["Doorstep-Outcome"]) == (403, "wall")
