"""A secret in a file or a WebSocket of a host that it is not for."""

import asyncio
import base64
import bz2
import gzip
import hashlib
import re
import subprocess
import threading
import zlib
from types import SimpleNamespace
from unittest.mock import AsyncMock

import httpx
import pytest
from aiohttp import web
from websockets.sync.client import connect

from gateway.model.outcome import Refusal
from gateway.net.frames import make_frame
from gateway.secrets.frames import MaskedSocket
from gateway.secrets.mask import Mask, Stream
from gateway.secrets.packed import MessageGate, Watch
from gateway.util.time_slice import TimeSlice
from gateway.util.zstd import zstd
from tests.browser.agents import PATIENT
from tests.fetch.calls import fetch, ok
from tests.leaks.test_archives import widely, zipped
from tests.secrets.test_packed import BYTES, KEY, LOG, STARS, noise, plain_clones, slides

OTHER = "tk_Zr8Qw3Nm5Vb1Xc7Lk2Jh9Gf4"
SECRETS = [
    {"hosts": ["api.test"], "header": "X-Key", "env": "API_KEY"},
    {"hosts": ["api.test"], "header": "X-Word", "env": "WORD"},
    {"hosts": ["other.test"], "header": "X-Key", "env": "OTHER"},
]
POLICY, ENV = {"secrets": SECRETS} | PATIENT, {"API_KEY": KEY, "WORD": "sunflower", "OTHER": OTHER}


@pytest.fixture(scope="module")
def keeper(make_module_gateway):
    made = make_module_gateway(POLICY, env=ENV)
    yield made
    assert "Traceback" not in made.output


@pytest.fixture
def via(api, request):
    """Serves a body on another host, and gives the address that redirects there, and its own."""

    def serve(body, *more, host="files.test", **options):
        there = api.page(f"/{request.function.__name__}", body, *more, host=host, **options)
        return api.page("/artifact", "", 302, {"Location": f"{there}?sig=1"}), there

    return serve


def test_it_is_masked_after_a_redirect(keeper, via):
    headers = {"Content-Encoding": "gzip", "X-Meta": KEY}
    url, _ = via(gzip.compress(f"{LOG}{KEY} sunflower".encode()), 200, headers, type=BYTES)
    response = keeper.client(follow_redirects=True).get(url)
    assert (response.text, response.headers["X-Meta"]) == (f"{LOG}{STARS} sunflower", STARS)


@pytest.mark.parametrize("host", ["files.test", "other.test"])
def test_and_with_none_whatever_its_type(keeper, api, host):
    client = keeper.client()
    for media in (BYTES, "multipart/mixed; boundary=a", "image/png", "application/x-tar", "a/b"):
        url = api.page("/apart", f"{LOG}{KEY} sunflower", type=media, host=host)
        assert client.get(url).text == f"{LOG}{STARS} sunflower"
    url = api.page("/apart.zip", zipped({"log": LOG + KEY}), type="application/zip", host=host)
    assert client.get(url).json()["reason"] == "secret_in_archive"


def test_a_client_that_resumes_a_withheld_archive_does_not_get_the_rest(keeper, api, tmp_path):
    data = gzip.compress(noise(2 * 2**20) + f"{LOG}{KEY}".encode(), 1)
    (file := tmp_path / "logs").write_bytes(data)
    api.route("/logs", lambda _: web.FileResponse(file), host="files.test")
    copy = tmp_path / "copy"
    command = ["curl", "-q", "-s", "--cacert", keeper.ca_file, "-x", keeper.proxy_url(), "-C", "-"]
    for link in ("/logs?sig=1", "/logs?sig=2"):
        url = api.url(link, host="files.test")
        assert subprocess.run([*command, "-o", copy, url], env={"PATH": "/usr/bin:/bin"}).returncode
    got = zlib.decompressobj(31).decompress(copy.read_bytes())
    assert len(got) > 2**20 and KEY.encode() not in got


