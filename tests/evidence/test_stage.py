"""Only the site or the operator can show that a request is a program's."""

import gzip
import json

import pytest

from gateway.model.call import Door
from tests.harness.world import ASSET, NAVIGATION, Page, busiest, on_fake_clock

CLOSED = "User-agent: *\nDisallow: /"
REFUSED = ("robots", "disallowed")
KEY = {"Authorization": "Bearer right"}
MCP = {"Accept": "application/json, text/event-stream"}
NPM = {"User-Agent": "npm/11.0.0 node/v22"}
PIP = {"Accept": "application/vnd.pypi.simple.v1+json, text/html"}
BYTES = "application/octet-stream"
REFS = Page(type="application/x-git-upload-pack-advertisement")


def data(value=None, status=200, **headers):
    return Page(status, headers, json.dumps(value or {"public": True}), 0.05, "application/json")


def api(request):
    given = request.headers.get("Authorization") or request.target.query
    return data() if given in ("Bearer right", "key=right") else data(status=401)


def evidence(result):
    return dict(result.call.trace.read_notes()).get("kind")


def methods(world):
    """Notes the method of each request that reaches the site."""
    seen, pages = [], dict(world.pages)

    def serve(request):
        seen.append(request.method)
        page = pages.get(request.target.path, pages["*"])
        return page(request) if callable(page) else page

    world.pages = {"/robots.txt": pages["/robots.txt"], "*": serve}
    return seen


PACKUMENT = {"dist-tags": {}, "versions": {"1.0.0": {"dist": {"tarball": "x"}}}}
READS = {
    "git": ("/a/b.git/info/refs?service=git-upload-pack", {}, REFS),
    "simple JSON": ("/i/six/", PIP, Page(type="application/vnd.pypi.simple.v1+json")),
    "simple HTML": ("/simple/a-b/", {}, Page(body='<a href="/f/A_b-1.tar.gz#sha256=0">x</a>')),
    "wheel": ("/f/a-1.0-py3-none-any.whl", {}, Page(type=BYTES, body="PK\3\4")),
    "sdist": ("/packages/a-1.0.tar.gz", {}, Page(type=BYTES, body=gzip.compress(b""))),
    "packument": ("/@a%2fb", NPM, data(PACKUMENT)),
    "tarball": ("/a/-/a-1.0.0.tgz", {}, Page(type=BYTES, body=gzip.compress(b""))),
    "crate index": ("/3/a/abc", {"User-Agent": "cargo/1.9"}, data({"vers": "1", "cksum": "0"})),
    "crate": ("/dl/abc/1.0.0/download", {}, Page(type=BYTES, body=gzip.compress(b""))),
    "module": ("/m.test/a/@v/v1.0.0.mod", {}, Page(type="text/plain", body="module m.test/a")),
    "OCI": ("/v2/a/manifests/latest", {}, data(**{"Docker-Content-Digest": "sha256:0"})),
    "hub": ("/api/models/a/b", {}, data({"siblings": []})),
    "hub file": ("/a/b/resolve/main/README.md", {}, Page(headers={"X-Repo-Commit": "0"})),
    "card": ("/.well-known/agent-card.json", {}, data({"skills": [], "capabilities": {}})),
    "key": ("/v1/items/1", KEY, api),
    "key in the query": ("/v1/items?key=right", {}, api),
}


@pytest.mark.parametrize("name", READS)
@on_fake_clock
async def test_a_program_keeps_neither_robots_nor_the_pace_of_pages(world, name):
    path, headers, world.pages["*"] = READS[name]
    world.robots(CLOSED + "\nCrawl-delay: 10")
    results = await (await world.gateway()).many(50, path, headers=headers)
    assert {(result.said, result.call.kind) for result in results} == {(200, "program")}
    assert all(evidence(result).startswith("the site ") for result in results)
    assert 1 <= world.now < 1.3
    assert len(world.arrivals()) <= 51


@pytest.mark.parametrize("page", [data(), Page(body='<a href="/a-1.zip">a</a><a href="/b">b</a>')])
@on_fake_clock
async def test_a_false_claim_delivers_nothing_and_costs_the_site_little(world, page):
    world.robots(CLOSED)
    world.pages["*"] = page
    gateway = await world.gateway()
    forged = [(path, headers) for path, headers, _ in READS.values()]
    forged += [("/{}", MCP), ("/{}", {"Sec-Fetch-Dest": "empty"}), ("/{}", ASSET), ("/{}", KEY)]
    for n, (path, headers) in enumerate(forged):
        results = await gateway.many(10, f"https://a{n}.test{path}", headers=headers)
        assert {result.said for result in results} == {REFUSED}, path
        assert len(world.arrivals(f"//a{n}.test")) <= 3, path  # with robots.txt


