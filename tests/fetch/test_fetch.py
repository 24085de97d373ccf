import gzip
import threading
import time
from contextlib import ExitStack

import brotli
import psutil
import pytest
from aiohttp import web

from gateway.approvals import tickets
from gateway.auth import agents
from gateway.doors.rest.openapi import Problem
from gateway.policy.schema.approvals import Approvals
from tests.fetch.calls import fetch, ok, refused
from tests.fetch.extract.samples import ARTICLE, PARAGRAPHS, SHELL, WALL, pdf
from tests.harness import wait_for

LONG = "".join(f"Line {n} of the log, é.\n" for n in range(300))


def test_an_article_with_its_signals(gateway, origin):
    origin.robots("User-agent: *\nContent-Signal: ai-train=no\nAllow: /")
    url = origin.page(
        "/story", gzip.compress(ARTICLE.encode()), headers={"Content-Encoding": "gzip"}
    )
    response = fetch(gateway, url + "#top")
    page = ok(response)
    assert (page["url"], page["status"], page["title"]) == (url, 200, "The moving sandbank")
    assert PARAGRAPHS[7] in page["text"] and "Section 1" not in page["text"]
    assert (page["truncated"], page["next_offset"], page["untrusted"]) == (False, None, True)
    assert page["links"][0] == {"url": origin.url("/charts/2026"), "text": "new chart"}
    assert page["signals"] == {"ai-train": "no"}
    record = gateway.decision(response)
    assert (record["door"], record["outcome"]) == ("fetch", "ok")
    [seen] = origin.requests()
    assert seen.headers["Accept"].startswith("text/markdown")
    assert "Doorstep" in seen.headers["User-Agent"] and "Authorization" not in seen.headers

    assert ok(fetch(gateway, url, format="html"))["text"] == ARTICLE
    assert "markdown" not in origin.requests()[-1].headers["Accept"]


@pytest.mark.parametrize(
    ("body", "type", "format", "text"),
    [
        ("# Tides", "text/markdown", "markdown", "# Tides"),
        ('{"error": "captcha"}', "application/json", "json", '{"error": "captcha"}'),
        ("潮汐表".encode("gbk"), "text/plain; charset=gbk", "text", "潮汐表"),
        (pdf("High water"), "application/pdf", "text", "High water"),
        (pdf("High water"), "application/octet-stream", "text", "High water"),
    ],
    ids=range(5),
)
def test_other_types(gateway, origin, body, type, format, text):
    page = ok(fetch(gateway, origin.page("/f", body, type=type)))
    assert (page["format"], page["text"]) == (format, text)


@pytest.mark.parametrize(
    ("status", "body", "outcome", "ours"),
    [
        (200, WALL, "wall", 403),
        (403, "Checking you out", "wall", 403),
        (401, "Checking you out", "login", 403),
        (410, "Checking you out", "not_found", 404),
        (429, "Checking you out", "rate_limited", 429),
        (500, "Checking you out", "error", 502),
        (200, SHELL, "needs_js", 422),
    ],
    ids=range(7),
)
def test_what_is_not_content_carries_no_page_text(gateway, origin, status, body, outcome, ours):
    url = origin.page("/p", body, status, {"Retry-After": "77"} if status == 429 else {})
    response = fetch(gateway, url, render="never")
    problem = Problem(**refused(response, outcome))
    assert (response.status_code, problem.upstream_status) == (ours, status)
    assert (problem.source, problem.url) == ("site", url)
    assert "Checking" not in response.text
    assert gateway.decision(response)["outcome"] == outcome
    if status == 429:
        assert 0 < problem.retry_after == int(response.headers["Retry-After"]) <= 77


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        (b"\x89PNG", {"type": "image/png"}, "unsupported_type"),
        (b"\0" * 5000, {"type": "application/octet-stream"}, "unsupported_type"),
        (" \n", {"type": "text/markdown"}, "empty"),
        (gzip.compress(LONG.encode())[:-30], {"headers": {"Content-Encoding": "gzip"}}, "cut_off"),
        (ARTICLE, {"status": 206}, "cut_off"),
        (ARTICLE, {"headers": {"Content-Encoding": "compress"}}, "bad_encoding"),
        ("", {"status": 304}, "no_content"),
        ("", {"status": 302, "headers": {"Location": "file:///notes.txt"}}, "bad_redirect"),
    ],
    ids=range(8),
)
def test_unusable_bodies(gateway, origin, body, options, reason):
    response = fetch(gateway, origin.page("/p", body, **options))
    assert refused(response, "error")["reason"] == gateway.decision(response)["reason"] == reason


@pytest.mark.parametrize("body", ["", "<html><body> </body></html>"])
def test_an_empty_page_is_never_ok(gateway, origin, body):
    refused(fetch(gateway, origin.page("/p", body), format="html"), "error")


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 9999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nfff\r\n"]
)
def test_a_body_cut_short_is_never_ok(gateway, raw_origin, framing):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"
    site = raw_origin(lambda sock, _: sock.sendall(head + framing + ARTICLE.encode()))
    assert "pilots" not in str(refused(fetch(gateway, site.url()), "error"))


