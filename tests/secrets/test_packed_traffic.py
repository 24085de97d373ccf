"""Streams and parallel downloads from a host with a secret."""

import asyncio
import base64
import bz2
import gzip
import json
import lzma
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from aiohttp import web

from gateway.util.zstd import zstd
from tests.leaks.test_archives import b64, zipped
from tests.secrets.test_packed import BYTES, FILES, KEY, LOG, STARS, noise

MIB = 2**20


@pytest.fixture(scope="module")
def keeper(make_module_gateway):
    policy = {
        "secrets": [{"hosts": ["api.test"], "header": "X-Key", "env": "API_KEY"}],
        "limits": {"kept_bodies": "48MiB"},
    }
    made = make_module_gateway(policy, env={"API_KEY": KEY})
    yield made
    assert "Traceback" not in made.output


def one_by_one(keeper, api, media, messages):
    """What the agent gets, where the site sends each message only once the last has arrived."""
    arrived = threading.Semaphore(0)

    @api.route("/stream")
    async def stream(request):
        await (response := web.StreamResponse(headers={"Content-Type": media})).prepare(request)
        for message in messages:
            await response.write(message)
            await asyncio.to_thread(arrived.acquire, timeout=20)
        return response

    with keeper.client().stream("GET", api.url("/stream"), timeout=10) as response:
        pieces = response.iter_raw()
        for message in messages:
            got = b""
            while len(got) < len(message):
                got += next(pieces)
            yield got
            arrived.release()


def framed(message):
    return b"\0" + len(message).to_bytes(4) + message


SIGNS = [b"UEsDB", b"H4sIA", b"KLUv/", b"JVBERi0", b"%PDF-", b"BZh91AY&SY", b"PK\x03\x04"]
HALF = zstd.compress(base64.b32encode(noise(9000)))[:999]
ENCODED = [
    *(base64.b64encode(pack(LOG)) for _, pack in FILES.values()),
    base64.b64encode(HALF),
    base64.b64encode(bz2.compress(noise(9000))[:999]),
    base64.b64encode(gzip.compress(b"") + KEY[:2].encode()),
]
STREAMS = {
    "text/event-stream": lambda text: b"data: %b\n\n" % text,
    "application/x-ndjson": lambda text: b'{"text": "%b"}\n' % text,
    "application/grpc+proto": framed,
    "application/connect+proto": framed,
}


@pytest.mark.parametrize("media", STREAMS)
def test_each_message_of_a_stream_arrives_at_once(keeper, api, media):
    texts = [*ENCODED, *SIGNS, b"that is", b"the end"]  # the value starts with an s
    if STREAMS[media] is framed:
        texts[:0] = [gzip.compress(f"{LOG} sk_".encode())[:-8], b"", HALF]
    messages = list(map(STREAMS[media], texts))
    assert list(one_by_one(keeper, api, media, messages)) == messages


@pytest.mark.parametrize("media", STREAMS)
def test_a_stream_is_masked_and_cut_whatever_came_before(keeper, api, media):
    before = [base64.b64encode(HALF), b64(zipped({"a": noise(999)}, 0))[:200].encode()]
    texts = [*before, KEY.encode(), base64.b64encode(gzip.compress(f"{LOG}{KEY}".encode()))]
    got = one_by_one(keeper, api, media, list(map(STREAMS[media], texts)))
    for text in (*before, STARS.encode()):
        assert next(got) == STREAMS[media](text)
    with pytest.raises(httpx.RemoteProtocolError):
        next(got)


def test_the_start_of_one_archive_does_not_hide_the_next(keeper, api):
    files = {"preview": b64(HALF), "log": b64(gzip.compress(f"{LOG}{KEY}".encode()))}
    response = keeper.client().get(api.page("/", json.dumps(files), type=BYTES))
    assert response.json()["reason"] == "secret_in_archive"


def test_downloads_whose_windows_do_not_all_fit_take_turns(keeper, api):
    rest, clients = noise(2 * MIB), 8
    body = lzma.compress(
        bytes(9 * MIB) + rest, filters=[{"id": 33, "preset": 0, "dict_size": 2**23}]
    )
    everyone = asyncio.Barrier(clients)

    @api.route("/package")
    async def package(request):
        await (response := web.StreamResponse(headers={"Content-Type": BYTES})).prepare(request)
        await response.write(body[:9000])  # enough to fill the window
        await asyncio.wait_for(everyone.wait(), 20)
        await response.write_eof(body[9000:])
        return response

    def download(_):
        return keeper.client().get(api.url("/package")).content == body

    for _ in range(2):  # the first round must give all of its memory back
        with ThreadPoolExecutor(clients) as pool:
            assert all(pool.map(download, range(clients)))


def test_one_whose_window_can_never_fit_is_told_why(keeper, api):
    window = {zstd.CompressionParameter.window_log: 26}
    url = api.page("/", zstd.compress(bytes(50 * MIB), options=window), type=BYTES)
    assert keeper.client().get(url).json()["reason"] == "overloaded"
