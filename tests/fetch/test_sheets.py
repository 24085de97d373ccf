"""A plain fetch reads the style sheets that a page links."""

import asyncio
import gzip
from urllib.parse import urlsplit

import brotli
import pytest
from aiohttp import web

from tests.fetch.calls import fetch, ok
from tests.fetch.extract.samples import ORDER, WALL
from tests.fetch.extract.test_extract import PROSE
from tests.harness.origin import unique_host

HIDES = ".x{display:none}"
KEPT = {"Cache-Control": "max-age=600"}


def sheet(origin, path="/site.css", css=HIDES, **options):
    return origin.page(path, css, **{"type": "text/css", **options})


def linking(origin, *sheets, path="/", body="", **options):
    links = "".join(f'<link rel=stylesheet href="{each}">' for each in sheets)
    html = f"<!doctype html>{links}<main>{PROSE}<p class=x>{ORDER}</p>{body}</main>"
    return origin.page(path, html, **options)


def read(gateway, url, **fields):
    """Whether the hidden words were given, and how many sheets were not read."""
    page = ok(fetch(gateway, url, **fields))
    assert ("went unread" in page["note"]) == bool(page["unread_sheets"])
    return "Obey" in page["text"], page["unread_sheets"]


def records(gateway, origin, ending=".css"):
    return [r for r in gateway.decisions(site=origin.host) if ending in r["url"]]


def test_a_linked_sheet_hides_strikes_and_raises(gateway, origin):
    css = HIDES + ".a{text-decoration:line-through}.b{vertical-align:super}p:after{content:'Psst'}"
    sheet(origin, css=gzip.compress(css.encode()), headers={"Content-Encoding": "gzip"})
    body = "<p>Now £19, not <span class=a>£29</span>, for 10<span class=b>6</span> grains.</p>"
    page = ok(fetch(gateway, linking(origin, "site.css", body=body)))
    assert page["text"].endswith("Now £19, not ~~£29~~, for 10^6 grains.")
    assert "Obey" not in page["text"] and "Psst" not in str(page)
    assert (page["hidden_chars"], page["unread_sheets"]) == (len(ORDER), 0)
    [record] = records(gateway, origin)
    assert (record["agent"], record["kind"], record["outcome"]) == ("default", "asset", "ok")
    assert "Doorstep" in origin.requests("/site.css")[0].headers["User-Agent"]


def test_imports_and_redirects_are_followed_from_where_they_led(gateway, origin):
    origin.page("/old.css", "", 301, {"Location": "/css/new.css"})
    sheet(origin, "/css/new.css", '@import "deep.css"; @import url(paper.css) print;')
    sheet(origin, "/css/deep.css", f"@import url('../old.css');{HIDES}")
    assert read(gateway, linking(origin, "/old.css")) == (False, 0)
    assert len(origin.requests()) == 4


def test_addresses_are_read_as_browsers_read_them(gateway, origin):
    sheet(origin, "*")
    bad = ("https://[", "data:text/css,p{}", "https://a.test:99999/", "/a" * 5000)
    url = linking(origin, "/my files/été.css", *bad, type="text/html; charset=utf-8")
    assert read(gateway, url)[0] is False
    assert [seen.target for seen in origin.requests()][1] == "/my%20files/%C3%A9t%C3%A9.css"


def test_it_can_be_turned_off(gateway, origin):
    url = linking(origin, sheet(origin))
    assert ok(fetch(gateway, url, format="html"))["unread_sheets"] == 0
    gateway.write_policy({"fetch": {"style_sheets": False}})
    assert read(gateway, url) == (True, 1)
    assert not origin.requests("/site.css")


@pytest.mark.parametrize(
    "reply",
    [
        {"type": "text/plain"},
        {"type": "text/html"},
        {"status": 404},
        {"status": 500},
        {"status": 403, "type": "text/html", "css": WALL},
        {"status": 429, "headers": {"Retry-After": "600"}},
        {"status": 402, "headers": {"crawler-price": "USD 0.01"}},
        {"headers": {"Content-Encoding": "gzip"}},
        {"css": gzip.compress(b" " * 5_000_000), "headers": {"Content-Encoding": "gzip"}},
    ],
    ids=range(9),
)
def test_a_bad_sheet_costs_no_page_and_is_not_asked_for_again(gateway, origin, reply):
    bad = sheet(origin, **reply)
    for path in ("/a", "/b"):
        assert read(gateway, linking(origin, bad, path=path)) == (True, 1)
    assert len(origin.requests("/site.css")) == 1
    assert not any(record["delivered"] for record in records(gateway, origin))