def test_oversize_input_is_refused_before_it_is_read(gateway, origin, raw_origin):
    bomb = brotli.compress(b"a" * 100_000_000, quality=1)
    url = origin.page("/bomb", bomb, headers={"Content-Encoding": "br"}, type="text/plain")
    assert "fetch.max_size" in refused(fetch(gateway, url), "error", "too_large")["detail"]

    def announce(sock, _head):
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: application/pdf\r\n")
        sock.sendall(b"Content-Length: 9000000000\r\n\r\n")
        sock.recv(1)

    refused(fetch(gateway, raw_origin(announce).url()), "error", "too_large")
    gateway.write_policy({"fetch": {"memory": "1KiB"}})
    assert fetch(gateway, origin.page("/log", LONG, type="text/plain")).status_code == 503
    assert gateway.metric("doorstep_fetch_bytes", use="in_progress") == 0


@pytest.mark.parametrize("sent", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nab"])
def test_a_slow_site_ends_at_the_time_limit(gateway, raw_origin, sent):
    gateway.write_policy({"fetch": {"timeout": "300ms"}})
    site = raw_origin(lambda sock, _: (sock.sendall(sent), sock.recv(1)))
    response = fetch(gateway, site.url())
    assert response.status_code == 504
    assert gateway.decision(response)["reason"] == "fetch_timeout"


def test_the_proxy_answers_while_a_page_is_extracted(gateway, origin):
    gateway.write_policy({"fetch": {"worker_time": "1s"}})
    url, answers = origin.page("/slow", "<p>a<br>b" * 400_000), []
    slow = threading.Thread(target=lambda: answers.append(fetch(gateway, url)))
    ok(fetch(gateway, origin.page("/first", ARTICLE)))  # so that a worker is waiting
    children = psutil.Process(gateway.process.pid).children()
    with ExitStack() as held_still:  # or the extraction could end before the test looks
        for worker in (one for one in children if "gateway.fetch.extract.worker" in one.cmdline()):
            worker.suspend()
            held_still.callback(worker.resume)
        slow.start()
        wait_for(lambda: gateway.metric("doorstep_fetch_bytes", use="in_progress") == 3_600_000)
        assert gateway.client().get(origin.page("/quick", "{}", type="application/json")).is_success
        assert not answers
    slow.join()
    assert refused(answers[0], "error")["reason"].startswith("extraction_")


def test_redirects_with_cookies_and_a_forwarding_page(gateway, origin):
    other = f"other-{origin.host}"
    end = origin.page("/end", ARTICLE, host=other)
    origin.page("/b", f'<meta http-equiv="refresh" content="0;url={end}">Redirecting')
    start = origin.page("/a", "", 302, {"Location": "b", "Set-Cookie": "seen=a/b=; Path=/"})
    page = ok(fetch(gateway, start))
    assert (page["url"], page["redirects"]) == (end, [start, origin.url("/b")])
    ok(fetch(gateway, origin.url("/b")))
    cookies = [seen.headers.get("Cookie") for seen in origin.requests()]
    assert cookies == [None, "seen=a/b=", None, None, None]


def test_every_hop_is_judged_afresh(gateway, origin):
    closed = f"closed-{origin.host}"
    gateway.write_policy({"sites": [{"match": [closed], "access": "deny"}]})
    origin.robots("User-agent: *\nDisallow: /private")
    for to, outcome in [(origin.url("/x", closed), "denied"), (origin.url("/private"), "robots")]:
        start = origin.page("/go", "", 301, {"Location": to})
        assert refused(fetch(gateway, start), outcome)["url"] == to
    assert {seen.path for seen in origin.requests()} == {"/go"}
    operator = origin.page("/op", "", 302, {"Location": f"{gateway.operator_url}/metrics"})
    refused(fetch(gateway, operator), "denied")


def test_a_redirect_loop(gateway, origin):
    url = origin.page("/loop", "", 307, {"Location": "/loop"})
    refused(fetch(gateway, url), "error", "too_many_redirects")
    assert len(origin.requests()) == 11


def test_slices_join_up_and_the_page_is_fetched_once(gateway, origin):
    final = origin.page("/log", LONG, type="text/plain")
    url = origin.page("/latest", "", 302, {"Location": final})
    page = ok(fetch(gateway, url, max_chars=3000))
    text = page["text"]
    assert "`offset: 3000`" in page["note"]
    for address in (url, final):
        assert page["truncated"]
        page = ok(fetch(gateway, address, max_chars=3000, offset=page["next_offset"]))
        text += page["text"]
    assert (text, page["truncated"], page["next_offset"], page["cached"]) == (
        LONG,
        False,
        None,
        True,
    )
    assert len(origin.requests("/log")) == 1
    refused(fetch(gateway, url, offset=len(LONG)), "error", "bad_offset")


def test_a_kept_page_is_one_agents_and_slices_of_two_versions_do_not_mix(gateway, origin):
    origin.route("/n", lambda _: web.Response(text=f"{len(origin.requests())}" * 50))
    url = origin.url("/n")
    first = ok(fetch(gateway, url, agent="ann", max_chars=10))
    assert ok(fetch(gateway, url, agent="bob", offset=10))["text"] == "2" * 40
    rest = {"agent": "ann", "offset": 10, "version": first["version"]}
    assert ok(fetch(gateway, url, **rest))["text"] == "1" * 40
    assert ok(fetch(gateway, url, agent="ann"))["text"] == "3" * 50
    refused(fetch(gateway, url, **rest), "error", "page_changed")


def test_kept_pages_are_bounded(gateway, origin):
    gateway.write_policy({"fetch": {"keep_size": "40KB"}})
    urls = [origin.page(f"/{n}", LONG, type="text/plain") for n in range(4)]
    for url in urls:
        ok(fetch(gateway, url, max_chars=10))
    assert 0 < gateway.metric("doorstep_fetch_bytes", use="slices") <= 40_000
    assert ok(fetch(gateway, urls[-1], offset=10))["cached"]
    assert "fetched anew" in ok(fetch(gateway, urls[0], offset=10))["note"]


def test_a_later_slice_obeys_policy_pause_and_revocation(gateway, origin):
    final = origin.page("/log", LONG, type="text/plain", host=f"cdn-{origin.host}")
    url, rest = origin.page("/go", "", 302, {"Location": final}), {"agent": "eve", "offset": 9}
    ok(fetch(gateway, url, agent="eve", max_chars=9))
    for host, access, outcome in [
        (origin.host, "deny", "denied"),
        (f"cdn-{origin.host}", "deny", "denied"),
        (origin.host, "ask", "approval"),
    ]:
        gateway.write_policy({"sites": [{"match": [host], "access": access}]})
        response = fetch(gateway, url, **rest)
        refused(response, outcome)
        assert gateway.decision(response)["outcome"] == outcome
    gateway.write_policy({})
    assert ok(fetch(gateway, url, **rest))["cached"]
    with gateway.transaction() as conn:
        agents.set_paused(conn, "eve", True)
    refused(fetch(gateway, url, **rest), "denied", "paused")
    with gateway.transaction() as conn:
        agents.revoke(conn, "eve")
    assert fetch(gateway, url, **rest).status_code == 401


def test_one_approval_covers_a_pages_slices(gateway, origin):
    gateway.write_policy({"sites": [{"match": [origin.host], "access": "ask"}]})
    url = origin.page("/log", LONG, type="text/plain")
    ticket = refused(fetch(gateway, url), "approval")["approval_id"]
    with gateway.transaction() as conn:
        tickets.decide(conn, ticket, True, "me", None, Approvals(), time.time())
    ok(fetch(gateway, url, max_chars=9))
    assert ok(fetch(gateway, url, offset=9))["text"] == LONG[9:]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"", "Invalid JSON"),
        (b"[]", "object"),
        (b"{}", "'url': Field required"),
        (b'{"url": "ftp://a.test/"}', "http://"),
        (b'{"url": "https://a.test/", "format": "pdf"}', "'markdown', 'text' or 'html'"),
        (b'{"url": "https://a.test/", "maxChars": 5}', "max_chars"),
        (b'{"url": "https://a.test/", "offset": -1}', "offset"),
        (b'{"url": "https://a.test/", "session": "a", "render": "never"}', "browser"),
    ],
)
def test_bad_requests_name_their_fault(gateway, body, named):
    response = gateway.api().post("/v1/fetch", content=body)
    assert response.status_code == 400 and named in response.json()["detail"]


