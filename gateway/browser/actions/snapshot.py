"""A page's accessibility tree as text, with references to its elements and passwords masked."""

import asyncio
import hashlib
import html
import itertools
import json
import random
import re
import string
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gateway.browser.actions.changes import Line
from gateway.browser.actions.unseen import unseen_text_blanked
from gateway.browser.errors import conflict
from gateway.browser.tabs import browser_error
from gateway.util.invisible import without_invisible

if TYPE_CHECKING:
    from playwright.async_api import Frame, Locator, Page

Node = dict[str, Any]
MASK = "********"
_NOT_READY = "(still busy; take another snapshot)"
_FIELDS = ("textbox", "searchbox", "combobox", "spinbutton")
_TICKED = ("checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio")
_STATES = ("checked", "disabled", "expanded", "invalid", "level", "pressed", "required", "selected")
_MOST_FIELDS = 200  # asked about one by one; any more are masked unseen
_SHORTEST_ECHO = 6  # a shorter password is masked in its field only, as it could be any word
_DEEPEST = 30
_VALUE = re.compile(r'(<input\b[^<>]*?) value="[^"]*"')
_IS_SECRET = """(field) => field.type === "password"
  || /password/i.test(field.autocomplete ?? "")
  || !["none", undefined].includes(getComputedStyle(field).webkitTextSecurity)"""


@dataclass(frozen=True)
class TreeSnapshot:
    """One reading of a page's accessibility tree."""

    text: str
    digest: str  # of what the page says, wherever the focus is
    focus: str
    empty: bool
    hidden_chars: int  # left out because no visitor would see them
    title: str
    document: tuple[int, str]  # its tab, and when it began
    lines: list[Line]
    words: list[str]  # each name and text
    has_canvas: bool

    def shows(self, text: str) -> bool:
        """Case and spaces do not count, since one phrase can span several elements."""
        return _squeezed(text) in _squeezed("".join(self.words))