@pytest.mark.parametrize("tagged", [True, False])
def test_by_whatever_header_but_other_files_there_can_be_resumed(keeper, api, tagged):
    files = {"clean": zipped({"log": LOG}), "telling": zipped({"log": LOG + KEY})}

    @api.route("/blob", host="files.test")
    def blob(request):
        size = len(data := files[name := request.query["id"]])
        start = int(request.headers["x-ms-range"][6:-1])
        headers = {"Content-Range": f"bytes {start}-{size - 1}/{size}", "Content-Type": BYTES}
        headers |= {"ETag": f'"{name}"'} if tagged else {}
        return web.Response(status=206, body=data[start:], headers=headers)

    def get(name, start):
        url = api.url(f"/blob?id={name}", host="files.test")
        return keeper.client().get(url, headers={"x-ms-range": f"bytes={start}-"})

    assert [get("telling", at).json()["reason"] for at in (0, 99)] == ["secret_in_archive"] * 2
    assert get("clean", 99).content == files["clean"][99:]


RESUMED = {  # the whole reply's headers, then the part's query and headers
    "another ETag": ({"ETag": '"a"'}, "sig=2", {"ETag": '"b"'}),
    "an ETag on the whole alone": ({"ETag": '"a"'}, "sig=2", {}),
    "on the part alone": ({}, "sig=2", {"ETag": '"a"'}),
    "a coding on the whole alone": ({"Content-Encoding": "gzip"}, "sig=2", {}),
    "it has grown": ({}, "sig=1", {"Content-Range": "bytes 20-24/99999"}),
    "no whole length": ({}, "sig=2", {"Content-Range": "bytes 20-24/*"}),
    "several parts": ({}, "sig=2", {"Content-Range": "", "Content-Type": "multipart/byteranges"}),
}


@pytest.mark.parametrize("case", RESUMED)
def test_nor_however_its_site_describes_the_rest(keeper, api, case):
    (whole, query, part), data = RESUMED[case], zipped({"log": LOG + KEY})
    path, body = f"/{case.replace(' ', '-')}", gzip.compress(data) if "coding" in case else data
    url = api.page(path, body, 200, whole, type=BYTES, host="files.test")
    assert keeper.client().get(f"{url}?sig=1").json()["reason"] == "secret_in_archive"
    headers = {"Content-Type": BYTES, "Content-Range": f"bytes 20-24/{len(data)}"} | part
    rest = {"status": 206, "body": data[20:25], "headers": {k: v for k, v in headers.items() if v}}
    api.route(path, lambda _: web.Response(**rest), host="files.test")
    response = keeper.client().get(f"{url}?{query}", headers={"Range": "bytes=20-24"})
    assert response.json()["reason"] == "secret_in_archive"


def test_a_part_that_would_not_fit_the_decoded_start_is_refused(keeper, api):
    headers = {"Content-Encoding": "br", "Content-Range": "bytes 5-9/10"}
    url = api.page("/a.br", "56789", 206, headers, type=BYTES, host="files.test")
    asked = {"Range": "bytes=5-", "Accept-Encoding": "identity"}
    assert keeper.client().get(url, headers=asked).json()["reason"] == "unmaskable_reply"


def test_the_cache_gives_no_decoded_copy_to_a_client_that_stores_the_coding(keeper, api):
    headers = {"Content-Encoding": "gzip", "Cache-Control": "max-age=600"}
    data, client = gzip.compress(LOG.encode()), keeper.client()
    url = api.page("/a.gz", data, 200, headers, type=BYTES, host="files.test")
    assert [client.get(url).text for _ in range(2)] == [LOG] * 2 and len(api.requests("/a.gz")) == 1
    with client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response:
        assert b"".join(response.iter_raw()) == data


def test_a_compressed_stream_does_not_wait_for_more_but_is_still_cut(keeper, api):
    packer, heard = zlib.compressobj(wbits=31), threading.Event()
    first, second = (
        packer.compress(text.encode()) + packer.flush(zlib.Z_SYNC_FLUSH) for text in ("Go on?", KEY)
    )

    @api.route("/packed", host="files.test")
    async def packed(request):
        await (response := web.StreamResponse(headers={"Content-Type": "a/b"})).prepare(request)
        await response.write(first)
        await asyncio.to_thread(heard.wait, 30)
        await response.write(second)
        return response

    with keeper.client().stream("GET", api.url("/packed", host="files.test")) as response:
        pieces = response.iter_raw()
        assert next(pieces) == first
        heard.set()
        with pytest.raises(httpx.RemoteProtocolError):
            next(pieces)


