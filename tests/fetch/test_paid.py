import base64
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from gateway.model.outcome import Outcome
from tests.fetch.calls import fetch, ok, refused
from tests.fetch.extract.samples import ARTICLE, SHELL, WALL
from tests.harness import wait_for

POLICY = {
    "identity": {"url": "https://agents.test"},
    "payments": {"budget": "USD 5/day", "ask_above": "USD 1", "pay_per_crawl": True},
}


@pytest.fixture(scope="module")
def buyer(make_module_gateway):
    return make_module_gateway(POLICY)


def sell(origin, path, body, status=200, **headers):
    def answer(request):
        if "crawler-exact-price" not in request.headers:
            return web.Response(status=402, headers={"crawler-price": "USD 0.01"})
        sent = {"Content-Type": "text/html", "crawler-charged": "USD 0.01"}
        sent |= {name.replace("_", "-"): value for name, value in headers.items()}
        data = body.encode() if isinstance(body, str) else body
        return web.Response(body=data, status=status, headers=sent)

    origin.route(path, answer)
    return origin.url(path)


def charges(origin):
    return [seen.path for seen in origin.requests() if "crawler-exact-price" in seen.headers]


def test_nothing_about_the_same_page_pays_again(buyer, origin):
    url = sell(origin, "/report", ARTICLE)
    with ThreadPoolExecutor(3) as pool:
        twins = list(pool.map(lambda _: ok(fetch(buyer, url, max_chars=50)), range(3)))
    assert sorted(page["cached"] for page in twins) == [False, True, True]
    assert all(page["paid"] and page["labels"]["Doorstep-Paid"] == "USD 0.01" for page in twins)
    for fields in ({"offset": 50}, {"format": "text"}, {"render": "always"}, {"session": "mine"}):
        assert "pilots" in ok(fetch(buyer, url, **fields))["text"]
    buyer.stop()
    buyer.start()
    page = ok(fetch(buyer, url, format="html"))
    assert (page["text"], page["kept_until"]) == (ARTICLE, twins[0]["kept_until"])
    assert (charges(origin), len(origin.requests())) == (["/report"], 2)

    assert not ok(fetch(buyer, url, agent="other"))["cached"]
    buyer.write_policy({"sites": [{"match": [origin.host], "access": "deny"}]}, "60-deny.yaml")
    refused(fetch(buyer, url), "denied")


@pytest.mark.parametrize(
    ("body", "type", "format", "said"),
    [
        (WALL.encode(), "text/html", "markdown", "wall"),
        (SHELL.encode(), "text/html", "html", "needs_js"),
        (b"\x89PNG\0\1", "image/png", "base64", "unsupported_type"),
        (b"%PDF-1.7 damaged", "application/pdf", "base64", "cut_off"),
        (b'{"rows": [1,', "application/json", "text", "cut_off"),
    ],
    ids=range(5),
)
def test_what_was_bought_is_delivered(buyer, origin, body, type, format, said):
    url = sell(origin, "/thing", body, Content_Type=type)
    for _ in range(2):
        page = ok(fetch(buyer, url))
        assert (page["format"], page["classified"]) == (
            format,
            said if said in set(Outcome) else None,
        )
        assert f"`{said}`" in page["note"]
    if format != "markdown":
        assert (base64.b64decode if format == "base64" else str.encode)(page["text"]) == body
    assert charges(origin) == ["/thing"]


def test_a_paid_redirect_is_bought_once(buyer, origin):
    url = sell(origin, "/buy", "", 303, Location="/download")
    origin.page("/download", ARTICLE)
    assert ok(fetch(buyer, url))["paid"]
    origin.page("/download", "The link has expired.", 410)
    assert "pilots" in ok(fetch(buyer, url, format="text"))["text"]
    assert charges(origin) == ["/buy"]
    refused(fetch(buyer, origin.url("/download")), "not_found")


def test_a_paid_redirect_to_a_paid_page_does_not_pay_twice(buyer, origin):
    url = sell(origin, "/first", "", 302, Location=sell(origin, "/second", ARTICLE))
    for _ in range(2):
        problem = refused(fetch(buyer, url), "payment")
        assert (problem["url"], problem["already_paid"]) == (origin.url("/second"), url)
    assert charges(origin) == ["/first"]