@pytest.mark.parametrize("status", [400, 401, 403])
@on_fake_clock
async def test_a_made_up_key_opens_nothing_beside_what_demands_one(world, status):
    world.robots(CLOSED)
    world.pages["/v1/me"] = lambda r: data(status=status if "Authorization" in r.headers else 401)
    world.pages["*"] = data()
    gateway = await world.gateway()
    assert (await gateway.get("/v1/me", headers=KEY)).said == status
    assert (await gateway.get("/v1/public", headers=KEY)).said == REFUSED


@on_fake_clock
async def test_a_real_key_opens_neither_a_public_neighbour_nor_html(world):
    world.robots(CLOSED)
    world.pages |= {"*": api, "/v1/public": data(), "/v1/items/9": Page()}
    gateway = await world.gateway()
    paths = "/v1/items/1", "/v1/public", "/v1/items/9"
    assert [(await gateway.get(p, headers=KEY)).said for p in paths] == [200, REFUSED, REFUSED]
    assert (
        await gateway.get("/v1/items/1", headers={"Authorization": "other"}, after=99)
    ).said == 401


@on_fake_clock
async def test_a_few_probes_serve_a_whole_api(world):
    world.robots(CLOSED)
    world.pages["*"] = api
    gateway = await world.gateway()
    for name in "abcdefghij":
        assert (await gateway.get(f"/v1/users/{name}", headers=KEY)).said == 200
    assert len(world.arrivals()) == 13


@on_fake_clock
async def test_an_index_is_no_cover_for_the_rest_of_its_site(world):
    world.robots(CLOSED)
    world.pages |= {"*": data(), "/a": data(PACKUMENT)}
    gateway = await world.gateway()
    assert (await gateway.get("/a", headers=NPM)).said == 200
    for n in range(20):
        assert (await gateway.get(f"/{n}.json", headers=NPM)).said == REFUSED
    assert len(world.arrivals(".json")) == 2
    assert (await gateway.get("/a", "other", NPM)).said == 200
    assert (await gateway.get("/a", headers=NPM, after=61)).said == 200


@on_fake_clock
async def test_a_false_claim_buys_no_unpaced_page(world):
    world.robots("User-agent: *\nCrawl-delay: 2")
    results = await (await world.gateway()).many(9, headers=PIP)
    assert {result.said for result in results} == {200}
    assert busiest(sorted(result.at for result in results), 2) < 1.01


@on_fake_clock
async def test_a_client_with_a_warm_cache_is_not_mistaken_for_a_false_one(world):
    world.robots(CLOSED)
    world.pages["*"] = lambda r: Page(304) if "If-None-Match" in r.headers else data(PACKUMENT)
    results = await (await world.gateway()).many(9, headers={**NPM, "If-None-Match": '"1"'})
    assert sorted(result.said for result in results) == [200] + [304] * 8


def only_post(request):
    return data({"jsonrpc": "2.0"}) if request.method == "POST" else Page(405, type=None)


CARD = data({"skills": [], "capabilities": {}, "url": "https://a.test/rpc"})
GRPC = {"Content-Type": "application/grpc-web"}
WRITES = {
    "git": ("/a.git/git-receive-pack", {}, {"*": REFS}),
    "OCI": ("/v2/a/blobs/uploads/", {}, {"*": data(**{"Docker-Distribution-Api-Version": "2"})}),
    "MCP": ("/mcp", MCP, {"*": only_post}),
    "MCP by another name": ("/rpc", MCP, {"*": data({"jsonrpc": "2.0"})}),
    "A2A": ("/rpc", {"A2A-Version": "1.0"}, {"*": only_post, "/.well-known/agent-card.json": CARD}),
    "gRPC": ("/a.B/C", GRPC, {"*": Page(type="application/grpc-web")}),
    "key": ("/v1/orders", KEY, {"*": api}),
    "model": ("/v1/chat/completions", KEY, {"*": only_post, "/v1/models": api}),
}


@pytest.mark.parametrize("name", WRITES)
@on_fake_clock
async def test_an_unsafe_request_goes_once_gets_have_found_the_evidence(world, name):
    path, headers, pages = WRITES[name]
    world.robots(CLOSED)
    world.pages |= pages
    seen = methods(world)
    results = await (await world.gateway()).many(
        20, path, headers=headers, method="POST", body=b"1"
    )
    assert {(result.said, result.call.kind) for result in results} == {(200, "program")}
    assert seen[:-20] in (["GET"] * n for n in (1, 2, 3))
    assert world.now < 0.5


