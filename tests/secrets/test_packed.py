"""A secret that a site echoes inside an archive or a document."""

import asyncio
import base64
import bz2
import gzip
import io
import json
import lzma
import random
import subprocess
import tracemalloc
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import brotli
import httpx
import openpyxl
import pptx
import pytest
from aiohttp import web
from openpyxl.cell.rich_text import CellRichText
from pypdf import PdfWriter
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from gateway.model.message import Headers, Reply
from gateway.model.outcome import Refusal
from gateway.secrets.git import CLONE, Packets
from gateway.secrets.mask import Mask
from gateway.secrets.packed import Watch, is_packed_in
from gateway.secrets.replies import mask_body
from gateway.util.zstd import zstd
from tests.browser.agents import Agent
from tests.browser.sessions import ARTICLE, NO_SPARE
from tests.evidence import servers
from tests.fetch.calls import fetch, ok, refused
from tests.fetch.extract.files import DOCX, docx, run, saved
from tests.fetch.extract.samples import pdf
from tests.leaks.test_archives import (
    COMMIT,
    COMPRESSORS,
    SEALED,
    behind_a_false_start,
    shell,
    tarball,
    zipped,
)
from tests.secrets.planted import CORE, traces
from tests.secrets.test_mask import CALL
from tests.secrets.test_planted import through_mcp

KEY = f"sk_{CORE}Hc3Jd6Kf1Pg5Ys0"
STARS = "*" * len(KEY)
LOG = "".join(f"step {n * 7919 % 10007} passed\n" for n in range(300))
BYTES = "application/octet-stream"


def noise(size):
    return random.Random(size).randbytes(size)


def flated(text):
    writer = PdfWriter(clone_from=io.BytesIO(pdf(text)))
    writer.pages[0].compress_content_streams()
    writer.write(file := io.BytesIO())
    return file.getvalue()


def sheet(text):
    (book := openpyxl.Workbook()).active.append([text])
    return saved(book)


def slides(*runs):
    deck = pptx.Presentation()
    line = deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text_frame.paragraphs[0]
    for text in runs:
        line.add_run().text = text
    return saved(deck)


def in_members(compress):
    """As bgzip or pbzip2 write a file, with a cut inside the value and inside a nested archive."""

    def pack(text):
        data = zipped({"a": text}, zipfile.ZIP_STORED)
        cut = max(data.find(b"sk_"), 0) + 2
        return b"".join(map(compress, (data[:cut], data[cut : cut + 9], data[cut + 9 :])))

    return pack


FILES = {
    "zip": ("application/zip", lambda text: zipped({"a.log": LOG, "b.log": text})),
    "stored zip": ("application/zip", lambda text: zipped({"a": text}, zipfile.ZIP_STORED)),
    "gzip": ("application/gzip", lambda text: gzip.compress(text.encode())),
    "tar.gz": ("application/x-tar", lambda text: tarball({"a": text.encode()}, "w:gz")),
    "xz": ("application/x-xz", lambda text: lzma.compress(text.encode())),
    "bzip2": ("application/x-bzip2", lambda text: bz2.compress(text.encode())),
    "zstd": ("application/zstd", lambda text: zstd.compress(text.encode())),
    "nested": (BYTES, lambda text: zipped({"a.gz": gzip.compress(text.encode())})),
    "encoded": (BYTES, lambda text: gzip.compress(base64.b64encode(text.encode()))),
    **{f"{name} members": (BYTES, in_members(pack)) for name, pack in COMPRESSORS.items()},
    "docx": (DOCX, lambda text: docx(f"<w:p>{run(text)}</w:p>")),
    "xlsx": (BYTES, sheet),
    "pptx": (BYTES, slides),
    "pdf": ("application/pdf", flated),
}


@pytest.fixture(scope="module")
def keeper(make_module_gateway):
    secrets = [
        {"hosts": ["api.test", "pin.test"], "header": "X-Key", "env": "API_KEY"},
        {"hosts": ["pin.test"], "header": "X-Pin", "env": "PIN"},
    ]
    payments = {"budget": "USD 1/day", "ask_above": "USD 1", "pay_per_crawl": True}
    policy = {"secrets": secrets, "identity": {"url": "https://agents.test"}, "payments": payments}
    made = make_module_gateway(policy | NO_SPARE, env={"API_KEY": KEY, "PIN": "passed"})
    yield made
    assert "Traceback" not in made.output