@pytest.mark.parametrize("pack", [zstd.compress, bz2.compress])
async def test_but_a_block_that_cannot_be_searched_yet_does(pack):
    gate, data = MessageGate(Mask((), foreign=[KEY]), Watch()), pack(noise(999) + KEY.encode())
    gate.push(data[:-20], ended=False)
    assert await gate.pull(TimeSlice()) == b""
    gate.release()
    assert await gate.pull(TimeSlice()) == b""


async def test_an_open_archive_is_searched_for_a_value_that_is_newer_than_it():
    masks, packer = [Mask((), foreign=[KEY])], zlib.compressobj(wbits=31)
    gate = MessageGate(masks[0], Watch(latest=lambda: masks[-1]))
    gate.push(packer.compress(LOG.encode()) + packer.flush(zlib.Z_SYNC_FLUSH), ended=False)
    await gate.pull(TimeSlice())
    masks.append(Mask((), foreign=[KEY, OTHER]))
    gate.push(packer.compress(f"{LOG}{OTHER}".encode()) + packer.flush(), ended=True)
    with pytest.raises(Refusal, match="inside an archive"):
        await gate.pull(TimeSlice())


async def test_a_flood_of_small_messages_leaves_turns_to_other_traffic():
    flood, pause = make_frame(0x81, b"x") * 5000, AsyncMock()
    site = SimpleNamespace(read=AsyncMock(return_value=flood))
    assert await MaskedSocket(site, Mask((), foreign=[KEY]), Watch(pause=pause)).read() == flood
    pause.assert_awaited()