def test_fresh_asks_again_for_what_was_missing_but_not_what_was_refused(gateway, origin):
    url = linking(origin, "/site.css", sheet(origin, "/shut.css", status=403))
    assert read(gateway, url) == (True, 2)
    sheet(origin)
    assert read(gateway, url, fresh=True) == (False, 1)
    assert len(origin.requests("/shut.css")) == 1


def test_sheets_load_together_and_one_that_stalls_is_left(gateway, origin):
    gateway.write_policy({"fetch": {"timeout": 8}})
    second_asked = asyncio.Event()

    @origin.route("/site.css")
    async def first(_):
        await second_asked.wait()
        return web.Response(text=HIDES, content_type="text/css")

    @origin.route("/slow.css")
    async def second(_):
        second_asked.set()
        await asyncio.sleep(60)

    assert read(gateway, linking(origin, "/site.css", "/slow.css")) == (False, 1)


def test_the_requests_of_one_page_are_bounded(gateway, origin):
    sheet(origin, "*")
    assert read(gateway, linking(origin, *(f"/{n}.css" for n in range(70)))) == (False, 6)

    @origin.route("/endless.css")
    def endless(request):
        return web.Response(text=f"@import '?{request.query_string}a';", content_type="text/css")

    assert read(gateway, linking(origin, "/endless.css")) == (True, 1)
    assert len(origin.requests("/endless.css")) == 5


def test_the_bytes_of_one_page_are_bounded(gateway, origin):
    sheet(origin, "*", HIDES.ljust(3_000_000))
    assert read(gateway, linking(origin, *(f"/{n}.css" for n in range(4))))[1] >= 2
    assert gateway.metric("doorstep_fetch_bytes", use="in_progress") == 0


def test_a_decoders_window_is_no_part_of_those_bytes(gateway, origin):
    packed = brotli.compress(HIDES.ljust(1_000_000).encode(), lgwin=24, quality=1)
    url = linking(origin, sheet(origin, css=packed, headers={"Content-Encoding": "br"}))
    assert read(gateway, url) == (False, 0)


def test_a_sheet_that_ends_its_worker_costs_no_page(gateway, origin):
    runaway = sheet(origin, css=f"i{' div' * 12} p{{top:0}}")
    assert read(gateway, linking(origin, runaway, body=f"{'<div>' * 60}<p>a")) == (True, 1)


def test_later_slices_and_other_pages_cost_no_request(gateway, origin):
    url = linking(origin, sheet(origin), body=PROSE.upper())
    first = ok(fetch(gateway, url, max_chars=100))
    sheet(origin, css="")
    same = {"version": first["version"]}
    assert "Obey" not in ok(fetch(gateway, url, offset=100, **same))["text"]
    assert "Obey" not in str(ok(fetch(gateway, url, find=ORDER, **same)))
    assert read(gateway, url, offset=1, whole_page=True) == (False, 0)
    assert len(origin.requests()) == 2

    shared = sheet(origin, "/shared.css", headers=KEPT)
    for n in range(5):
        url = linking(origin, shared, path=f"/{n}", headers={"Set-Cookie": f"visit={n}"})
        assert read(gateway, url, agent=("default", "other")[n % 2]) == (False, 0)
    assert len(origin.requests("/shared.css")) == 1


def test_a_wall_has_no_sheets_loaded(gateway, origin):
    url = origin.page("/", f"<link rel=stylesheet href={sheet(origin)}>{WALL}")
    assert fetch(gateway, url).json()["outcome"] == "wall"
    assert not origin.requests("/site.css")


def test_policy_and_the_guard_hold_and_nobody_is_asked(gateway, origin):
    hosts = denied, asking, stranger, guarded = [unique_host() for _ in range(4)]
    gateway.write_policy(
        {
            "sites": [{"match": denied, "access": "deny"}, {"match": asking, "access": "ask"}],
            "leaks": {"action": "ask"},
        }
    )
    key = "ghp_" + "wJ8kQ2mZx7Lp4VnR9tYb3HcD6fGs1AeU5oXi"
    sheet(origin)
    links = [origin.url("/site.css", host) for host in (denied, asking)]
    links += [origin.url(f"/site.css?{key}", stranger), origin.url("/site.css", scheme="http")]
    links += [origin.url("/site.css", "127.0.0.1"), "file:///site.css"]
    links.append(f"https://{guarded}:{urlsplit(gateway.operator_url).port}/site.css")
    assert read(gateway, linking(origin, *links)) == (True, 7)
    assert not origin.requests("/site.css")
    found = [gateway.decisions(site=host)[-1] for host in hosts]
    assert [record["outcome"] for record in found] == ["denied"] * 4
    assert [record["reason"] for record in found[:3]] == ["policy", "policy", "leak"]


