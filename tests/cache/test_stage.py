"""The cache through a real gateway: what sites are asked, and what agents get."""

import asyncio
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from aiohttp import web

from tests.harness import wait_for
from tests.harness.origin import read_head

FRESH = {"Cache-Control": "max-age=600"}
TEXT = "The harbour opens at six, and the first ferry leaves an hour later. " * 20
PAGE = f"<html><title>Ferries</title><main><p>{TEXT}</p></main></html>"
POLICY = """
cache: {wait: 60s, max_reply: 12MiB}
identity: {url: "https://agents.test"}
payments: {budget: USD 5/day, ask_above: USD 1, pay_per_crawl: true}
sites:
  - {match: slow.test, rate: 1/hour, burst: 1, max_wait: 0s}
agents:
  barred: {access: deny}
  renamed: {identity: {name: Renamed}}
  trainer: {purpose: ai-train}
secrets:
  - {hosts: keyed.test, agents: holder, header: X-Key, env: SITE_KEY}
"""


@pytest.fixture(scope="module")
def _gateway(make_module_gateway):
    return make_module_gateway(POLICY, env={"SITE_KEY": "a-long-enough-secret"})


@pytest.fixture
def gateway(_gateway):
    yield _gateway
    wait_for(lambda: not _gateway.metric("doorstep_cache_bytes", use="in_transit"), "its memory")
    assert "Traceback" not in _gateway.output


@pytest.fixture
def get(gateway):
    return lambda url, headers=None, agent="default": gateway.client(agent).get(
        url, headers=headers
    )


@pytest.fixture
def fetch(gateway):
    def fetch(url, agent="default", **asked):
        return gateway.api(agent).post("/v1/fetch", json={"url": url, **asked}).json()

    return fetch


def gated(origin, path, body=PAGE, headers=FRESH):
    """A page whose reply waits for the event that is returned."""
    gate = threading.Event()

    @origin.route(path)
    async def _(request):
        while not gate.is_set():
            await asyncio.sleep(0.01)
        return web.Response(text=body, content_type="text/html", headers=headers)

    return gate


def admitted(gateway, origin, count):
    """Wait until so many requests have passed robots.txt, which comes just before the cache."""
    name, site = "doorstep_robots_verdicts_total", origin.host
    wait_for(lambda: gateway.metric(name, site=site) >= count, "the requests")


def send(gateway, origin, path, agent="default"):
    sock = gateway.connect(origin.host, origin.port, agent=agent)
    sock.sendall(f"GET {path} HTTP/1.1\r\nHost: {origin.host}:{origin.port}\r\n\r\n".encode())
    return sock


def test_a_hit_says_so_to_its_client_the_log_and_the_metrics(gateway, origin, get):
    url = origin.page("/", PAGE, headers={**FRESH, "Age": "30", "X-Own": "kept"})
    hits = gateway.metric("doorstep_cache_requests_total", result="hit")
    first, second = get(url), get(url, agent="other")
    assert first.headers["Cache-Status"] == "Doorstep; fwd=miss; stored"
    age = int(second.headers["Age"])
    assert age >= 30
    assert second.headers["Cache-Status"] == f"Doorstep; hit; ttl={600 - age}"
    assert (second.text, second.headers["X-Own"], len(origin.requests())) == (PAGE, "kept", 1)
    record = gateway.decision(second)
    assert (record["status"], record["upstream_status"]) == (200, None)
    assert record["notes"]["cache"] == "hit"
    assert gateway.metric("doorstep_cache_requests_total", result="hit") == hits + 1


def test_twenty_agents_at_once_cost_the_site_one_request(gateway, origin, get, fetch):
    gate, url = gated(origin, "/"), origin.url()
    with ThreadPoolExecutor(20) as pool:
        texts = [pool.submit(lambda n=n: get(url, agent=f"a{n}").text) for n in range(10)]
        texts += [pool.submit(lambda n=n: fetch(url, f"b{n}")["text"]) for n in range(10)]
        admitted(gateway, origin, 20)
        gate.set()
        assert all("first ferry" in text.result() for text in texts)
    assert len(origin.requests()) == 1