@pytest.mark.parametrize("answer", [data(), data(status=401), Page(405)])
@on_fake_clock
async def test_an_unsafe_request_never_goes_to_find_evidence(world, answer):
    world.robots(CLOSED)
    world.pages["*"] = answer
    seen, gateway = methods(world), await world.gateway()
    for n, (path, headers, _) in enumerate(WRITES.values()):
        url = f"https://a{n}.test{path.replace('mcp', 'cart')}"
        results = await gateway.many(5, url, headers=headers, method="POST", body=b"1")
        assert {result.said for result in results} == {REFUSED}
    assert set(seen) == {"GET"}


@pytest.mark.parametrize("access", ["deny", "ask"])
@on_fake_clock
async def test_a_probe_keeps_to_the_policy(world, access):
    world.robots(CLOSED)
    world.pages["*"] = api
    gateway = await world.gateway(f"sites: {{match: a.test, methods: GET, access: {access}}}")
    assert (await gateway.get("/v1/orders", headers=KEY, method="POST")).said == REFUSED
    assert not world.arrivals()


@on_fake_clock
async def test_a_probe_carries_no_payment_and_no_other_method(world):
    world.robots(CLOSED)
    sent = []
    world.pages["*"] = lambda request: sent.append(request) or api(request)
    extra = {"X-Payment": "1", "X-HTTP-Method-Override": "DELETE", "Content-Length": "1"}
    await (await world.gateway()).get("/v1/a", headers=KEY | extra, method="POST", body=b"1")
    probes = [request for request in sent if request.method == "GET"]
    assert probes
    assert not any(name in request.headers for request in probes for name in extra)


@on_fake_clock
async def test_slow_keyed_calls_go_together_where_robots_allows_them(world):
    slow = Page(type="application/json", takes=10)
    world.pages["*"] = lambda r: slow if r.method == "POST" else api(r)
    results = await (await world.gateway()).many(50, "/v1/run", headers=KEY, method="POST")
    assert {result.said for result in results} == {200}
    assert world.now < 11.1


@on_fake_clock
async def test_a_hold_binds_a_program(world):
    world.pages |= {"*": REFS, "/busy": Page(429, {"Retry-After": "600"})}
    gateway = await world.gateway()
    await gateway.get("/a/info/refs")
    await gateway.get("/busy")
    assert (await gateway.get("/a/info/refs")).said == ("rate_limited", "held")


@on_fake_clock
async def test_a_written_rate_covers_programs(world):
    world.robots(CLOSED)
    world.pages["*"] = REFS
    await (await world.gateway("defaults: {rate: 1/s}")).many(10, "/a/info/refs")
    assert world.now == pytest.approx(5)


@on_fake_clock
async def test_explain_gives_the_evidence_and_looks_for_none(world):
    world.robots(CLOSED)
    world.pages["*"] = REFS
    gateway = await world.gateway()

    async def explain():
        said = await gateway.services.pipeline.explain(gateway.call("/a/info/refs"), offline=True)
        return next(step.detail for step in said.steps if step.stage == "evidence")

    assert (await explain()).startswith("None yet")
    assert not world.arrivals()
    await gateway.get("/a/info/refs", door=Door.FETCH)
    assert await explain() == "program: the site answers in the protocol of git."


def fetched(site, **more):
    return {"Sec-Fetch-Dest": "empty", "Sec-Fetch-Site": site, **more}


@pytest.mark.parametrize(
    ("url", "agent", "headers", "said"),
    [
        ("/x/data", "default", fetched("same-origin"), 200),
        ("/x/data", "other", fetched("same-origin"), REFUSED),
        ("/x/data", "default", {"Sec-Fetch-Dest": "empty"}, REFUSED),
        ("/x/data", "default", ASSET, REFUSED),
        ("https://b.test/x/data", "default", fetched("same-origin"), REFUSED),
        (
            "https://b.test/x/data",
            "default",
            fetched("cross-site", Origin="https://a.test"),
            REFUSED,
        ),
        ("https://b.test/x/cors", "default", fetched("cross-site", Origin="https://a.test"), 200),
        (
            "https://b.test/x/cors",
            "default",
            fetched("cross-site", Origin="https://c.test"),
            REFUSED,
        ),
    ],
)
@on_fake_clock
async def test_an_asset_needs_a_page_that_could_use_it(world, url, agent, headers, said):
    world.robots("User-agent: *\nDisallow: /x")
    world.pages |= {"/x/data": data(), "/x/cors": data(**{"Access-Control-Allow-Origin": "*"})}
    gateway = await world.gateway()
    await gateway.get("https://b.test/")  # by a plain client, which loads no assets
    await gateway.get("/", headers=NAVIGATION)
    assert (await gateway.get(url, agent, headers)).said == said