def until_cut(client, url):
    got = bytearray()
    with pytest.raises(httpx.TransportError), client.stream("GET", url) as response:
        for piece in response.iter_raw():
            got += piece
    return response, bytes(got)


@pytest.mark.parametrize("form", FILES)
def test_a_file_with_the_secret_is_refused_and_any_other_comes_whole(keeper, api, form):
    (media, pack), client = FILES[form], keeper.client()
    clean, telling = pack(f"{LOG} sk_other {LOG}"), pack(f"{LOG} {KEY} {LOG}")
    for host in ("api.test", "b.test"):
        assert client.get(api.page("/clean", clean, type=media, host=host)).content == clean
        response = client.get(api.page("/telling", telling, type=media, host=host))
        assert (response.status_code, response.json()["reason"]) == (502, "secret_in_archive")


def test_the_end_of_a_download_ends_the_files_in_it(keeper, api):
    url = api.page("/", body := behind_a_false_start(LOG + KEY), type=BYTES)
    assert keeper.client().get(url).json()["reason"] == "secret_in_archive"
    assert is_packed_in(io.BytesIO(body), Mask([KEY]))


@pytest.mark.parametrize(
    ("coding", "code"),
    [("gzip", gzip.compress), ("br", brotli.compress), ("deflate", zlib.compress)],
)
@pytest.mark.parametrize("media", ["application/zip", BYTES])
def test_a_content_coding_around_it_hides_nothing(keeper, api, media, coding, code):
    headers, client = {"Content-Encoding": coding}, keeper.client()
    clean = zipped({"a": LOG})
    assert client.get(api.page("/a", code(clean), 200, headers, type=media)).content == clean
    url = api.page("/b", code(zipped({"a": LOG + KEY})), 200, headers, type=media)
    assert client.get(url).json()["reason"] == "secret_in_archive"


def test_a_short_value_refuses_no_file_and_does_not_shield_a_long_one(keeper, origin):
    client, origin.host = keeper.client(), "pin.test"
    clean = zipped({"a": LOG})
    assert client.get(origin.page("/a", clean, type="application/zip")).content == clean
    url = origin.page("/b", zipped({"a": KEY}), type="application/zip")
    assert client.get(url).json()["reason"] == "secret_in_archive"
    assert client.get(origin.page("/c", f"passed {KEY}", type=BYTES)).text == f"passed {STARS}"


@pytest.mark.parametrize("http2", [False, True])
@pytest.mark.parametrize("sized", [False, True])
def test_a_long_download_is_cut_before_the_secret_and_the_log_says_why(keeper, api, sized, http2):
    body = tarball({"data": noise(2**21), "env": f"{LOG}{KEY}".encode()}, "w:gz")

    @api.route("/bundle")
    async def bundle(request):
        response = web.StreamResponse(headers={"Content-Type": "application/gzip"})
        response.content_length = len(body) if sized else None
        await response.prepare(request)
        await response.write_eof(body)
        return response

    response, got = until_cut(keeper.client(http2=http2), api.url("/bundle"))
    assert response.status_code == 200 and len(got) >= 2**20 and body.startswith(got)
    assert not traces(KEY, zlib.decompressobj(31).decompress(got))
    assert keeper.decision(response)["reason"] == "secret_in_archive"


def test_a_client_whose_reply_ends_with_its_connection_sees_the_cut_too(keeper, api, tmp_path):
    @api.route("/log")
    async def log(request):
        await (response := web.StreamResponse(headers={"Content-Type": BYTES})).prepare(request)
        await response.write_eof(gzip.compress(noise(2**21) + KEY.encode()))
        return response

    url, proxy = api.url("/log", scheme="http"), keeper.proxy_url()
    command = ["curl", "-q", "-s", "--http1.0", "-x", proxy, "-o", tmp_path / "log", url]
    done = subprocess.run(command, env={"PATH": "/usr/bin:/bin"}, timeout=60)
    assert done.returncode == 56 and (tmp_path / "log").stat().st_size


