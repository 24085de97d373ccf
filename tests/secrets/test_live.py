import asyncio
import gzip
import json
import threading
import zlib

import brotli
import httpx
import pytest
from aiohttp import web
from websockets.sync.client import connect

from gateway.util.zstd import zstd
from tests.harness import TOOLS
from tests.secrets.planted import KEY, echoes, in_base64, traces

STARS = "*" * len(KEY)
BEARER = {"header": "Authorization", "prefix": "Bearer ", "env": "API_KEY"}
CODINGS = {
    "identity": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
    "gzip, br": lambda data: brotli.compress(gzip.compress(data)),
}


@pytest.fixture(scope="module")
def keeper(make_module_gateway):
    policy = {
        "secrets": [
            {"hosts": ["api.test", "api.openai.com"], **BEARER},
            {"hosts": ["mine.test"], "agents": ["one"], **BEARER},
            {"hosts": ["cookie.test"], "cookie": "sid", "env": "API_KEY"},
        ],
        "network": {"hosts": {"api.openai.com": "127.0.0.1"}},
        "identity": {"url": "https://agents.test"},
        "payments": {"budget": "USD 1/day", "ask_above": "USD 1", "pay_per_crawl": True},
    }
    made = make_module_gateway(policy, env={"API_KEY": KEY})
    yield made
    assert "Traceback" not in made.output


def test_it_replaces_the_agents_header_and_goes_nowhere_else(keeper, api):
    api.page("/x")
    urls = [api.url("/x", "sub.api.test"), api.url("/x", scheme="http"), api.url("/x", "b.test")]
    own = [("Authorization", "mine"), ("authorization", "too")]
    response = keeper.client().get(api.url("/x"), headers=own)
    assert api.requests()[0].headers.getall("Authorization") == [f"Bearer {KEY}"]
    assert "added Authorization (50-test.yaml:" in str(keeper.decision(response)["notes"])
    for n, url in enumerate(urls):
        moved = api.page(f"/moved{n}", "", 302, {"Location": url})
        assert keeper.client().get(moved, follow_redirects=True).text == "Hello"
        assert keeper.api().post("/v1/fetch", json={"url": moved}).status_code == 200
    carried = {seen.path for seen in api.seen if "Authorization" in seen.headers}
    assert carried == {"/x", "/moved0", "/moved1", "/moved2"} and api.requests("/robots.txt")
    assert ["Authorization" in s.headers for s in api.requests("/x")] == [True] + [False] * 6


def test_another_agent_neither_sends_nor_reads_it(keeper, origin):
    url = origin.page("/log", f"last key: {KEY}", type="text/plain", host="mine.test")
    assert {keeper.client(agent).get(url).text for agent in ("one", "two")} == {
        f"last key: {STARS}"
    }
    assert ["Authorization" in seen.headers for seen in origin.requests()] == [True, False]


def test_a_cookie(keeper, origin):
    sent = [("Set-Cookie", "sid=renewed-session; Path=/"), ("Set-Cookie", "theme=dark")]
    origin.route("/", lambda request: web.Response(text=request.headers["Cookie"], headers=sent))
    own = [("Cookie", "a=1; sid=mine"), ("Cookie", "sid =again; b=2")]
    response = keeper.client().get(origin.url("/", "cookie.test"), headers=own)
    assert origin.requests()[0].headers.getall("Cookie") == [f"sid={KEY}; a=1; b=2"]
    assert response.text == f"sid={STARS}; a=1; b=2"
    assert response.headers.get_list("Set-Cookie") == ["theme=dark"]


@pytest.mark.parametrize("coding", CODINGS)
def test_an_echo_in_the_head_and_in_a_coded_body(keeper, api, coding):
    text = "\n".join(["before", *echoes(KEY), *in_base64(KEY), "after"])
    headers = {"Content-Encoding": coding, "X-Seen": f"Bearer {KEY}"}
    body = CODINGS[coding](text.encode())
    api.route("/", lambda _: web.Response(body=body, reason=f"Bad {KEY}", headers=headers))
    before = keeper.metric("doorstep_secret_echoes_total")
    response = keeper.client().get(api.url())
    assert response.reason_phrase == f"Bad {STARS}"
    assert response.headers["X-Seen"] == f"Bearer {STARS}"
    assert response.text.startswith(f"before\n{STARS}\n") and response.text.endswith("\nafter")
    assert len(response.text) == len(text) and not traces(KEY, response.text)
    assert keeper.metric("doorstep_secret_echoes_total") == before + 1