class Snapshots:
    """Takes snapshots, and never gives a reference twice.

    Playwright numbers each document's elements from one, so its old ones can name a new element.
    """

    def __init__(self, hide_secrets: Callable[[str], str]) -> None:
        self._hide_secrets = hide_secrets
        prefix = "".join(random.choices(string.ascii_lowercase, k=2))
        self._names = (f"{prefix}{number}" for number in itertools.count(1))
        self._given: dict[tuple[object, ...], str] = {}
        self._elements: dict[str, str] = {}
        self.disabled: set[str] = set()  # references, as of the latest snapshot
        self.controls: set[str] = set()  # those that a label may be drawn in place of
        self._passwords: deque[str] = deque(maxlen=32)  # still masked after "show password"

    async def take(self, page: "Page") -> TreeSnapshot:
        async with unseen_text_blanked(page) as survey:
            tree = [] if survey.bare else await page.aria_snapshot_json(mode="ai", timeout=0)
        if not survey.frames.issuperset(page.frames):
            await _close_frames(page, tree, survey.frames)
        nodes = list(_flat(tree))
        document, hidden = (id(page), survey.began), survey.hidden_chars
        for (_, node), part in itertools.product(nodes, ("name", "text", "placeholder")):
            if isinstance(words := node.get(part), str):
                node[part] = without_invisible(words)
                hidden += len(words) - len(node[part])
        said = [
            [node.get(key) for key in ("role", "name", "text", "url", *_STATES)]
            for _, node in nodes
            if node["role"] != "generic" or "text" in node
        ]
        digest = hashlib.sha256(json.dumps([document, page.url, said, survey.ticks]).encode())
        await self._mask(page, [n for _, n in nodes if n["role"] in _FIELDS and _value(n)])
        before, self._given, self._elements = self._given, {}, {}
        for _, node in nodes:
            if theirs := node.get("ref"):
                key = (document, theirs, node["role"], node.get("name"))
                node["ref"] = self._given[key] = before.get(key) or next(self._names)
                self._elements[node["ref"]] = theirs
        named = [node for _, node in nodes if "ref" in node]
        roles = (*_TICKED, "button") if survey.has_file_input else _TICKED  # its role is `button`
        self.disabled = {node["ref"] for node in named if node.get("disabled")}
        self.controls = {node["ref"] for node in named if node["role"] in roles}
        focus = " ".join(node.get("ref", "") for _, node in nodes if node.get("active"))
        empty = not any(node.get("name") or node.get("text") for _, node in nodes)
        lines, words = await asyncio.to_thread(self._written, nodes)
        text = "\n".join(f"{'  ' * min(line.depth, _DEEPEST)}- {line.text}" for line in lines)
        return TreeSnapshot(
            text,
            digest.hexdigest(),
            focus,
            empty,
            hidden,
            survey.title,
            document,
            lines,
            words,
            survey.has_canvas,
        )

    async def find(self, page: "Page", ref: str) -> "Locator":
        if theirs := self._elements.get(ref.strip()):
            with suppress(browser_error()):  # its frame has gone
                if await (found := page.locator(f"aria-ref={theirs}")).count():
                    return found
        raise conflict(
            "stale_ref",
            f"No element of the page is {ref[:20]!a} now: it has gone or changed, or the page has.",
            "Take a new snapshot, and use a reference from that.",
        )

    def clean(self, text: str, limit: int) -> str:
        """A site's words, without a password that it repeats."""
        text = self._hide_secrets(text)
        for password in self._passwords:
            if len(password) >= _SHORTEST_ECHO:
                text = text.replace(password, MASK)
        return without_invisible(text[:limit]).encode(errors="replace").decode()

    def clean_markup(self, markup: str, has_secrets: bool) -> str:
        """The same for a page's HTML, whose hidden characters are left for its reader to count."""
        if has_secrets or self._passwords:  # a field may hold one that is too short to look for
            markup = _VALUE.sub(r"\1", markup)
        markup = self._hide_secrets(markup)
        for password in self._passwords:
            if len(password) >= _SHORTEST_ECHO:
                escaped = html.escape(password, quote=False)
                for form in (password, escaped, escaped.replace('"', "&quot;")):
                    markup = markup.replace(form, MASK)
        return markup

    async def _mask(self, page: "Page", filled: list[Node]) -> None:
        async def is_secret(node: Node) -> bool | None:
            if "ref" in node:  # a covered field has none
                with suppress(browser_error()):
                    field = page.locator(f"aria-ref={node['ref']}")
                    return bool(await field.evaluate(_IS_SECRET, timeout=5000))
            return None

        answers = await asyncio.gather(*map(is_secret, filled[:_MOST_FIELDS]))
        for node, secret in itertools.zip_longest(filled, answers):
            if secret and len(node["text"]) > 1 and node["text"] not in self._passwords:
                self._passwords.append(node["text"])
            if secret is not False or node["text"] in self._passwords:
                node["text"] = MASK

    def _written(self, nodes: list[tuple[int, Node]]) -> tuple[list[Line], list[str]]:
        lines, words = [], []
        for depth, node in nodes:
            text = self._line(node)
            unfocused = self._line(node | {"active": False}) if node.get("active") else text
            said = [self.clean(str(node[key]), 2**31) for key in ("name", "text") if node.get(key)]
            says = bool(said or node["role"] != "generic" or node.get("cursor"))
            lines.append(Line(depth, text, node.get("ref", ""), unfocused, says))
            words += said
        return lines, words

    def _line(self, node: Node) -> str:
        def quoted(key: str, limit: int = 1000) -> str:
            return json.dumps(self.clean(str(node[key]), limit), ensure_ascii=False)

        parts = [node["role"]]
        if node.get("name"):
            parts.append(quoted("name"))
        for state in _STATES:
            if value := node.get(state):
                parts.append(f"[{state}]" if value is True else f"[{state}={value}]")
        if node.get("active") and node["role"] != "generic":
            parts.append("[focused]")
        if node.get("cursor") and node["role"] not in ("link", "button"):
            parts.append("[clickable]")
        parts += (f"[{key}={quoted(key)}]" for key in ("url", "placeholder") if node.get(key))
        if "ref" in node:
            parts.append(f"[ref={node['ref']}]")
        return " ".join(parts) + (f": {quoted('text', 2**31)}" if node.get("text") else "")


async def _close_frames(page: "Page", tree: list[Node | str], read: frozenset["Frame"]) -> None:
    """A frame that answered too late still has its hidden text in the tree."""
    for _, node in list(_flat(tree)):
        if node["role"] == "iframe" and (node.get("children") or node.get("text")):
            frame = None
            with suppress(browser_error(), KeyError):
                element = await page.locator(f"aria-ref={node['ref']}").element_handle(timeout=1000)
                frame = await element.content_frame()
                await element.dispose()
            if frame not in read:
                node.update(children=[], text=_NOT_READY)


def _squeezed(text: str) -> str:
    return "".join(text.split()).casefold()


def _value(node: Node) -> str:
    return str(node.get("text", ""))


def _flat(tree: list[Node | str]) -> Iterator[tuple[int, Node]]:
    stack = [(0, node) for node in reversed(tree)]
    while stack:
        depth, node = stack.pop()
        if isinstance(node, str):
            node = {"role": "text", "text": node}
        children = node.get("children", [])
        if len(children) == 1 and isinstance(children[0], str):
            node["text"] = children.pop()
        yield depth, node
        stack += ((depth + 1, child) for child in reversed(children))