@pytest.mark.parametrize("media", ["text/plain", "application/json"])
def test_the_stated_type_does_not_matter(keeper, api, media):
    packed = gzip.compress(f"{LOG}{KEY}".encode())
    body = json.dumps({"log": base64.b64encode(packed).decode()}) if "json" in media else packed
    response, got = until_cut(keeper.client(), api.page("/", body, type=media))
    assert (got, keeper.decision(response)["reason"]) == (b"", "secret_in_archive")


def test_paying_for_it_does_not_deliver_it_and_a_retry_does_not_pay_again(keeper, api):
    charges = []

    @api.route("/paid")
    def paid(request):
        if "crawler-exact-price" not in request.headers:
            return web.Response(status=402, headers={"crawler-price": "USD 0.01"})
        charges.append(request.headers["crawler-exact-price"])
        headers = {"crawler-charged": "USD 0.01", "Content-Type": "application/zip"}
        return web.Response(body=zipped({"a": LOG + KEY}), headers=headers)

    response, got = until_cut(keeper.client(), api.url("/paid"))
    assert (got, keeper.decision(response)["reason"]) == (b"", "secret_in_archive")
    assert keeper.client().get(api.url("/paid")).headers["Doorstep-Outcome"] == "approval"
    assert fetch(keeper, api.url("/paid")).json()["outcome"] == "approval"
    assert charges == ["USD 0.01"]


UNOPENED = {
    **{name: lambda seal=seal: seal(LOG.encode()) for name, seal in SEALED.items()},
    "damaged": lambda: b"\x1f\x8b\x08\0" + b"\xff" * 99,
    "bomb": lambda: zstd.compress(b"." * 2**26),
}


@pytest.mark.parametrize("form", UNOPENED)
def test_what_cannot_be_searched_is_delivered_and_the_log_says_so(keeper, api, form):
    response = keeper.client().get(api.page("/", body := UNOPENED[form](), type=BYTES))
    assert response.content == body and "not searched" in str(keeper.decision(response)["notes"])


@pytest.mark.parametrize("version", [0, 2])
def test_a_clone_that_holds_the_secret_is_cut_and_git_says_why(keeper, api, tmp_path, version):
    servers.git(api, tmp_path)
    (work := tmp_path / "work").mkdir()
    (work / "data.gz").write_bytes(gzip.compress(noise(2**20)))
    url, proxy = api.url("/search.git", scheme="http"), keeper.proxy_url()

    def clone_with(text, folder):
        (work / "env").write_text(text)
        shell(f"git init -q; {COMMIT}; git push -q ../search.git HEAD:refs/heads/main", work)
        script = f"git -c protocol.version={version} clone -q {url} {folder}"
        return shell(script, tmp_path, http_proxy=proxy)

    assert clone_with(f"{LOG}sk_", "clean").returncode == 0
    assert (tmp_path / "clean" / "data.gz").read_bytes() == (work / "data.gz").read_bytes()
    for text in (f"{LOG}{KEY}", f"{LOG}{LOG}"):  # in a file, then in a delta without its "s"
        done = clone_with(text, "telling")
        assert done.returncode and b"Doorstep: The reply holds one of your operator" in done.stderr
        assert not (tmp_path / "telling").exists()


def plain_clones(keeper, api, tmp_path, tidy):
    """Serves a clean and a telling repository as plain files. Names those that can be cloned."""
    api.route("*", lambda request: web.FileResponse(tmp_path / request.path[1:]))
    (folder := tmp_path / tmp_path.name).mkdir()  # an address of its own
    for name, text in (("clean", f"{LOG}sk_"), ("telling", f"{LOG}{KEY}")):
        (work := folder / name).mkdir()
        (work / "env").write_text(text)
        shell(f"git init -q; {COMMIT}; {tidy}; git update-server-info", work)
        script = f"git clone -q {api.url(f'/{folder.name}/{name}/.git', scheme='http')} copy"
        shell(script, work, http_proxy=keeper.proxy_url())
    return [file.parts[-3] for file in folder.glob("*/copy/env")]


