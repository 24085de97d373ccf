"""Sites and callers that are less than exact."""

import pytest

from tests.fetch.calls import fetch, ok, refused
from tests.fetch.extract.samples import PARAGRAPHS, WALL

START = f"<html><title>Tides</title><body><article><p>{PARAGRAPHS[0]}<p>{PARAGRAPHS[1]}"


def old_site(raw_origin, page, status=200):
    """HTTP/1.0, with no length: the body ends with the connection."""

    def script(sock, head):
        if b"/robots.txt" in head:
            sock.sendall(b"HTTP/1.0 404 Not Found\r\n\r\n")
        else:
            sock.sendall(f"HTTP/1.0 {status} OK\r\nContent-Type: text/html\r\n\r\n{page}".encode())

    return raw_origin(script, tls=False).url()


@pytest.mark.parametrize(
    ("page", "status", "reason"), [(START, 200, "cut_off"), ("", 204, "empty")], ids=["cut", "204"]
)
def test_a_body_of_no_stated_length_that_is_not_whole(gateway, raw_origin, page, status, reason):
    refused(fetch(gateway, old_site(raw_origin, page, status)), "error", reason)


@pytest.mark.parametrize("end", ["</article>", "</body>", "</HTML>"])
def test_end_tags_that_a_page_may_leave_out(gateway, raw_origin, end):
    assert PARAGRAPHS[1] in ok(fetch(gateway, old_site(raw_origin, START + end)))["text"]


def test_a_stated_length_is_believed(gateway, origin):
    assert PARAGRAPHS[1] in ok(fetch(gateway, origin.page("/", START)))["text"]


def test_null_is_the_default_and_render_takes_false(gateway, origin):
    page = ok(fetch(gateway, origin.page("/", START), format=None, offset=None, render=False))
    assert (page["format"], page["offset"], page["rendered"]) == ("markdown", 0, False)


def test_a_refusal_says_in_words_what_came(gateway, origin):
    problem = refused(fetch(gateway, origin.page("/", WALL)), "wall")
    assert problem["detail"].startswith("The site answered 200 with a bot check or block")


def test_a_redirect_that_must_wait_says_where_to_go_on(gateway, origin):
    origin.robots("User-agent: *\nCrawl-delay: 600")
    moved = origin.page("/old", "", 301, {"Location": "/new"})
    problem = refused(fetch(gateway, moved), "rate_limited", "crawl_delay")
    assert problem["url"] == origin.url("/new") and "fetch `url` itself" in problem["note"]
    assert "`url`" not in refused(fetch(gateway, moved), "rate_limited")["note"]


def test_robots_txt_is_named_only_where_it_is_the_cause(gateway, origin):
    closed = f"{gateway.operator_url}/"
    assert "robots.txt" not in refused(fetch(gateway, closed), "denied")["detail"]
    origin.page("/robots.txt", "", 302, {"Location": closed})
    assert "robots.txt redirects" in refused(fetch(gateway, origin.url()), "denied")["detail"]