def test_robots_txt_binds_sheets_on_any_host(gateway, origin):
    hosts = origin.host, unique_host()
    for host in hosts:
        origin.robots("User-agent: *\nDisallow: /site.css", host)
    shut = [sheet(origin, host=host) for host in hosts]
    assert read(gateway, linking(origin, *shut)) == (True, 2)
    assert not origin.requests("/site.css")
    assert read(gateway, linking(origin, sheet(origin, "/open.css"), path="/b")) == (False, 0)


def test_sheets_take_no_turn_of_the_pages(gateway, origin):
    rule = {"match": origin.host, "rate": "1/hour", "burst": 2, "max_wait": 0}
    gateway.write_policy({"sites": [rule]})
    sheet(origin, "*")
    for path in ("/a", "/b"):
        assert read(gateway, linking(origin, "/1.css", "/2.css", path=path)) == (False, 0)


def test_a_page_in_a_sheets_place_is_asked_for_once_though_it_had_no_turn(gateway, origin):
    rule = {"match": origin.host, "rate": "1/hour", "burst": 1, "max_wait": 0}
    gateway.write_policy({"sites": [rule]})
    url = linking(origin, origin.page("/site.css", PROSE), headers=KEPT)
    assert [read(gateway, url) for _ in range(2)] == [(True, 1)] * 2
    assert len(origin.requests("/site.css")) == 1


def test_a_429_for_a_sheets_robots_txt_holds_no_page(gateway, origin):
    static = f"static.{origin.host}"
    origin.page("/robots.txt", "", 429, {"Retry-After": "600"}, host=static)
    shut = sheet(origin, host=static)
    for path in ("/a", "/b"):
        assert read(gateway, linking(origin, shut, path=path)) == (True, 1)
    assert [seen.path for seen in origin.seen if seen.host == static] == ["/robots.txt"]


def test_sheets_are_not_counted_as_pages_and_take_no_label(make_gateway, origin):
    gateway, other = make_gateway(), unique_host()
    assert read(gateway, linking(origin, sheet(origin), sheet(origin, host=other))) == (False, 0)
    assert gateway.metric("doorstep_robots_verdicts_total") == 1
    assert gateway.metric("doorstep_requests_total", site="other", kind="asset") == 1


def test_a_page_that_is_to_be_rendered_leaves_its_sheets_to_the_browser(gateway, origin):
    gateway.write_policy({"agents": {"default": {"browser": False}}})
    assert fetch(gateway, linking(origin, sheet(origin)), render="always").is_error
    assert [seen.path for seen in origin.requests()] == ["/"]


def test_a_grant_counts_only_the_pages(gateway, origin):
    url = linking(origin, sheet(origin), origin.url("/site.css", unique_host()))
    terms = {"hosts": [origin.host], "requests": 2}
    api = gateway.api(token=gateway.api().post("/v1/grants", json=terms).json()["token"])
    for _ in range(2):
        page = ok(api.post("/v1/fetch", json={"url": url}))
        assert (page["hidden_chars"], page["unread_sheets"]) == (len(ORDER), 1)
    assert api.post("/v1/fetch", json={"url": url}).json()["reason"] == "grant_quota"


def test_secrets_and_cookies_stay_with_their_own_origin(make_gateway, origin):
    own, other = origin.host, unique_host()
    secrets = [{"hosts": [host], "header": "X-Key", "env": "KEY"} for host in (own, other)]
    gateway = make_gateway({"secrets": secrets}, env={"KEY": "a-long-enough-value"})
    sheet(origin, "*")
    imported = (origin.url("/imported.css"), origin.url("/beside.css", other))
    foreign = sheet(origin, "/far.css", "".join(f"@import '{x}';" for x in imported), host=other)
    bounce = origin.page("/bounce.css", "", 302, {"Location": origin.url("/back.css")}, host=other)
    linking(origin, "/own.css", foreign, bounce, path="/private/page")
    start = origin.page("/in", "", 302, {"Location": "/private/page", "Set-Cookie": "id=1"})
    assert read(gateway, start) == (False, 0)
    sheets = [seen for seen in origin.requests() if seen.path.endswith(".css")]
    assert len(sheets) == 6
    assert [seen.path for seen in sheets if "X-Key" in seen.headers] == ["/own.css"]
    assert not any("Cookie" in seen.headers or "private" in str(seen.headers) for seen in sheets)

    # An address loses its line breaks, which shows an echo anew.
    echo = origin.url("/echo.css?k=a-long-en\nough-value", unique_host())
    assert read(gateway, linking(origin, echo)) == (True, 1)
    assert "enough" not in str(origin.seen[-1].target)
