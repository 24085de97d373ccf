"""`fetch.memory` bounds what fetches hold, and no agent can take it from the rest."""

import gc
import json
import socket
import weakref
from contextlib import ExitStack

import brotli
import pytest

from gateway.fetch.extract.document import JUDGED
from gateway.fetch.service import _drop_frames
from gateway.walls.page import read_page
from tests.fetch.calls import fetch, ok, refused
from tests.harness import wait_for
from tests.harness.origin import read_head

MB = 1_000_000


def begin(gateway, stack, agent, **fields):
    """Ask for a fetch, and read nothing."""
    sock, body = stack.enter_context(socket.socket()), json.dumps(fields)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    sock.settimeout(30)
    sock.connect(("127.0.0.1", gateway.port))
    head = f"POST /v1/fetch HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {gateway.token(agent)}"
    sock.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    return sock


def held(gateway):
    return gateway.metric("doorstep_fetch_bytes", use="in_progress")


def test_stalled_fetches_leave_half_for_other_agents(gateway, origin, raw_origin):
    def stall(sock, _head):
        sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\n" + b"a" * MB)
        sock.recv(1)

    gateway.write_policy({"fetch": {"memory": "8MB"}})
    url = raw_origin(stall, tls=False).url()
    page = origin.page("/", "b" * 900_000, type="text/plain")
    with ExitStack() as stack:
        for count in range(1, 5):
            begin(gateway, stack, "hog", url=f"{url}?{count}")
            wait_for(lambda count=count: held(gateway) == count * MB)
        problem = refused(fetch(gateway, page, "hog"), "error", "overloaded")
        assert "hog has its share" in problem["detail"] and "fetch.memory" in problem["mend"]
        assert ok(fetch(gateway, page))["total_chars"] == 900_000
    wait_for(lambda: held(gateway) == 0)


def test_text_counts_at_its_size_in_memory(gateway, origin):
    gateway.write_policy({"fetch": {"memory": "6MB"}})
    ok(fetch(gateway, origin.page("/narrow", "a" * MB, type="text/plain")))
    wide = origin.page("/wide", "a" * MB + "🌊", type="text/plain; charset=utf-8")
    refused(fetch(gateway, wide), "error", "overloaded")


def test_a_decompressors_window_counts(gateway, origin):
    gateway.write_policy({"fetch": {"memory": "16MB"}})
    for bits, status in (18, 200), (24, 503):
        body, coding = brotli.compress(b"a" * MB, quality=5, lgwin=bits), {"Content-Encoding": "br"}
        url = origin.page(f"/{bits}", body, headers=coding, type="text/plain")
        assert fetch(gateway, url).status_code == status


def test_a_reply_counts_until_its_client_has_read_it(gateway, origin):
    gateway.write_policy({"fetch": {"memory": "64MB", "max_slice": 2 * MB}})
    url = origin.page("/", "a\x01" * MB, type="text/plain")  # 7 MB as JSON: no socket takes it all
    with ExitStack() as stack:
        heads = [
            read_head(begin(gateway, stack, "deaf", url=url, max_chars=2 * MB)) for _ in range(3)
        ]
        assert [head[9:12] for head in heads] == [b"200", b"200", b"503"]
        ok(fetch(gateway, url))
    wait_for(lambda: held(gateway) == 0)


def test_one_agents_pages_do_not_push_out_anothers(gateway, origin):
    gateway.write_policy({"fetch": {"keep_size": "1MB"}})
    url = origin.page("/", "a" * 100_000, type="text/plain")
    ok(fetch(gateway, url, "quiet"))
    for number in range(6):
        ok(fetch(gateway, f"{url}?{number}", "hog"))
    assert ok(fetch(gateway, url, "quiet", offset=1))["cached"]


def test_a_failed_fetch_frees_its_page_without_the_collector():
    class Page:
        pass

    def fail(page):
        cause = KeyError()
        raise cause

    def failed(page):
        try:
            fail(page)
        except KeyError:
            raise ValueError from None

    with pytest.raises(ValueError) as caught:
        failed(page := Page())
    error, alive = caught.value, weakref.ref(page)
    gc.disable()
    try:
        del page, caught
        _drop_frames(error)
        assert alive() is None
    finally:
        gc.enable()


def test_the_classifier_knows_that_a_page_cut_for_it_is_not_whole():
    assert not read_page("<!--" + " " * (JUDGED - 7) + "-->").whole