def test_a_purchase_outlives_the_client_that_left(buyer, origin):
    left = threading.Event()

    async def slowly(request):
        if "crawler-exact-price" not in request.headers:
            return web.Response(status=402, headers={"crawler-price": "USD 0.01"})
        response = web.StreamResponse(headers={"Content-Type": "text/markdown"})
        await response.prepare(request)
        await response.write(b"# Start")
        await origin.loop.run_in_executor(None, left.wait, 30)
        await response.write(b" and end")
        return response

    origin.route("/slow", slowly)
    body = b'{"url": "%b"}' % origin.url("/slow").encode()
    with buyer.socket() as sock:
        sock.sendall(
            b"POST /v1/fetch HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %b\r\n"
            b"Content-Length: %d\r\n\r\n%b" % (buyer.token().encode(), len(body), body)
        )
        wait_for(lambda: buyer.metric("doorstep_fetch_bytes", use="in_progress"))
    buyer.sync()
    left.set()
    assert ok(fetch(buyer, origin.url("/slow")))["text"] == "# Start and end"
    assert charges(origin) == ["/slow"]


def test_limits_never_cost_a_purchase(buyer, origin):
    try:
        buyer.write_policy({"fetch": {"max_size": "100B", "memory": "100B"}}, "60-small.yaml")
        assert ok(fetch(buyer, sell(origin, "/big", ARTICLE)))["paid"]
        buyer.write_policy({"fetch": {"keep_paid_size": "100B"}}, "60-small.yaml")
        problem = refused(fetch(buyer, sell(origin, "/more", ARTICLE)), "payment")
        assert "fetch.keep_paid_size" in problem["mend"]
        assert ok(fetch(buyer, origin.url("/big")))["cached"]
        assert charges(origin) == ["/big"]
    finally:
        buyer.write_policy({}, "60-small.yaml")


def test_the_start_of_a_page_over_the_limit_is_kept_for_one_who_asks(buyer, origin):
    url = sell(origin, "/huge", "0123456789" * 20, Content_Type="text/plain")
    try:
        buyer.write_policy({"fetch": {"max_paid_size": "100B"}}, "60-small.yaml")
        assert "`partial: true`" in refused(fetch(buyer, url), "error", "too_large")["note"]
        page = ok(fetch(buyer, url, partial=True))
        assert (page["text"], page["partial"]) == ("0123456789" * 10, "too_large")
        assert "The rest is missing" in page["note"]
        refused(fetch(buyer, url), "approval")
        assert charges(origin) == ["/huge"]
    finally:
        buyer.write_policy({}, "60-small.yaml")


def test_a_page_cut_short_is_kept_until_the_whole_is_bought(buyer, origin):
    sent = ["Start and mid", "Start", "Start and middle and end"]

    async def answer(request):
        if "crawler-exact-price" not in request.headers:
            return web.Response(status=402, headers={"crawler-price": "USD 0.01"})
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        response.content_length = len(sent[-1])
        response.force_close()
        await response.prepare(request)
        await response.write(sent.pop(0).encode())
        return response

    origin.route("/cut", answer)
    url = origin.url("/cut")
    for _ in range(2):
        assert refused(fetch(buyer, url), "error", "body_cut_short")["partial"]
        assert ok(fetch(buyer, url, partial=True))["text"] == "Start and mid"
        ticket = refused(fetch(buyer, url), "approval")["approval_id"]
        buyer.operator.post(f"/api/approvals/{ticket}/approve").raise_for_status()
    for fields in ({}, {"partial": True}):
        page = ok(fetch(buyer, url, **fields))
        assert (page["text"], page["partial"]) == ("Start and middle and end", None)


def test_a_style_sheet_is_never_bought(buyer, origin):
    sheet = sell(origin, "/site.css", "p{display:none}", Content_Type="text/css")
    page = ok(fetch(buyer, origin.page("/", f"<link rel=stylesheet href={sheet}>{ARTICLE}")))
    assert page["unread_sheets"] == 1 and origin.requests("/site.css") and not charges(origin)