@on_fake_clock
async def test_a_copied_header_does_not_beat_crawl_delay(world):
    world.robots("User-agent: *\nCrawl-delay: 10")
    world.pages["*"] = data()
    await (await world.gateway()).many(300, headers={"Sec-Fetch-Dest": "empty"})
    assert busiest(world.times(), 10) <= 1


@on_fake_clock
async def test_true_claims_buy_no_more_false_ones(world):
    world.robots(CLOSED)
    world.pages |= {"*": data(), "/a": data(PACKUMENT)}
    gateway = await world.gateway()
    for _ in range(20):
        await gateway.get("/a", headers=NPM)
        await gateway.get("/private", headers=NPM)
    assert len(world.arrivals("private")) == 2


@on_fake_clock
async def test_many_repositories_may_each_ask_for_a_password_first(world):
    world.robots(CLOSED)
    world.pages["*"] = lambda request: REFS if "Authorization" in request.headers else Page(401)
    gateway = await world.gateway()
    for n in range(9):
        said = [(await gateway.get(f"/{n}/info/refs", headers=h)).said for h in ({}, KEY)]
        assert said == [401, 200]


@pytest.mark.parametrize(
    ("path", "page"),
    [
        ("/simple/a/", Page(body="<a " + "href=" * 13000)),
        ("/a/@v/list", Page(type="text/plain", body="v1" * 30000 + " ")),
    ],
)
@on_fake_clock
async def test_a_hostile_body_is_tested_in_linear_time(world, path, page):
    world.robots(CLOSED)
    world.pages["*"] = page
    assert (await (await world.gateway()).get(path)).said == REFUSED


@on_fake_clock
async def test_a_secret_is_evidence_only_where_it_is_sent(world, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "a-long-enough-secret")
    world.robots(CLOSED)
    gateway = await world.gateway(
        "secrets: [{hosts: a.test, paths: /api, header: X-Key, env: SHOP_KEY}]"
    )
    assert evidence(await gateway.get("/api/a")) == "the policy has a secret for it"
    assert (await gateway.get("/cart")).said == REFUSED


@on_fake_clock
async def test_a_page_on_an_api_host_has_assets_too(world):
    world.pages["/a.png"] = Page(type="image/png")
    gateway = await world.gateway("sites: {match: app.test, kind: api}")
    await gateway.get("https://app.test/", headers=NAVIGATION)
    headers = ASSET | {"Sec-Fetch-Site": "cross-site", "Referer": "https://app.test/"}
    assert (await gateway.get("/a.png", headers=headers)).call.kind == "asset"


RPC = {"jsonrpc": "2.0", "id": 1, "result": {}}


@pytest.mark.parametrize(
    ("path", "headers", "page"),
    [
        ("/search", MCP, data({"params": RPC, "hits": [1]})),
        ("/search", MCP, data({"jsonrpc": "2.0", "hits": [1]})),
        ("/search?json%72pc=2.0", MCP, data(RPC)),
        ("/search", {"Mcp-Session-Id": "1"}, data(**{"Mcp-Session-Id": "1"})),
        ("/search", NPM, data({"params": PACKUMENT})),
        ("/search?versions[tarball]=1", NPM, data({"versions": {"tarball": "1"}})),
        ("/search", {"User-Agent": "cargo/1"}, data({"params": {"vers": "1", "cksum": "0"}})),
        ("/api/models/a", {}, data({"params": {"oid": "1"}})),
        ("/api/models/a", {}, data({'a"oid': "1"})),
        ("/.well-known/agent.json", {}, data({"params": {"skills": [], "capabilities": {}}})),
        ("/a/@v/list", {}, Page(type="text/plain", body="You asked for\nmodule a")),
    ],
)
@on_fake_clock
async def test_a_site_that_repeats_the_request_shows_no_protocol(world, path, headers, page):
    world.robots(CLOSED)
    world.pages["*"] = page
    assert (await (await world.gateway()).get(path, headers=headers)).said == REFUSED


@pytest.mark.parametrize("path", ["/open", "/robots.txt", "/download", "/a/info/refs"])
@on_fake_clock
async def test_robots_judges_a_path_override_whatever_the_kind(world, path):
    world.robots("User-agent: *\nDisallow: /private")
    world.pages["*"] = REFS
    gateway = await world.gateway("sites: {match: a.test, paths: /download, kind: api}")
    assert (await gateway.get(path, headers={"X-Original-URL": "/other"})).said == 200
    sent = len(world.seen)
    for name in ("X-Original-URL", "X_Rewrite_URL"):
        assert (await gateway.get(path, headers={name: "/x/../private"})).said == REFUSED
    assert len(world.seen) == sent
