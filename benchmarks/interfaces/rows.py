"""Rows for payments, approvals, fetch, tasks, tools, uploads, secrets and grants."""

import gzip
import hashlib
import json
import mimetypes
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from benchmarks.interfaces import inputs, sellers
from benchmarks.interfaces.bench import ASKING_HOST, DENIED_HOST, PAGE_WORDS, WAYS, Bench
from benchmarks.interfaces.doors import Door, Said, tool_rows
from benchmarks.interfaces.timing import Row, Rows
from benchmarks.soak.features import A2A_HEADERS, MCP_HEADERS, result_of, rpc
from benchmarks.soak.services import KEY
from benchmarks.soak.world import KEYED_HOST, TOOLS_HOST
from tests.credentials import mandates
from tests.fetch.extract.files import DOCX
from tests.harness import TOOLS
from tests.harness.gateway import clean_environment
from tests.payments import shop as seller

_GOODS, _UNNAMED = sellers.GOODS, "application/octet-stream"


def _post(b: Bench, url: str, direct: bool, method: str, params: dict, headers: dict) -> dict:
    body = json.dumps(rpc(method, params)).encode()
    return result_of(b.send(url, "POST", body, headers, direct=direct))


def _message() -> dict:
    name = uuid.uuid4().hex
    return {"message": {"messageId": name, "role": "ROLE_USER", "parts": [{"text": name}]}}


def payments(b: Bench) -> Rows:
    shop, sales = b.sites.shop, []
    receipt = {"Payment-Receipt": seller.encode({"status": "success", "reference": "0xfeed"})}

    def serve(request: web.Request) -> web.Response:
        sales.append(request.path_qs)
        return web.Response(text=_GOODS, headers=seller.RECEIPT | receipt)

    def x402(host: str = "shop.test") -> str:
        shop.ask = seller.asking()
        return b.fresh(shop.url("/item", host))

    def mpp(challenge: Callable[..., str]) -> str:
        shop.ask = {"WWW-Authenticate": challenge(id=uuid.uuid4().hex)}
        return b.fresh(shop.url("/item", "shop.test"))

    def get(door: Door, url: str, payments: int = 1) -> str:
        before = len(sales)
        door.call("fetch", url=url).has(_GOODS)
        assert len(sales) == before + payments
        return url

    def in_message(url: str, method: str, params: Callable[[], dict], head: dict, _: None) -> None:
        assert _GOODS in str(_post(b, url, False, method, params(), head))

    def tool_call() -> dict:
        return {"name": "report", "arguments": {"topic": uuid.uuid4().hex}}

    shop.serve, doors = serve, [b.proxy, b.rest, b.mcp, b.a2a, b.cli]
    if (python := TOOLS / "x402/bin/python").exists():
        command = [python, Path(__file__).with_name("x402_buyer.py"), b.gateway.site_ca.path]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=clean_environment(), **pipes) as buyer:

            def buy(url: str) -> None:
                print(url, file=buyer.stdin, flush=True)
                assert buyer.stdout.readline().strip() == _GOODS

            yield Row("Buy by x402", "direct, official client", buy, partial(x402, "127.0.0.1"))
    for door in doors:
        yield Row("Buy by x402", door.name, partial(get, door), x402)
    yield Row("Buy by MPP", "proxy", partial(get, b.proxy), partial(mpp, seller.challenge))
    tempo = partial(mpp, seller.tempo_challenge)
    yield Row("Buy by MPP on Tempo", "proxy", partial(get, b.proxy), tempo)
    for name, handler, *asked in [
        ("MCP", sellers.tool, "tools/call", tool_call, MCP_HEADERS),
        ("A2A", sellers.agent, "SendMessage", _message, A2A_HEADERS),
    ]:
        b.origin.route(f"/priced/{name}", handler)
        url = b.origin.url(f"/priced/{name}", "priced.test")
        yield Row(f"Buy by x402 in an {name} message", "proxy", partial(in_message, url, *asked))
    for door in doors[1:]:  # a proxy client's repeat is a new purchase
        again = partial(get, door, payments=0)
        yield Row("Read a bought page again", door.name, again, lambda d=door: get(d, x402()))