@pytest.mark.parametrize("compressed", [False, True])
def test_events_are_not_delayed_and_a_split_echo_is_masked(keeper, api, compressed):
    heard = threading.Semaphore(0)
    steps = [("data: 1\n\n",) * 2, (f"data: {KEY[:9]}", "data: "), (f"{KEY[9:]}\n", f"{STARS}\n")]

    @api.route("/events")
    async def events(request):
        coding = {"Content-Encoding": "gzip"} if compressed else {}
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **coding})
        await response.prepare(request)
        packer = zlib.compressobj(wbits=31)
        for text, _ in steps:
            packed = packer.compress(text.encode()) + packer.flush(zlib.Z_SYNC_FLUSH)
            await response.write(packed if compressed else text.encode())
            await asyncio.to_thread(heard.acquire, timeout=30)
        await response.write_eof(packer.flush() if compressed else b"")
        return response

    with keeper.client().stream("GET", api.url("/events")) as response:
        pieces = response.iter_text()
        for _, wanted in steps:
            assert next(pieces) == wanted
            heard.release()
        assert list(pieces) == []


def test_a_body_that_is_cut_short_shows_it_and_keeps_back_half_an_echo(keeper, api):
    packed = gzip.compress(f"key {KEY}".encode(), 0)[:-20]
    url = api.page("/", packed, headers={"Content-Encoding": "gzip"}, type="text/plain")
    got = []
    with pytest.raises(httpx.RemoteProtocolError), keeper.client().stream("GET", url) as response:
        for piece in response.iter_bytes():
            got.append(piece)
    assert b"".join(got) == b"key "


def test_ranges_and_unknown_codings_are_not_asked_for(keeper, api):
    asked = {"Range": "bytes=0-3", "Accept-Encoding": "dcb, gzip;q=0.5, *"}
    assert keeper.client().get(api.page("/", KEY), headers=asked).text == STARS
    assert "Range" not in api.requests()[0].headers
    assert api.requests()[0].headers["Accept-Encoding"] == "gzip;q=0.5"
    rows = api.page("/rows", KEY, 206, {"Content-Range": "0-9/100"}, type="application/json")
    assert keeper.client().get(rows, headers={"Range": "0-9"}).text == STARS
    assert api.requests()[1].headers["Range"] == "0-9"


@pytest.mark.parametrize(
    ("status", "headers"),
    [(206, {"Content-Range": "bytes 0-19/40"}), (200, {"Content-Encoding": "compress"})],
)
def test_what_cannot_be_masked_is_refused_unless_it_was_bought(keeper, api, status, headers):
    response = keeper.client().get(api.page("/", KEY[:20], status, headers))
    assert (response.status_code, response.json()["reason"]) == (502, "unmaskable_reply")

    @api.route("/paid")
    def paid(request):
        if "crawler-exact-price" not in request.headers:
            return web.Response(status=402, headers={"crawler-price": "USD 0.01"})
        charged = {"crawler-charged": "USD 0.01", **headers}
        return web.Response(text=f"bought with {KEY}", status=status, headers=charged)

    assert keeper.client().get(api.url("/paid")).text == f"bought with {STARS}"


def test_an_archive_is_relayed_as_it_came(keeper, api):
    packed, media = gzip.compress(b"files"), "application/x-tar"
    for host in ("api.test", "b.test"):
        url = api.page("/", packed, headers={"Content-Encoding": "gzip"}, type=media, host=host)
        with keeper.client().stream("GET", url) as response:
            assert b"".join(response.iter_raw()) == packed