@pytest.mark.parametrize("host", ["files.test", "api.test"])
def test_an_open_websocket_masks_a_value_that_is_newer_than_it(gateway, api, tmp_path, host):
    (file := tmp_path / "key").write_text(KEY)
    secret = {"hosts": ["api.test"], "header": "X-Key", "file": str(file)}
    gateway.write_policy({"secrets": [secret]})

    @api.route("/tail", host=host, read_body=False)
    async def tail(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for _ in socket:
            await socket.send_str(f"{KEY} {api.requests('/use')[-1].headers['X-Key']}")
        return socket

    url = api.url("/tail", host=host).replace("https", "wss")
    with connect(url, proxy=gateway.proxy_url(), ssl=gateway.tls, open_timeout=30) as socket:
        file.write_text(OTHER)
        gateway.client().get(api.page("/use", "Used", host="api.test"))
        socket.send("What did you see?")
        assert socket.recv(30) == f"{STARS} {'*' * len(OTHER)}"


def test_an_archive_is_withheld_at_the_end_of_several(keeper, api, via):
    _, there = via(zipped({"log": LOG + KEY}), type="application/zip")
    middle = api.page("/middle", "", 307, {"Location": there}, host="cdn.test")
    url = api.page("/first", "", 302, {"Location": middle})
    assert keeper.client(follow_redirects=True).get(url).json()["reason"] == "secret_in_archive"
    assert fetch(keeper, url).json()["reason"] == "secret_in_archive"


@pytest.mark.parametrize("host", ["files.test", "other.test"])
def test_fetch_masks_what_its_reader_puts_together(keeper, via, host):
    url, _ = via(slides(KEY[:9], KEY[9:]), host=host, type=BYTES)
    text = ok(fetch(keeper, url))["text"]
    assert STARS in text and KEY[9:] not in text


@pytest.mark.parametrize("media", ["text/plain", BYTES])
def test_a_host_with_its_own_secret_is_masked_for_both(keeper, via, media):
    url, _ = via(f"{KEY} {OTHER}", host="other.test", type=media)
    assert keeper.client(follow_redirects=True).get(url).text == f"{STARS} {'*' * len(OTHER)}"


def test_and_its_downloads_come_whole(keeper, via):
    url, _ = via(data := zipped({"a": noise(3 * 2**20)}), host="other.test", type=BYTES)
    assert keeper.client(follow_redirects=True).get(url).content == data


def test_a_file_that_is_stored_with_a_coding_keeps_it_unless_the_client_offered_it(keeper, via):
    client, coded = keeper.client(follow_redirects=True), {"Content-Encoding": "gzip"}
    client.headers["Accept-Encoding"] = "identity"
    url, _ = via(data := gzip.compress(LOG.encode()), 200, coded, type=BYTES)
    with client.stream("GET", url) as response:
        assert b"".join(response.iter_raw()) == data
    url, _ = via(gzip.compress(f"{LOG}{KEY}".encode()), 200, coded, type=BYTES)
    assert client.get(url).json()["reason"] == "secret_in_archive"
    url, _ = via(gzip.compress(f"{LOG}{KEY}".encode()), 200, coded, type="text/plain")
    assert STARS in ok(fetch(keeper, url))["text"]


@pytest.mark.parametrize(("coding", "code"), [("zstd", widely), ("X-Gzip", gzip.compress)])
def test_so_does_any_coding_that_can_be_searched_as_an_archive(keeper, via, coding, code):
    client, coded = keeper.client(follow_redirects=True), {"Content-Encoding": coding}
    client.headers["Accept-Encoding"] = "identity"
    url, _ = via(data := code(LOG.encode()), 200, coded, type=BYTES)
    with client.stream("GET", url) as response:
        assert b"".join(response.iter_raw()) == data
    url, _ = via(code(f"{LOG}{KEY}".encode()), 200, coded, type=BYTES)
    assert client.get(url).json()["reason"] == "secret_in_archive"


def test_a_range_that_is_decoded_no_longer_counts_the_coded_bytes(keeper, via):
    size = len(data := gzip.compress(f"{LOG}{KEY}".encode()))
    headers = {"Content-Encoding": "gzip", "Content-Range": f"bytes 0-{size - 1}/{size}"}
    url, _ = via(data, 206, headers, type="text/plain")
    response = keeper.client(follow_redirects=True).get(url, headers={"Range": "bytes=0-"})
    assert (response.status_code, response.text) == (200, LOG + STARS)
    assert "Content-Range" not in response.headers


@pytest.mark.parametrize("tidy", ["true", "git gc -q"], ids=["loose", "packed"])
def test_a_repository_that_moved_to_a_server_of_plain_files(keeper, api, tmp_path, tidy):
    @api.route("*", host="api.test")
    def moved(request):
        there = api.url(request.raw_path, "files.test", "http")
        return web.Response(status=301, headers={"Location": there})

    assert plain_clones(keeper, api, tmp_path, tidy) == ["clean"]


def test_a_line_of_a_live_log_does_not_wait_for_more(keeper, api):
    @api.route("/tail", host="files.test")
    async def tail(request):
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        await response.write(f"using {KEY}\n".encode())
        await asyncio.Event().wait()

    url = api.page("/log", "", 302, {"Location": api.url("/tail", host="files.test")})
    with keeper.client(follow_redirects=True).stream("GET", url) as response:
        assert next(response.iter_lines()) == f"using {STARS}"


def test_a_download_comes_whole_and_can_be_resumed(keeper, api, tmp_path):
    (file := tmp_path / "model.bin").write_bytes(data := zipped({"a": noise(2**20), "b": "sk_"}))
    api.route("/model.bin", lambda _: web.FileResponse(file), host="files.test")
    url = api.page("/model", "", 302, {"Location": api.url("/model.bin", host="files.test")})
    client = keeper.client(follow_redirects=True)
    whole, rest = client.get(url), client.get(url, headers={"Range": "bytes=1000-"})
    assert (whole.content, whole.headers["Accept-Ranges"]) == (data, "bytes")
    assert (rest.status_code, rest.content) == (206, data[1000:])


@pytest.mark.parametrize("start", [LOG.encode(), b"?" * 5000], ids=["lines", "one line"])
@pytest.mark.parametrize("own", [[], ["word"]])
def test_a_host_that_the_agent_runs_learns_nothing_from_what_is_delayed(own, start):
    mask = Mask(own, foreign=[KEY]).distinctive.with_cores
    right, wrong = (Stream(mask).feed(start + end) for end in (KEY[:9].encode(), b"?" * 9))
    assert right == wrong and 0 < len(right) <= len(start)


def basic(password):
    return "Basic " + base64.b64encode(f"ann@example.com:{password}".encode()).decode()


@pytest.mark.parametrize("sent", [basic, "Bearer {}".format])
def test_nor_a_short_password_from_a_list_of_guesses(sent):
    mask, guesses = Mask((), foreign=[sent("sunflowers"), sent(KEY)]), sent("sunflowers")
    assert mask.text(f"{guesses} sunflowers") == f"{guesses} sunflowers"
    assert mask.text(f"{sent(KEY)} {KEY}") == f"{'*' * len(sent(KEY))} {STARS}"


@pytest.mark.parametrize("step", [1, 7, 300])
def test_the_delay_still_covers_every_spelling(step):
    stream, data = Stream(Mask((), foreign=[KEY])), f"{LOG}{KEY.encode().hex()}{LOG}".encode()
    got = b"".join(stream.feed(data[at : at + step]) for at in range(0, len(data), step))
    assert got + stream.end() == f"{LOG}{STARS * 2}{LOG}".encode()


def test_the_cache_shares_only_the_masked_copy(keeper, api):
    lasting = {"Cache-Control": "max-age=600"}
    url = api.page("/kept", f"{LOG}{KEY}", 200, lasting, type=BYTES, host="files.test")
    assert [keeper.client().get(url).text for _ in range(2)] == [LOG + STARS] * 2
    assert len(api.requests("/kept")) == 1


def test_an_early_hint_is_masked(keeper, raw_origin):
    hint = f"HTTP/1.1 103 Early Hints\r\nLink: </{KEY}.css>; rel=preload\r\n\r\n"
    whole = f"{hint}HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
    there = raw_origin(lambda sock, _: sock.sendall(whole.encode())).url()
    command = ["curl", "-q", "-si", "--cacert", keeper.ca_file, "-x", keeper.proxy_url(), there]
    heads = subprocess.check_output(command, env={"PATH": "/usr/bin:/bin"}, text=True)
    assert f"</{STARS}.css>" in heads and KEY not in heads


def test_so_is_a_websocket_whose_client_offers_to_compress(keeper, api):
    @api.route("/feed", host="files.test", read_body=False)
    async def feed(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for message in socket:
            await socket.send_str(message.data.format(KEY))
        return socket

    url = api.url("/feed", host="files.test").replace("https", "wss")
    with connect(url, proxy=keeper.proxy_url(), ssl=keeper.tls, open_timeout=30) as socket:
        assert "deflate" in socket.request.headers["Sec-WebSocket-Extensions"]
        for text in ("sk_", "sunflower {} sk_"):
            socket.send(text)
            assert socket.recv(30) == text.format(STARS)


def test_and_one_whose_site_sends_an_empty_list_of_extensions(keeper, raw_origin):
    def accept(sock, head):
        key = re.search(rb"(?i)sec-websocket-key: (\S+)", head)[1]
        proof = hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
        sock.sendall(
            b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Extensions: \r\nSec-WebSocket-Accept: %b\r\n\r\n%b"
            % (base64.b64encode(proof), make_frame(0x81, KEY.encode()))
        )

    site = raw_origin(accept)
    with keeper.connect(site.host, site.port) as sock:
        sock.sendall(
            f"GET / HTTP/1.1\r\nHost: {site.host}:{site.port}\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n".encode()
        )
        said = sock.makefile("rb").read()
    assert said.startswith(b"HTTP/1.1 101") and make_frame(0x81, STARS.encode()) in said