def test_fresh_asks_the_site_through_every_door(gateway, origin, get, fetch):
    url = origin.page("/", PAGE, headers={**FRESH, "Age": "30"})
    first, second = fetch(url), fetch(url, "other")
    assert (first["cached"], first["age"], second["cached"]) == (False, None, True)
    assert second["age"] >= 30
    origin.page("/", PAGE.replace("six", "nine"), headers=FRESH)
    assert fetch(url, fresh=True)["cached"] is False
    assert "nine" in fetch(url)["text"]
    for headers in ({"Cache-Control": "no-cache"}, {"Pragma": "no-cache"}):
        assert get(url, headers).headers["Cache-Status"] == "Doorstep; fwd=request; stored"
    assert len(origin.requests()) == 4

    def tool(**arguments):
        params = {"name": "fetch", "arguments": {"url": url, **arguments}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        accept = {"Accept": "application/json, text/event-stream"}
        return gateway.api().post("/mcp", json=call, headers=accept).text

    assert "cached: true" in tool()
    assert "cached: true" not in tool(fresh=True)
    assert "a cached copy" in gateway.cli("fetch", url).stderr
    assert json.loads(gateway.cli("fetch", url, "--fresh", "--json").stdout)["cached"] is False
    assert len(origin.requests()) == 6


def test_fetch_holds_a_redirect(origin, fetch):
    origin.page("/new", PAGE, headers=FRESH)
    url = origin.page("/old", "Moved", 301, {**FRESH, "Location": "/new"})
    assert [fetch(url)["cached"] for _ in range(2)] == [False, True]
    assert len(origin.requests()) == 2


def test_a_stale_copy_is_validated(origin, get, fetch):
    answer = {"ETag": '"1"', "X-Round": "2", **FRESH}

    @origin.route("/")
    def _(request):
        if request.headers.get("If-None-Match") == '"1"':
            return web.Response(status=304, headers=answer)
        return web.Response(text=PAGE, content_type="text/html", headers={"ETag": '"1"'})

    get(origin.url())
    again = get(origin.url())
    assert (again.status_code, again.text, again.headers["X-Round"]) == (200, PAGE, "2")
    assert again.headers["Cache-Status"] == "Doorstep; fwd=stale; fwd-status=304; stored"
    assert fetch(origin.url())["cached"]
    assert get(origin.url(), {"If-None-Match": 'W/"1"'}).status_code == 304
    assert len(origin.requests()) == 2

    answer["ETag"] = '"2"'  # a 304 about another version confirms nothing
    assert get(origin.url(), {"Cache-Control": "max-age=0"}).text == PAGE
    assert ["If-None-Match" in seen.headers for seen in origin.requests()[2:]] == [True, False]

    answer |= {"ETag": '"1"', "Set-Cookie": "id=mine"}
    assert get(origin.url()).headers["Set-Cookie"] == "id=mine"
    assert "Set-Cookie" not in get(origin.url(), agent="other").headers


@pytest.mark.parametrize(
    ("status", "headers", "body"),
    [
        (200, {}, PAGE),
        (200, {"Cache-Control": "max-age=600, private"}, PAGE),
        (200, {"Cache-Control": "max-age=600, no-store"}, PAGE),
        (200, {**FRESH, "Set-Cookie": "id=1"}, PAGE),
        (200, {**FRESH, "Vary": "*"}, PAGE),
        (200, {**FRESH, "Age": "601"}, PAGE),
        (200, {**FRESH, "cf-mitigated": "challenge"}, "Just a moment..."),
        (404, FRESH, "Not here"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_replies_that_are_not_held(origin, get, status, headers, body):
    url = origin.page("/", body, status, headers)
    assert "Cache-Status" not in get(url).headers
    get(url)
    assert len(origin.requests()) == 2


@pytest.mark.parametrize(
    ("query", "headers"),
    [
        ("", {"Cookie": "id=1"}),
        ("", {"Authorization": "Bearer abc"}),
        ("", {"X-Api-Key": "abc"}),
        ("", {"X-Shop-Key": "abc"}),
        ("", {"Range": "bytes=0-1"}),
        ("?access_token=abc", {}),
        ("?X-Amz-Signature=abc", {}),
        ("?_method=DELETE", {}),
    ],
)
def test_requests_that_neither_fill_nor_read_the_cache(origin, get, query, headers):
    url = origin.page("/", PAGE, headers={"Cache-Control": "public, max-age=600"}) + query
    for sent in (headers, headers, {}, headers):
        get(url, sent)
    assert len(origin.requests()) == 4


def test_a_host_with_a_secret_or_a_signed_in_connection_is_never_cached(origin, get):
    url = origin.page("/", PAGE, headers=FRESH, host="keyed.test")
    for agent in ("holder", "holder", "other", "other"):
        get(url, agent=agent)
    url = origin.page("/", PAGE, headers=FRESH)
    for headers in ({"Authorization": "NTLM abc"}, {}, {}):
        get(url, headers)
    assert len(origin.requests()) == 7


@pytest.mark.parametrize(
    "name",
    ["X-Forwarded-Host", "User-Agent", "Accept", "Referer", "Cache-Control", "If-None-Match"],
)
def test_a_header_that_the_site_repeats_reaches_no_other_agent(origin, get, name):
    origin.route("/", lambda r: web.Response(text=f"Hi {r.headers.get(name)}", headers=FRESH))
    assert "planted" in get(origin.url(), {name: "planted"}).text
    assert "planted" not in get(origin.url(), agent="other").text


def test_vary_and_identity_select_a_copy(origin, get, fetch):
    headers = {**FRESH, "Vary": "user-agent"}
    origin.route("/", lambda r: web.Response(text=r.headers["User-Agent"], headers=headers))
    for name in ("curl/8.5.0", "Wget/1.21", "mine") * 2:
        assert get(origin.url(), {"User-Agent": name}).text.startswith(name)
    assert get(origin.url(), {"User-Agent": "mine"}, "renamed").text == "mine Renamed"
    assert len(origin.requests()) == 4

    packed = {**FRESH, "Content-Encoding": "gzip"}  # and no Vary
    fetch(url := origin.page("/packed", gzip.compress(PAGE.encode()), headers=packed))
    origin.page("/packed", PAGE)
    assert "Content-Encoding" not in get(url, {"Accept-Encoding": "identity"}).headers


def test_a_hit_is_judged_but_takes_no_turn(gateway, origin, get):
    origin.robots("User-agent: *\nAllow: /\n")
    signal = {**FRESH, "Content-Usage": "train-ai=n"}
    url = origin.page("/", PAGE, headers=signal, host="slow.test")
    assert [get(url).status_code for _ in range(3)] == [200] * 3
    assert get(url, {"Cache-Control": "no-cache"}).status_code == 429
    assert gateway.api("barred").post("/v1/fetch", json={"url": url}).json()["outcome"] == "denied"
    assert get(url, agent="trainer").json()["reason"] == "purpose_refused"
    token = gateway.api().post("/v1/grants", json={"requests": 2}).json()["token"]
    granted = gateway.client(token=token)
    assert [granted.get(url).status_code for _ in range(3)] == [200, 200, 403]
    assert len(origin.requests()) == 1


def test_a_new_policy_reaches_what_is_held(gateway, origin, get):
    origin.robots("User-agent: *\nDisallow: /\n")
    url, more = origin.page("/", PAGE, headers=FRESH), "60-more.yaml"
    lenient = {"sites": [{"match": origin.host, "robots": "ignore"}]}
    try:
        gateway.write_policy(lenient, more)
        assert [get(url).status_code for _ in range(2)] == [200, 200]
        gateway.write_policy({**lenient, "network": {"hosts": {"x.test": "127.0.0.1"}}}, more)
        assert "Age" not in get(url).headers  # it came by another route
    finally:
        gateway.write_policy({}, more)
    assert get(url).json()["outcome"] == "robots"


def test_what_fetch_finds_to_be_no_content_is_not_held(origin, get, fetch):
    cut = gzip.compress(PAGE.encode())[:-20]
    url = origin.page("/", cut, headers={**FRESH, "Content-Encoding": "gzip"}, type="text/plain")
    assert [fetch(url)["reason"] for _ in range(2)] == ["cut_off"] * 2
    assert len(origin.requests()) == 2
    url = origin.page("/blank", " ", headers=FRESH, type="text/plain")
    get(url)
    assert fetch(url)["reason"] == "empty"
    assert get(url, {"Cache-Control": "only-if-cached"}).json()["reason"] == "not_cached"


@pytest.mark.parametrize("framing", [b"Content-Length: 99\r\n", b""])
def test_a_body_that_may_be_cut_is_not_held(raw_origin, fetch, framing):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nCache-Control: max-age=600\r\n"
    site = raw_origin(lambda sock, _: sock.sendall(head + framing + b"\r\nThe start"))
    fetch(site.url())
    fetch(site.url())
    assert len(site.heads) == 2


def test_an_unsafe_request_invalidates_even_a_reply_on_its_way(gateway, origin, get):
    url, client = origin.page("/", PAGE, headers=FRESH), gateway.client("writer")
    form = origin.page("/form", "Made", 201, {"Location": "/"})
    for change in (lambda: client.put(url, headers={"Cookie": "a=1"}), lambda: client.post(form)):
        get(url)
        assert "Age" in get(url).headers
        change()
        assert "Age" not in get(url).headers
    client.post(origin.page("/refused", "No", 400, {"Location": "/"}))
    assert "Age" in get(url).headers

    gate = gated(origin, "/late")
    with send(gateway, origin, "/late") as early:
        wait_for(lambda: origin.requests("/late"), "the request")
        client.post(origin.page("/form", "Made", 201, {"Location": "/late"}))
        gate.set()
        read_head(early)
    assert "Age" not in get(origin.url("/late")).headers


def test_followers_outlive_their_leader_and_are_judged_alone(gateway, origin, get):
    gate, url = gated(origin, "/"), origin.url()
    grant = gateway.api().post("/v1/grants", json={}).json()
    leader = send(gateway, origin, "/", "leader")
    wait_for(origin.requests, "the leader's request")
    with ThreadPoolExecutor(4) as pool:
        followers = [pool.submit(get, url) for _ in range(3)]
        admitted(gateway, origin, 4)
        body = {"url": url}
        revoked = pool.submit(gateway.api(token=grant["token"]).post, "/v1/fetch", json=body)
        admitted(gateway, origin, 5)
        gateway.api().delete(f"/v1/grants/{grant['id']}").raise_for_status()
        leader.close()
        wait_for(lambda: len(origin.requests()) == 2, "the next leader")
        gate.set()
        assert [each.result().text for each in followers] == [PAGE] * 3
        assert isinstance(revoked.exception(), httpx.TransportError)
    assert len(origin.requests()) == 2


def test_followers_of_a_private_reply_each_get_their_own(gateway, origin, get):
    gate = gated(origin, "/", headers={"Cache-Control": "private, max-age=600"})
    with ThreadPoolExecutor(4) as pool:
        replies = [pool.submit(get, origin.url()) for _ in range(4)]
        admitted(gateway, origin, 4)
        gate.set()
        assert [each.result().text for each in replies] == [PAGE] * 4
    assert len(origin.requests()) == 4


def test_a_client_that_does_not_read_stalls_nobody(gateway, origin, get):
    body = bytes(11 * 2**20)
    url = origin.page("/", body, headers=FRESH, type="application/zip")
    with send(gateway, origin, "/", "slow") as slow:
        read_head(slow)
        assert get(url).content == body
    assert len(origin.requests()) == 1


def test_a_stream_flows_while_it_is_recorded_and_past_the_limit(gateway, origin):
    heard, block = threading.Event(), bytes(range(256)) * 4096

    @origin.route("/")
    async def _(request):
        response = web.StreamResponse(headers={**FRESH, "Content-Type": "application/x-ndjson"})
        await response.prepare(request)
        await response.write(b"first")
        while not heard.is_set():
            await asyncio.sleep(0.01)
        for _ in range(14):
            await response.write(block)
        return response

    with gateway.client().stream("GET", origin.url()) as response:
        pieces = response.iter_raw()
        assert next(pieces) == b"first"
        heard.set()
        assert b"".join(pieces) == block * 14
    only = {"Cache-Control": "only-if-cached"}
    assert (
        gateway.client().get(origin.url(), headers=only).status_code == httpx.codes.GATEWAY_TIMEOUT
    )


def test_a_price_is_paid_for_the_page_and_not_for_a_304(gateway, origin, get):
    url = origin.page("/", "Free", headers={"ETag": '"1"'}, type="text/plain")
    get(url)

    @origin.route("/")
    def _(request):
        if "crawler-exact-price" not in request.headers:
            return web.Response(status=402, headers={"crawler-price": "USD 0.01"})
        return web.Response(text="Bought", headers={"crawler-charged": "USD 0.01", **FRESH})

    for agent in ("default", "other"):
        reply = get(url, agent=agent)
        assert (reply.text, reply.headers["Doorstep-Paid"]) == ("Bought", "USD 0.01")
    conditional = ["If-None-Match" in seen.headers for seen in origin.requests()]
    assert conditional == [False, True, False, False, False]


def test_the_disk_outlives_a_restart_and_stays_out_of_backups(gateway, origin, get, tmp_path):
    url = origin.page("/", PAGE, headers=FRESH)
    get(url)
    gateway.stop()
    gateway.start()
    assert get(url).text == PAGE
    assert len(origin.requests()) == 1
    gateway.cli("backup", tmp_path / "home.tgz")
    assert b"first ferry" not in gzip.decompress((tmp_path / "home.tgz").read_bytes())