def approvals(b: Bench) -> Rows:
    page = b.origin.page("/held", PAGE_WORDS, type="text/plain", host=ASKING_HOST)
    unanswered: list[str] = []

    def console(ticket: str, verb: str = "approve", **said: Any) -> None:
        b.gateway.operator.post(f"/api/approvals/{ticket}/{verb}", json=said).raise_for_status()

    def empty_inbox() -> None:
        while unanswered:
            console(unanswered.pop(), "deny")

    def request(door: Door) -> tuple[Said, Callable[[Said], Said]]:
        url = b.fresh(page)
        return door.call("fetch", url=url), partial(door.go_on, url=url)

    def question(door: Door) -> tuple[Said, Callable[[Said], Said]]:
        return door.call("ask_person", message=b.fresh("Which text")), door.decision

    def exception(door: Door) -> tuple[Said, None]:
        url = b.origin.url(f"/{uuid.uuid4().hex}", DENIED_HOST)
        return door.call("request_access", url=url, reason="To time it"), None

    def opened(ask: Callable, door: Door, _: None) -> None:
        unanswered.append(ask(door)[0].ticket)

    def waiting(ask: Callable, door: Door) -> tuple[str, Future[Said]]:
        held, wait = ask(door)
        agent = b.beside.submit(wait, held)
        time.sleep(0.03)  # for its call to arrive
        return held.ticket, agent

    def decided(decide: Callable[[str], object], waits: tuple[str, Future[Said]]) -> None:
        decide(waits[0])
        waits[1].result().has(PAGE_WORDS)

    def command(verb: str, *more: str) -> Callable[[str], object]:
        return lambda ticket: b.gateway.cli("approvals", verb, ticket, *more)

    doors = [b.proxy, b.rest, b.mcp, b.a2a]
    answer = partial(console, answer={"text": PAGE_WORDS})
    for work, ask, through in [
        ("A held request, to its ticket", request, doors),
        ("A question, to its ticket", question, doors[1:]),
        ("Asking for an exception, to its ticket", exception, doors[1:]),
    ]:
        yield from (Row(work, d.name, partial(opened, ask, d), empty_inbox) for d in through)
    empty_inbox()
    for work, ask, decide, through in [
        ("Approved in the console, to the page", request, console, doors),
        ("Approved by command, to the page", request, command("approve"), doors),
        ("Answered in the console, to the agent", question, answer, doors[1:]),
        (
            "Answered by command, to the agent",
            question,
            command("answer", f"text={PAGE_WORDS}"),
            [b.rest],
        ),
    ]:
        for door in through:
            yield Row(work, door.name, partial(decided, decide), partial(waiting, ask, door))


def reading(b: Bench) -> Rows:
    doors, origin = [b.rest, b.mcp, b.stdio, b.a2a, b.cli], b.origin
    page, site = origin.url("/page", "pages.test"), origin.url("/", "mapped.test")
    manual = origin.page("/manual", inputs.manual_as_html())
    origin.robots(f"Sitemap: {site}sitemap.xml", "mapped.test")

    def map_anew() -> str:
        shelf = f"{site}{uuid.uuid4().hex[:8]}/"
        xml = inputs.sitemap(shelf)
        origin.page("/sitemap.xml", xml, type="application/xml", host="mapped.test")
        return shelf

    def search(shelf: str) -> None:
        b.rest.call("site", **survey()).has(f"{shelf}item-9999")

    def one(url: str, **more: Any) -> Callable[[], dict]:
        return lambda: {"url": b.fresh(url), **more}

    def ten() -> dict:
        return {"urls": [b.fresh(page) for _ in range(10)]}

    yield from tool_rows("Check an address", doors, "check_url", one(page), "pages.test")
    yield from tool_rows("Fetch a small page", doors, "fetch", one(page), PAGE_WORDS)
    yield from tool_rows("A batch of 10 such pages", doors, "fetch_batch", ten, "Sound", 10)
    yield from tool_rows("Fetch a long manual", doors, "fetch", one(manual), inputs.FIRST_WORDS)
    yield from tool_rows("Its outline", doors, "fetch", one(manual, outline=True), "On assert")
    asked = one(manual, find="what does the nonlocal statement do")
    yield from tool_rows("Find a passage in it", doors, "fetch", asked, "previously bound")
    later = partial(dict, url=manual, offset=19_999, max_chars=20_000)
    yield from tool_rows("Its second slice", doors, "fetch", later, "19999")
    map_anew()
    survey = partial(dict, url=site, filter="item-9999")
    yield from tool_rows("Search a site of 10,000 addresses", doors, "site", survey, "/item-9999")
    yield Row("Search it once its sitemap has changed", "REST", search, map_anew)
    for name, data, media, words in [
        ("a PDF of 30 pages", inputs.manual_as_pdf(), "application/pdf", inputs.FIRST_WORDS),
        ("a Word file of 500 paragraphs", inputs.manual_as_docx(), DOCX, inputs.FIRST_WORDS),
        ("a workbook of 2,000 rows", inputs.manual_as_xlsx(), _UNNAMED, inputs.FIRST_WORDS),
        ("50 slides", inputs.manual_as_pptx(), _UNNAMED, inputs.FIRST_WORDS),
        ("a picture of 12 megapixels", inputs.photograph(), "image/jpeg", "image/"),
        *((f.name, f.read_bytes(), mimetypes.guess_type(f)[0], " ") for f in b.documents),
    ]:
        url = origin.page("/document", data, type=media or _UNNAMED)
        yield from tool_rows(f"Fetch {name}", doors, "fetch", one(url), words)


