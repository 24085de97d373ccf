"""A run of the proxy's benchmark is void unless each reply was signed for, and is content."""

import gzip
from contextlib import closing

import pytest

from benchmarks.proxy import contenders
from benchmarks.proxy.load import Client, Http2Client, hammer
from benchmarks.walls import Case
from gateway.walls.signatures import Head
from tests.fetch.extract.samples import SHELL


async def ask(way, path):
    with closing(await (Http2Client if way.http2 else Client).connect(way)) as client:
        return await hammer([client], [path], 0.05)


async def test_a_reply_that_is_unsigned_or_not_ok_voids_the_run(tmp_path):
    head = Head(200, {"content-type": "text/html"})
    shell = Case("", "needs_js", "", head, gzip.compress(SHELL.encode()))
    with contenders.origin(tmp_path, [shell]) as stage, contenders.doorstep(stage) as proxy:
        ways = (proxy.way, proxy.in_http2(stage))
        for way in ways:
            assert await ask(way, "/page.html")
            with pytest.raises(AssertionError, match=r"(?is) 200\b.*outcome: needs_js"):
                await ask(way, "/real/0")
        proxy.gateway.write_policy(contenders.ONLY_THE_ORIGIN)  # with no identity
        for way in ways:
            with pytest.raises(AssertionError, match=r"(?is) 200\b.*outcome: ok") as void:
                await ask(way, "/page.html")
            assert "x-signed" not in str(void.value).lower()