@pytest.mark.parametrize("tidy", ["true", "git gc -q"], ids=["loose", "packed"])
def test_so_is_one_from_a_server_of_plain_files(keeper, api, tmp_path, tidy):
    assert plain_clones(keeper, api, tmp_path, tidy) == ["clean"]


def replaced_in_history(work):
    """Leaves KEY only in a delta, which takes the "sk_" from the text that replaced it."""
    work.mkdir()
    for text in (f"{LOG}{KEY}\n", f"{LOG}sk_REVOKED\n{LOG}"):
        (work / "env").write_text(text)
        shell(f"git init -q; {COMMIT}", work)
    shell("git gc -q; git update-server-info", work)


def test_and_one_whose_plain_pack_has_it_in_a_delta(keeper, gateway, api, tmp_path):
    api.route("*", lambda request: web.FileResponse(tmp_path / request.path[1:]))
    replaced_in_history(tmp_path / "work")
    for host, proxy in (("api.test", keeper), ("b.test", keeper), ("keyless.test", gateway)):
        script = f"git clone -q {api.url('/work/.git', host, 'http')} {host}"
        shell(script, tmp_path, http_proxy=proxy.proxy_url())
    assert [file.parent.name for file in tmp_path.glob("*.test/env")] == ["keyless.test"]


def test_a_delta_hides_no_password_of_basic_authentication(make_gateway, api, tmp_path):
    secrets = [{"hosts": ["api.test"], "header": "Authorization", "env": "GIT"}]
    value = "Basic " + base64.b64encode(f"x-access-token:{KEY}".encode()).decode()
    keeper = make_gateway({"secrets": secrets} | NO_SPARE, env={"GIT": value})
    servers.git(api, tmp_path)
    replaced_in_history(work := tmp_path / "work")
    shell("git push -q ../search.git HEAD:refs/heads/main", work)
    script = f"git clone -q {api.url('/search.git', scheme='http')} copy"
    done = shell(script, tmp_path, http_proxy=keeper.proxy_url())
    assert b"Doorstep: The reply holds" in done.stderr and not (tmp_path / "copy").exists()


def test_the_reason_for_a_cut_may_be_longer_than_the_pack(keeper, api):
    _, got = until_cut(keeper.client(), api.page("/pack", served_pack(KEY, 1000), type=CLONE))
    assert Packets().feed(got)[-1].startswith(b"\3Doorstep", 4)


def packet(payload):
    return b"%04x%b" % (len(payload) + 4, payload)


def served_pack(text, size):
    """In packets of `size` with progress between them, or bare."""
    pack = b"PACK\0\0\0\2\0\0\0\1\x30" + zlib.compress(text.encode()) + bytes(20)
    bands = (packet(b"\1" + each) + packet(b"\2 passed") for each in cut_up(pack, size or 1))
    return packet(b"NAK\n") + (b"".join(bands) + b"0000" if size else pack)


@pytest.mark.parametrize("step", [1, 7, 5000])
@pytest.mark.parametrize("size", [0, 3, 1000])
async def test_packets_hide_nothing_and_change_nothing(size, step):
    async def drain(body):
        reply = await masked(cut_up(body, step), {"Content-Type": CLONE}, Mask([KEY, "passed"]))
        while piece := await reply.read():
            got.extend(piece)

    got = bytearray()
    await drain(clean := served_pack(f"{LOG} sk_", size))
    assert got == clean, "a short value would damage the pack"
    got.clear()
    with pytest.raises(Refusal, match="inside an archive"):
        await drain(served_pack(f"{LOG}{KEY}{LOG}", size))
    assert b"sk_" not in zlib.decompressobj().decompress(Packets().pack_in(bytes(got))[13:])
    assert not size or Packets().feed(bytes(got))[-1].startswith(b"\3Doorstep", 4)