def tasks(b: Bench) -> Rows:
    a2a, page = b.a2a, b.origin.url("/page", "pages.test")

    def start(**configuration: Any) -> dict:
        return a2a.start("fetch", {"url": b.fresh(page)}, **configuration)

    def poll(_: None) -> None:
        task = start(returnImmediately=True)
        while task["status"]["state"] in ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"):
            time.sleep(0.005)
            task = a2a.ask("GetTask", id=task["id"])
        a2a.said(task).has(PAGE_WORDS)

    def stream(_: None) -> None:
        a2a.stream("fetch", {"url": b.fresh(page)}).has(PAGE_WORDS)

    def get(task: dict) -> None:
        a2a.said(a2a.ask("GetTask", id=task["id"])).has(PAGE_WORDS)

    def fill() -> None:
        for _ in range(50 - a2a.ask("ListTasks", pageSize=1).get("totalSize", 0)):
            start()

    def listing(_: None) -> None:
        assert len(a2a.ask("ListTasks", pageSize=50)["tasks"]) == 50

    def by_rest(_: None) -> None:
        a2a.said(a2a.post("fetch", {"url": b.fresh(page)})).has(PAGE_WORDS)

    yield Row("Fetch as a task, by HTTP+JSON", "A2A", by_rest)
    yield Row("Fetch as a task, polled every 5 ms", "A2A", poll)
    yield Row("Fetch as a stream of events", "A2A", stream)
    yield Row("Get a finished task", "A2A", get, start)
    yield Row("List 50 tasks", "A2A", listing, fill)


def tools(b: Bench) -> Rows:
    """The long list is the gateway's own, under ten sets of names."""
    own = b.mcp.ask("tools/list")["tools"]
    many = [tool | {"name": f"{tool['name']}_{n}"} for n in range(10) for tool in own]
    listed = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": many}})
    b.origin.page("/many/mcp", listed, type="application/json")

    post = partial(_post, b)

    def lists(path: str, count: int, host: str, direct: bool, _: None) -> None:
        found = post(b.origin.url(path, host), direct, "tools/list", {}, MCP_HEADERS)["tools"]
        assert len(found) == count - (path == "/mcp" and host == TOOLS_HOST)  # one is denied

    def calls(text: str, host: str, direct: bool, _: None) -> None:
        call = {"name": "echo", "arguments": {"text": text}}
        result = post(b.origin.url("/mcp", host), direct, "tools/call", call, MCP_HEADERS)
        assert json.loads(result["content"][0]["text"]) == call

    def messages(direct: bool, _: None) -> None:
        url = b.origin.url("/a2a", "peer.test")
        assert b.a2a.said(post(url, direct, "SendMessage", _message(), A2A_HEADERS)["task"]).ok

    for work, act in {
        "List 2 MCP tools": partial(lists, "/mcp", 2),
        f"List {len(many)} MCP tools": partial(lists, "/many/mcp", len(many)),
        "Call an MCP tool": partial(calls, "Hello"),
        "Call it with 200 KB each way": partial(calls, inputs.manual_as_html()[:200_000]),
    }.items():
        yield from (Row(work, way, partial(act, "mcp.test", d)) for way, d in WAYS.items())
        yield Row(work, "proxy, with rules and pins", partial(act, TOOLS_HOST, False))
    yield from (Row("Message an A2A peer", way, partial(messages, d)) for way, d in WAYS.items())
    lists("/mcp", 2, "mcp.test", False, None)
    b.gateway.sync()
    doors, query = [b.rest, b.mcp, b.a2a, b.cli], partial(dict, query="echo")
    yield from tool_rows("Find a peer", doors, "find_peers", query, "mcp.test")