def test_a_websocket(keeper, api):
    @api.route("/socket", read_body=False)
    async def echo(request):
        socket = web.WebSocketResponse(compress=True)
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(f"{request.headers['Authorization']} {message.data}")
        return socket

    url = api.url("/socket").replace("https", "wss")
    with connect(url, proxy=keeper.proxy_url(), ssl=keeper.tls, open_timeout=30) as socket:
        socket.send("sk")
        assert socket.recv(30) == f"Bearer {STARS} sk"


def test_a_changed_file_applies_at_once_and_the_old_value_stays_masked(keeper, origin, tmp_path):
    file, client = tmp_path / "key", keeper.client()
    file.write_text("first-value\n")
    entry = {"hosts": [origin.host], "header": "X-Key", "file": str(file)}
    keeper.write_policy({"secrets": [entry]}, "60-file.yaml")
    url = origin.page("/", "first-value other-value", type="text/plain")
    assert client.get(url).text == "*********** other-value"
    file.write_text("other-value\n")
    assert client.get(url).text == "*********** ***********"
    file.unlink()
    missing = client.get(url)
    keeper.write_policy("{}", "60-file.yaml")
    assert (missing.status_code, missing.json()["reason"]) == (503, "secret_missing")
    assert "No such file" in missing.json()["mend"]
    assert [seen.headers["X-Key"] for seen in origin.requests()] == ["first-value", "other-value"]


def test_the_commands(keeper, origin):
    entry = {"hosts": [origin.host], "header": "X-Key", "stored": "shop"}
    keeper.write_policy({"secrets": [entry]}, "60-stored.yaml")
    status = keeper.operator.get("/api/status").json()
    assert "the stored secret shop is not set" in status["policy_error"]
    refused = keeper.cli("secrets", "set", "shop", KEY, check=False)
    assert refused.returncode == 1 and not traces(KEY, refused.stderr)
    assert origin.host in keeper.cli("secrets", "set", "Shop", input="stored-value\n").stdout
    assert (keeper.home.keys / "secrets" / "shop").stat().st_mode & 0o777 == 0o600
    keeper.client().get(origin.page("/"))
    assert origin.requests()[0].headers["X-Key"] == "stored-value"
    listed = json.loads(keeper.cli("secrets", "list", "--json").stdout)
    assert [(row["name"], row["state"]) for row in listed[-2:]] == [
        ("API_KEY", "ready"),
        ("shop", "ready"),
    ]
    assert "still needs it" in keeper.cli("secrets", "remove", "shop").stdout
    assert keeper.client().get(origin.url()).json()["reason"] == "secret_missing"
    keeper.write_policy("{}", "60-stored.yaml")


SDK = """
const { OpenAI } = require("openai");
(async () => {
  const client = new OpenAI({ baseURL: process.argv[1], fetch, maxRetries: 0 });
  const chunks = await client.chat.completions.create({ model: "m", messages: [], stream: true });
  for await (const chunk of chunks) console.log(chunk.choices[0].delta.content);
  console.log(client.apiKey);
})();
"""


def test_a_model_providers_key_on_the_default_policy_with_its_own_sdk(keeper, origin):
    entry = {"hosts": ["api.openai.com"], **BEARER, "placeholder": "OPENAI_API_KEY"}
    keeper.write_policy({"secrets": [entry]}, "60-model.yaml")

    @origin.route("/v1/chat/completions")
    def complete(request):
        chunk = {"choices": [{"delta": {"content": request.headers["Authorization"]}}]}
        events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return web.Response(text=events, content_type="text/event-stream")

    env = {"NODE_PATH": str(TOOLS / "oauth" / "node_modules"), "OPENAI_API_KEY": KEY}
    done = keeper.cli("run", "--", "node", "-e", SDK, origin.url("/v1", "api.openai.com"), env=env)
    assert done.stdout.splitlines() == [f"Bearer {STARS}", "doorstep-placeholder"]
    assert [seen.headers["Authorization"] for seen in origin.seen] == [f"Bearer {KEY}"]
    assert keeper.decisions(site="openai.com")[-1]["kind"] == "api"