def test_check_asks_the_site_only_for_robots_txt(gateway, origin):
    origin.robots("User-agent: *\nDisallow: /private")
    rule = {"match": [origin.host], "paths": ["/bank"], "access": "ask"}
    gateway.write_policy({"sites": [rule]})
    answers = [
        gateway.api().post("/v1/check", json={"url": origin.url(path)}).json()
        for path in ("/open", "/private", "/bank")
    ]
    assert [answer["outcome"] for answer in answers] == ["ok", "robots", "approval"]
    assert "approval_id" not in answers[2] and not origin.requests()


def test_a_teaser_is_read_only_on_request_and_is_never_cached(gateway, origin):
    teaser = f"<title>Sand</title><h1>The moving sandbank</h1><p>{PARAGRAPHS[0]}</p>"
    teaser += "<p>Subscribe to continue reading</p>"
    url = origin.page("/story", teaser, headers={"Cache-Control": "max-age=60"})
    response = fetch(gateway, url, partial=True)
    page = ok(response)
    assert PARAGRAPHS[0] in page["text"] and "before a paywall" in page["note"]
    assert (page["classified"], gateway.decision(response)["outcome"]) == ("paywall", "paywall")

    problem = fetch(gateway, url).json()
    assert problem["outcome"] == "paywall" and "`partial: true`" in problem["mend"]
    assert len(origin.requests()) == 2
    wall = fetch(gateway, origin.page("/wall", WALL), partial=True)
    assert wall.json()["outcome"] == "wall"