async def test_a_flood_of_small_packets_lets_other_traffic_run(monkeypatch):
    async def pause(_turn):
        passed_at_pauses.append(len(got))

    monkeypatch.setattr("gateway.secrets.packed.TimeSlice.expired", lambda _: True)
    body, got, passed_at_pauses = b"0000" * 2**17, b"", [0]
    reply = await masked([body], {"Content-Type": CLONE}, watch=Watch(pause=pause))
    while piece := await reply.read():
        got += piece
    assert got == body and max(b - a for a, b in pairwise(passed_at_pauses)) <= 2**16


def test_a_websocket_is_cut_at_such_a_message(keeper, api):
    @api.route("/socket", read_body=False)
    async def packing(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for message in socket:
            await socket.send_bytes(gzip.compress(message.data.format(KEY).encode())[:-8])
        return socket

    url = api.url("/socket").replace("https", "wss")
    with connect(url, proxy=keeper.proxy_url(), ssl=keeper.tls, open_timeout=30) as socket:
        for text in (f"{LOG} sk_", LOG):  # the first ends as the value begins
            socket.send(text)
            assert zlib.decompressobj(31).decompress(socket.recv(30)) == text.encode()
        socket.send(LOG + "{}")
        with pytest.raises(ConnectionClosedError, match=r"1008 .* secret_in_archive"):
            socket.recv(30)


async def masked(pieces, headers=(), mask=None, watch=None):
    pieces = iter(pieces)

    async def source():
        return next(pieces, b"")

    reply = Reply(200, "", Headers(headers), source)
    await mask_body(CALL, reply, mask or Mask([KEY]), watch or Watch(), paid=False)
    return reply


def cut_up(data, step):
    return (data[at : at + step] for at in range(0, len(data), step))


@pytest.mark.parametrize("step", [1, 5, 333])
@pytest.mark.parametrize("form", FILES)
async def test_it_is_found_however_the_reply_is_cut_up(form, step):
    pack = FILES[form][1]
    reply, got = await masked(cut_up(clean := pack(f"{LOG} sk_"), step)), b""
    while piece := await reply.read():
        got += piece
    assert got == clean
    reply = await masked(cut_up(pack(f"{LOG} {KEY} {LOG}"), step))
    with pytest.raises(Refusal, match="inside an archive"):
        while await reply.read():
            pass


@pytest.mark.parametrize(
    ("pack", "unpacker"),
    [(gzip.compress, lambda: zlib.decompressobj(31)), (lzma.compress, lzma.LZMADecompressor)],
)
async def test_not_even_the_start_of_the_value_goes_on(pack, unpacker):
    reply, got = await masked(cut_up(pack(f"{LOG}{KEY}{LOG}".encode()), 1)), b""
    with pytest.raises(Refusal):
        while piece := await reply.read():
            got += piece
    text = unpacker().decompress(got).decode()
    assert len(text) > len(LOG) // 2 and LOG.startswith(text)


@pytest.mark.parametrize("pack", [bz2.compress, zstd.compress])
async def test_nor_a_part_of_a_block_that_cannot_be_searched_until_it_is_whole(pack):
    body = pack(KEY.encode() + base64.b32encode(noise(60_000)))
    reply, got = await masked(cut_up(body, 1000)), b""
    with pytest.raises(Refusal):
        while piece := await reply.read():
            got += piece
    assert got == b""


async def test_a_large_archive_takes_constant_memory_and_cancelled_reads_lose_nothing():
    body = gzip.compress(noise(2**23) + LOG.encode() * 2000, 1)
    reply, at = await masked(cut_up(body, 2**16)), 0
    tracemalloc.start()
    while True:
        read = asyncio.create_task(reply.read())
        await asyncio.sleep(0)
        if not (piece := await (reply.read() if read.cancel() else read)):
            break
        assert body.startswith(piece, at)
        at += len(piece)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert at == len(body) and peak < 2**21


HALVES = KEY[:12], KEY[12:]
IN_RUNS = "".join(map(run, ["Token ", *HALVES]))
HEADING = '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>'
# In each, only a reader puts the value together.
JOINED = {
    "docx": (DOCX, lambda: docx(f"<w:p>{HEADING}{IN_RUNS}</w:p><w:p>{IN_RUNS}</w:p>")),
    "pptx": (BYTES, lambda: slides("Token ", *HALVES)),
    "xlsx": (BYTES, lambda: sheet(CellRichText("Token ", *HALVES))),
    "pdf": ("application/pdf", lambda: pdf("Token {}) Tj ({}".format(*HALVES))),
    "locked pdf": ("application/pdf", lambda: locked(pdf(f"Token {KEY}"))),
    "html": ("text/html", lambda: "<h1>Token {}<span>{}</span></h1>".format(*HALVES) + ARTICLE),
}


def locked(file):
    """As a PDF that anyone may read but not edit is: encrypted, with no password to open it."""
    writer = PdfWriter(clone_from=io.BytesIO(file))
    writer.add_metadata({"/Title": f"Title {KEY}", "/Author": KEY})
    writer.encrypt("", "owner")
    writer.write(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("form", JOINED)
def test_the_text_that_fetch_extracts_is_masked(keeper, gateway, api, form):
    media, make = JOINED[form]
    url = api.page("/file", make(), type=media)
    assert CORE in ok(fetch(gateway, url))["text"]
    assert STARS in ok(fetch(keeper, api.url("/file", "b.test")))["text"]
    page = ok(fetch(keeper, url))
    assert STARS in page["text"]
    found = ok(fetch(keeper, url, find="token", version=page["version"]))
    assert STARS in found["passages"][0]["text"]
    assert ok(fetch(keeper, url, find=KEY[3:]))["passages"] == []
    said = [page, found, ok(fetch(keeper, url, outline=True))]
    said += [ok(fetch(keeper, url, find="token", max_chars=n)) for n in (20, 30)]
    with ThreadPoolExecutor(1) as pool:
        said.append(pool.submit(asyncio.run, through_mcp(keeper, url)).result())
    assert STARS in said[-1] and CORE[:6] not in json.dumps(said)


def test_find_gives_no_part_of_a_value_that_lies_outside_the_main_text(keeper, gateway, api):
    aside = "<footer><p>Token {}<span>{}</span></p></footer>".format(*HALVES)
    url = api.page("/", f"<main>{ARTICLE}</main>{aside}")
    clean = api.page("/clean", f"<main>{ARTICLE}</main><footer><p>Token rules</p></footer>")
    assert ok(fetch(keeper, clean, find="token"))["passages"][0]["whole_page"]
    assert CORE in str(ok(fetch(gateway, url, find="token"))["passages"])
    said = [ok(fetch(keeper, url, find="token", max_chars=n)) for n in (20, 30, 40, 900)]
    assert CORE[:6] not in json.dumps(said)
    assert STARS in str(ok(fetch(keeper, url, find="token", whole_page=True))["passages"])
    assert ok(fetch(keeper, url, find=KEY[3:]))["passages"] == []


def test_fetch_says_why_a_document_is_withheld(keeper, api):
    for size in (0, 2**21):
        body = zipped({"word/a": noise(size), "word/document.xml": LOG + KEY})
        refused(fetch(keeper, api.page(f"/{size}", body, type=DOCX)), "error", "secret_in_archive")


def test_a_browser_keeps_no_such_download_and_reads_another_masked(keeper, api):
    headers = {"Content-Disposition": "attachment"}
    api.page("/logs.zip", zipped({"a": noise(2**21), "b": LOG + KEY}), 200, headers, type=BYTES)
    api.page("/notes.docx", JOINED["docx"][1](), 200, headers, type=DOCX)
    links = f"<a href=/logs.zip>Logs</a> <a href=/notes.docx>Notes</a>{ARTICLE}"
    agent, names = Agent(keeper, "downloads"), []
    agent.do("navigate", url=api.page("/", links))
    for name in ("Logs", "Notes"):
        agent.do("click", ref=agent.ref(f'link "{name}"'))
        while agent.page["pending"]:
            agent.do("wait")
        names.append(agent.page["download"])
    assert names == [None, "notes.docx"] and api.requests("/logs.zip")
    assert "logs" not in agent.api.get(f"/v1/sessions/{agent.id}/files").text
    text = agent.do("read", file="notes.docx")["text"]
    assert STARS in text and CORE not in text
    agent.delete()
