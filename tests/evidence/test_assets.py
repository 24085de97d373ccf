"""What a client gains by claiming to be a browser that loads something for a page."""

import pytest

from tests.evidence.test_stage import BYTES, CLOSED, REFUSED, data, fetched
from tests.harness.world import ASSET, NAVIGATION, Page, on_fake_clock

OWN = fetched("same-origin")
OTHER = fetched("cross-site", Origin="https://b.test")
SLOW = "defaults: {rate: 1/hour, burst: 2, program_rate: 25/s}"
CORS = {"Access-Control-Allow-Origin": "https://b.test"}


async def after_page(world, url, policy=""):
    """All of a.test is disallowed but its start page."""
    world.robots(CLOSED + "\nAllow: /start")
    gateway = await world.gateway(policy)
    world.pages[url] = Page()
    assert (await gateway.get(url, headers=NAVIGATION)).said == 200
    return gateway


@pytest.mark.parametrize(
    ("path", "page", "method"),
    [
        ("/robots.txt", Page(body=CLOSED + "\nAllow: /start"), "GET"),
        ("/start", Page(304, type=None), "GET"),
        ("/start", Page(404), "GET"),
        ("/start", Page(500), "GET"),
        ("/start", Page(307), "GET"),
        ("/start", Page(204), "GET"),
        ("/start", Page(type=None), "GET"),
        ("/start", Page(type="text/plain; a=html"), "GET"),
        ("/start", Page(), "HEAD"),
    ],
)
@on_fake_clock
async def test_only_html_that_was_delivered_is_a_page(world, path, page, method):
    world.robots(CLOSED + "\nAllow: /start")
    world.pages |= {"*": data(), path: page}
    gateway = await world.gateway()
    await gateway.get(path, headers=NAVIGATION | {"If-None-Match": "*"}, method=method)
    assert (await gateway.get("/data", headers=OWN)).said == REFUSED
    assert not world.arrivals("/data")


@on_fake_clock
async def test_a_browser_with_a_warm_cache_is_given_its_first_page_in_full(world):
    world.robots(CLOSED + "\nAllow: /start")
    world.pages["*"] = data()
    world.pages["/start"] = lambda r: (
        Page(304, type=None) if "If-None-Match" in r.headers else Page()
    )
    gateway, again = await world.gateway(), NAVIGATION | {"If-None-Match": '"1"'}
    assert [(await gateway.get("/start", headers=again)).said for _ in range(2)] == [200, 304]
    assert (await gateway.get("/data", headers=OWN)).said == 200


@pytest.mark.parametrize(
    ("destination", "path", "page", "said"),
    [
        ("image", "/a", Page(type="image/png"), 200),
        ("image", "/a", Page(type=BYTES, body=b"\x89PNG"), 200),
        ("font", "/a", Page(type="text/plain", body="wOF2"), 200),
        ("script", "/a", Page(type="text/javascript"), 200),
        ("script", "/a.js", Page(type="text/plain"), 200),
        ("video", "/a.mp4", Page(206, type=BYTES), 206),
        ("empty", "/a", Page(type="text/css"), 200),
        ("image", "/a.txt", Page(type="text/plain"), REFUSED),
        ("image", "/a.png", Page(type=BYTES, body="%PDF"), REFUSED),
        ("image", "/a", Page(type="text/css"), REFUSED),
        ("script", "/a", data(**CORS), REFUSED),
        ("script", "/a.pdf;.js", Page(type=BYTES), REFUSED),
        ("video", "/a.pdf", Page(206, type=BYTES), REFUSED),
        ("empty", "/a.txt", Page(type="text/plain"), REFUSED),
        ("made-up", "/a.txt", Page(type="text/plain"), REFUSED),
        ("empty", "/a", data(**CORS), 200),
        ("empty", "/a", data(**{"Access-Control-Allow-Origin": "https://c.test"}), REFUSED),
    ],
)
@on_fake_clock
async def test_another_sites_page_gets_only_what_fits(world, destination, path, page, said):
    world.pages["*"] = page
    gateway = await after_page(world, "https://b.test/start")
    assert (await gateway.get(path, headers=OTHER | {"Sec-Fetch-Dest": destination})).said == said


@pytest.mark.parametrize("site", ["b.test", "www.a.test"])
@on_fake_clock
async def test_neither_a_script_nor_a_neighbours_page_opens_an_origins_data(world, site):
    world.pages |= {"*": data(), "/a.js": Page(type="text/javascript")}
    gateway = await after_page(world, f"https://{site}/start")
    script = {"Sec-Fetch-Dest": "script", "Referer": f"https://{site}/"}
    assert (await gateway.get("/a.js", headers=script)).said == 200
    assert (await gateway.get("/data", headers=OWN)).said == REFUSED


@on_fake_clock
async def test_a_pages_scripts_get_data_but_no_documents(world):
    world.pages |= {"*": data(), "/a": Page(type="application/pdf"), "/b.pdf": Page(type=BYTES)}
    gateway = await after_page(world, "https://a.test/start")
    said = [(await gateway.get(path, headers=OWN)).said for path in ("/data", "/a", "/b.pdf")]
    assert said == [200, REFUSED, REFUSED]
    assert (await gateway.get("/cart", headers=OWN, method="POST")).said == 200


@pytest.mark.parametrize(
    ("site", "headers", "method"),
    [
        ("a.test", ASSET, "POST"),
        ("a.test", ASSET | {"X-HTTP-Method-Override": "DELETE"}, "GET"),
        ("b.test", ASSET | {"Sec-Fetch-Site": "cross-site"}, "POST"),
        ("b.test", OTHER, "POST"),
    ],
)
@on_fake_clock
async def test_a_write_that_no_page_was_asked_for_is_never_sent(world, site, headers, method):
    gateway = await after_page(world, f"https://{site}/start")
    result = await gateway.get("/cart", headers=headers, method=method)
    assert result.said == REFUSED
    assert not world.arrivals("/cart")
    assert "reached the site" not in result.refusal.detail


@on_fake_clock
async def test_another_sites_page_writes_where_robots_or_a_preflight_lets_it(world):
    world.pages |= {"*": data(**CORS), "/cart": Page(204, type=None)}
    gateway = await after_page(world, "https://b.test/start")
    assert (await gateway.get("/start/log", headers=OTHER, method="POST")).call.kind == "asset"
    preflight = OTHER | {"Access-Control-Request-Method": "POST"}
    for path, said in (("/api", 200), ("/cart", REFUSED)):
        await gateway.get(path, headers=preflight, method="OPTIONS")
        assert (await gateway.get(path, headers=OTHER, method="POST")).said == said


@pytest.mark.parametrize(
    ("path", "headers", "page", "outcome"),
    [
        ("/a", ASSET, Page(), "robots"),
        ("/a", ASSET, data(), "robots"),
        ("/a/info/refs", {}, data(), "robots"),
        ("/start/a", ASSET, Page(), "rate_limited"),
    ],
)
@on_fake_clock
async def test_a_refusal_says_that_the_site_was_reached(world, path, headers, page, outcome):
    world.pages["*"] = page
    gateway = await after_page(world, "https://a.test/start", SLOW)
    await gateway.get("/start")
    refusal = (await gateway.get(path, headers=headers, after=1)).refusal
    assert refusal.outcome == outcome
    assert outcome != "robots" or refusal.upstream_status == 200
    assert refusal.detail.count("reached the site") == 1
