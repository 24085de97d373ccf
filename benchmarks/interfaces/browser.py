"""Rows for browser sessions, their actions, and fetches that need a browser."""

import base64
import json
import re
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.interfaces import inputs
from benchmarks.interfaces.bench import Bench
from benchmarks.interfaces.doors import Door, Said
from benchmarks.interfaces.timing import Row, Rows
from benchmarks.soak.sites import FILE
from tests.browser.sessions import ARTICLE, Cdp
from tests.harness import wait_for

# Each control shows what was done to it, with a count, so that a stale answer is a wrong one.
_CONTROLS = """<!doctype html><meta charset=utf-8><link rel=icon href="data:,"><title>Form</title>
<p id=said></p><button onclick="say('clicked')">Press</button>
<button onmouseenter="say('hovered')">Near</button>
<button onclick="say(prompt('Say what?'))">Ask</button>
<button draggable=true>Carry</button>
<button ondragover="return false" ondrop="say('dropped')">Basket</button>
<input aria-label=Name oninput="say('typed')" onkeydown="event.key == 'F2' && say('pressed')">
<select aria-label=Size oninput="say('chosen')"><option>S<option>L</select>
<input type=file aria-label=Paper oninput="say('given'); value = ''">
<button onclick="window.open('/page')">Another</button>
<script>let count = 0;
const say = (word) => (said.textContent = `${word}-${++count}`);
document.modelContext.registerTool(
  {name: "greet", description: "Greets", execute: () => say("called")});
said.textContent = "drawn-" + location.search.slice(3)</script>"""
HOST, _DRIVEN = "browsed.test", "driven"
_FILE = FILE[:150_000]  # A2A takes no large message


def pages(b: Bench) -> Iterator[tuple[str, str]]:
    saved = ((f.name, f.read_text(errors="replace")) for f in b.documents if f.suffix == ".html")
    made = [("a small page", ARTICLE), ("a long manual", inputs.manual_as_html())]
    for number, (name, html) in enumerate([*made, *saved]):
        tall = f"{_CONTROLS}{html}<p style='height: 99em'>"  # so that each can be scrolled
        yield name, b.origin.page(f"/form/{number}", tall, host=HOST)


def _drawn(url: str) -> str:
    """What only the script of this very address writes."""
    return f"drawn-{url.rpartition('=')[2]}"


def _open(door: Door, name: str) -> str:
    said = door.call("browser_open", session=name)
    said.has(name)
    return re.findall(r'"id": ?"(\w+)"', said.text.partition('"artifacts"')[2] or said.text)[0]


class Tab:
    """A session that one door drives. It starts when it is first used."""

    def __init__(self, b: Bench, door: Door, page: str) -> None:
        self._b, self._door, self._page = b, door, page
        self._id = self._snapshot = ""
        self._count = 0

    @property
    def id(self) -> str:
        self._id = self._id or _open(self._b.rest, _DRIVEN)
        return self._id

    def do(self, verb: str, **arguments: Any) -> Said:
        return self._door.call(f"browser_{verb}", session=self.id, **arguments)

    def navigate(self, _: object = None) -> str:
        said = self.do("navigate", url=(url := self._b.fresh(self._page)))
        said.has(_drawn(url))
        self._snapshot, self._count = said.text, 0
        return url

    def load(self) -> None:
        if not self._snapshot:
            self.navigate()

    def ref(self, name: str) -> str:
        return re.findall(rf'"{name}\\"[^\\]*?\[ref=(\w+)\]', self._snapshot)[0]

    def causes(self, word: str, verb: str, **arguments: Any) -> None:
        self._count += 1
        self.do(verb, **arguments).has(f"{word}-{self._count}")

    def open_another(self) -> None:
        self.load()
        self.do("click", ref=self.ref("Another")).check()
        self._snapshot = ""  # its references do not outlive a change of tab

    def leave(self) -> str:
        first = self.navigate()
        self.navigate()
        self._snapshot = ""
        return first