def _bodies(b: Bench, *kinds: str) -> Iterator[tuple[str, bytes, str, int]]:
    yield "1 KB of JSON", inputs.SMALL_JSON, "application/json", 0
    for kind in kinds:
        data = inputs.body(kind, b.package)
        yield f"{kind}, {len(data) / 1e6:.1f} MB", data, inputs.BODIES[kind][0], len(data)


def uploads(b: Bench) -> Rows:
    url = b.origin.url("/digest", "uploads.test")

    def upload(data: bytes, media: str, digest: bytes, direct: bool, _: None) -> None:
        assert b.send(url, "POST", data, {"Content-Type": media}, direct=direct).ok() == digest

    for name, data, media, size in _bodies(b, "large JSON", "wheel", "tar.gz"):
        act = partial(upload, data, media, hashlib.sha256(data).digest())
        for way, direct in WAYS.items():
            yield Row(f"Upload {name}", way, partial(act, direct), size=size)


def secrets(b: Bench) -> Rows:
    def download(url: str, data: bytes, direct: bool, _: None) -> None:
        assert b.send(url, direct=direct).ok() == data
        assert direct or b.origin.seen[-1].headers["X-Key"] == KEY

    def decoded(url: str, data: bytes, _: None) -> None:
        assert b.send(url, "GET", None, {"Accept-Encoding": "gzip"}).ok() == data

    for name, data, media, size in _bodies(b, *inputs.BODIES):
        url = b.origin.page("/download", data, type=media, host=KEYED_HOST)
        for way, direct in WAYS.items():
            work = f"From a host with a secret: {name}"
            yield Row(work, way, partial(download, url, data, direct), size=size)
    for name, data, media, size in _bodies(b, "large JSON"):
        coded = (gzip.compress(data, 6), 200, {"Content-Encoding": "gzip"})
        url = b.origin.page("/elsewhere", *coded, type=media, host="pages.test")
        work = f"From a host with no secret, gzipped: {name}"
        yield Row(work, "proxy", partial(decoded, url, data), size=size)


def _signed_mandate() -> str:
    return mandates.mandate(mandates.up_to(100), mandates.payees(mandates.merchant("shop.test")))


def grants(b: Bench) -> Rows:
    url, made = b.origin.url("/json", "pages.test"), []

    def make(**terms: Any) -> str:
        said = b.rest.ask("POST", "/v1/grants", {"hosts": ["pages.test"], **terms})
        said.has("token")
        made.append(grant := json.loads(said.text))
        return grant["token"]

    def revoke_all() -> None:
        while made:
            assert b.rest.ask("DELETE", f"/v1/grants/{made.pop()['id']}").ok

    def use(token: str | None, _: None) -> None:
        assert b.send(url, token=token).ok() == b'{"fine": true}'

    def command(_: None) -> None:
        b.cli.run("grants", "create", "--allow", "pages.test", "--json").has("token")

    def accept(mandate: str) -> None:
        b.cli.run("grants", "create", "--mandate", "-", "--json", input=mandate).has("token")

    def export(_: str) -> None:
        b.cli.run("grants", "export", made[-1]["id"]).has("~")

    yield Row("Make a grant", "REST", lambda _: make(), revoke_all)
    yield Row("Make a grant", "CLI", command)
    yield Row("Make a grant from an AP2 mandate", "CLI", accept, _signed_mandate)
    yield Row("Export a grant as a credential", "CLI", export, make)
    yield Row("Revoke a grant", "REST", lambda _: revoke_all(), make)
    yield Row("A request with the agent's token", "proxy", partial(use, None))
    yield Row("A request under a grant", "proxy", partial(use, make()))
    yield Row("A request under a grant with a quota", "proxy", partial(use, make(requests=10**6)))