def _steps(b: Bench, tab: Tab) -> Iterator[tuple[str, Callable[[Any], object], Callable]]:
    """Each action's name, what is timed, and what comes before."""
    load, ref, causes = tab.load, tab.ref, tab.causes

    def entries() -> list[dict]:
        return [{"ref": ref("Name"), "value": b.fresh("A")}, {"ref": ref("Size"), "value": "L"}]

    def fill(_: None) -> None:
        tab.do("fill", fields=(given := entries())).has(given[0]["value"])

    def at(verb: str, name: str) -> Callable[[], None]:
        def prepare() -> None:
            load()
            tab.do(verb, ref=ref(name)).check()

        return prepare

    def store_file() -> None:
        load()
        b.rest.ask("PUT", f"/v1/sessions/{tab.id}/files/paper.json", inputs.SMALL_JSON).has("paper")

    def changes(verb: str, **arguments: Any) -> None:
        said = tab.do(verb, **arguments)
        assert said.ok and re.search(r'"changed": ?true', said.text), said.text[:2000]

    def to_top() -> None:
        load()
        tab.do("scroll", direction="up", pages=1000).check()

    yield "Navigate", tab.navigate, load
    yield "Snapshot", lambda _: tab.do("snapshot").has("Basket"), load
    yield "Read", lambda _: tab.do("read", whole_page=True).has("drawn-"), load
    yield "Screenshot", lambda _: tab.do("screenshot").has("/9j/"), load  # how a JPEG begins
    yield (
        "Wait for text",
        lambda _: tab.do("wait", text="Basket", max_chars=999).has("Basket"),
        load,
    )
    yield "Click", lambda _: causes("clicked", "click", ref=ref("Press")), load
    yield "Hover", lambda _: causes("hovered", "hover", ref=ref("Near")), at("hover", "Press")
    yield "Type", lambda _: causes("typed", "type", ref=ref("Name"), text=b.fresh("A")), load
    yield "Press a key", lambda _: causes("pressed", "press", ref=ref("Name"), key="F2"), load
    yield "Select", lambda _: causes("chosen", "select", ref=ref("Size"), values=["L"]), load
    yield "Drag", lambda _: causes("dropped", "drag", ref=ref("Carry"), to_ref=ref("Basket")), load
    yield (
        "Upload",
        lambda _: causes("given", "upload", ref=ref("Paper"), files=["paper.json"]),
        store_file,
    )
    yield "Call the page's tool", lambda _: causes("called", "call", name="greet"), load
    yield (
        "Answer a dialog",
        lambda _: causes("yes", "dialog", accept=True, text="yes"),
        at("click", "Ask"),
    )
    yield "Close a tab", lambda _: changes("tab", index=1, close=True), tab.open_another
    # These leave the count behind, so they come last.
    yield "Fill a form", fill, load
    yield "Scroll", lambda _: changes("scroll"), to_top
    yield "Back", lambda url: tab.do("back").has(url), tab.leave


def actions(b: Bench) -> Rows:
    for name, page in pages(b):
        for door in (b.rest, b.mcp, b.a2a):
            for work, act, prepare in _steps(b, Tab(b, door, page)):
                yield Row(f"{work}, on {name}", door.name, act, prepare)
    b.rest.call("browser_close", session=_DRIVEN)  # if any row has opened it


def sessions(b: Bench) -> Rows:
    doors, made = [b.rest, b.mcp, b.a2a], []
    served = dict(pages(b))

    def start(door: Door, _: object = None) -> str:
        made.append(session := _open(door, uuid.uuid4().hex))
        url = b.fresh(served["a small page"])
        door.call("browser_navigate", session=session, url=url).has(_drawn(url))
        return session

    def delete(door: Door, session: str) -> None:
        door.call("browser_close", session=session).check()
        assert not b.rest.ask("GET", f"/v1/sessions/{made.pop()}").ok

    def clear() -> None:
        if made:
            delete(b.rest, made[-1])
            wait_for(lambda: b.gateway.metric("doorstep_browser_spares"), "the spare", 120)

    def one() -> str:
        return made[-1] if made else start(b.rest)

    def render(door: Door, page: str, session: str | None) -> None:
        how = {"session": session} if session else {"render": "always"}
        door.call("fetch", url=(url := b.fresh(page)), whole_page=True, **how).has(_drawn(url))

    def store(door: Door, session: str) -> None:
        name = "file.bin"
        if door is b.rest:
            said = b.rest.ask("PUT", f"/v1/sessions/{session}/files/{name}", _FILE)
        else:
            said = door.call("browser_files", session=session, name=name, base64=encoded)
        said.has(str(len(_FILE)))

    def with_a_manual() -> str:
        path = f"/v1/sessions/{one()}/files/manual.docx"
        b.rest.ask("PUT", path, manual).has(str(len(manual)))
        return one()

    def read_file(door: Door, session: str) -> None:
        door.call("browser_read", session=session, file="manual.docx").has("assert")

    def by_cdp(session: str) -> None:
        url = json.loads(b.rest.ask("GET", f"/v1/sessions/{session}").text)["cdp_url"]
        with Cdp(url) as cdp:
            page = cdp.page(address := b.fresh(served["a small page"]))
            assert cdp.run(page, "said.textContent") == _drawn(address)
            cdp.call("Page.close", page)

    def hand_over(door: Door, session: str) -> None:
        assert door.call("browser_ask_person", session=session, reason="To time it").ticket

    def another() -> str:
        clear()
        return one()

    encoded, manual = base64.b64encode(_FILE).decode(), inputs.manual_as_docx()
    for door in doors:
        yield Row("A new session, to its first page", door.name, partial(start, door), clear)
    for door in (*doors, b.cli):
        yield Row("Delete a session", door.name, partial(delete, door), one)
    for name, page in served.items():
        for door in (*doors, b.cli):
            yield Row(f"Fetch {name}, rendered", door.name, partial(render, door, page))
        for door in (*doors, b.cli):
            yield Row(f"Fetch {name} in a session", door.name, partial(render, door, page), one)
    for door in doors:
        yield Row("Store a file of 150 KB", door.name, partial(store, door), one)
    for door in doors:
        yield Row("Read a session's Word file", door.name, partial(read_file, door), with_a_manual)
    yield Row("Connect, and load a page in a new tab", "CDP", by_cdp, one)
    yield Row("List sessions", "REST", lambda id: b.rest.ask("GET", "/v1/sessions").has(id), one)
    yield Row("List sessions", "CLI", lambda id: b.cli.run("sessions", "list").has(id), one)
    for door in doors:
        yield Row(
            "Hand a session over, to its ticket", door.name, partial(hand_over, door), another
        )
    clear()
