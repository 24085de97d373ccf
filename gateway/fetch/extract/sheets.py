"""A page's style sheets in the order of the cascade: its own, linked and imported."""

import hashlib
import math
import re
from collections.abc import Iterator
from functools import cache

from selectolax.lexbor import LexborHTMLParser, LexborNode
from tinycss2.bytes import decode_stylesheet_bytes

from gateway.fetch.extract.declarations import ALL, declared_in
from gateway.fetch.extract.document import Sheet, Sheets
from gateway.fetch.extract.media import MOST_NAMED, imports, on_screen, sheet_at
from gateway.fetch.extract.rules import Rule, layers_of, rules_of
from gateway.fetch.extract.states import switched
from gateway.util.ttl_cache import TTLCache

_OWNERS = "style, link[href]"
_CHARSET = re.compile(r"""charset=["']?([\w-]+)""", re.IGNORECASE)
_DECISIVE = frozenset(
    (ALL, "display", "visibility", "opacity", "text-decoration", "vertical-align")
)
_MOST_RULES = 100_000  # that a worker remembers, at under 500 bytes each
_digests: "TTLCache[tuple[bytes, str], Digest]" = TTLCache(_MOST_RULES)


class Digest:
    """The rules of a linked sheet that say anything of use."""

    def __init__(self, sheet: Sheet) -> None:
        stated = _CHARSET.search(sheet.content_type)
        css, _ = decode_stylesheet_bytes(sheet.body, stated and stated[1])
        self.layers = layers_of(css)
        self.decisive: list[tuple[int, Rule]] = []  # each with its number
        self.others: list[tuple[int, Rule]] = []
        declared = cache(declared_in)
        for number, rule in enumerate(rules_of(css)):
            if said := declared(rule[3]):
                part = self.others if _DECISIVE.isdisjoint(said) else self.decisive
                part.append((number, rule))
        self.switched = list(switched((r for _, r in (*self.decisive, *self.others)), declared))
        # A nested rule repeats its parents' selectors, so rules can far outweigh their sheet.
        rules = (*(rule for _, rule in (*self.decisive, *self.others)), *self.switched)
        sizes = (2 * len(rule[0]) + 60 * len(rule[2]) for rule in rules)
        self.weight = len(rules) + len(self.layers) + (len(sheet.body) + sum(sizes)) // 400 + 1


def sheet_addresses(tree: LexborHTMLParser, base: str) -> list[str]:
    """Of the sheets that the page itself links or imports."""
    named = (address for _, _, addresses in _owners(tree, base) for address in addresses)
    return list(dict.fromkeys(named))[:MOST_NAMED]


class PageSheets:
    """Puts the sheets that were loaded in their places, and notes those that were not."""

    def __init__(self, base: str, loaded: Sheets) -> None:
        self._base, self._loaded = base, loaded
        self.linked = False  # whether the page names any
        self.unread: set[str] = set()

    def in_order(self, tree: LexborHTMLParser) -> list[tuple[str | Digest, LexborNode]]:
        """The page's own CSS or a linked sheet, each with the element that brings it in."""
        # A sheet that is named twice counts in its last place, so this works from the end.
        found: list[tuple[str | Digest, LexborNode]] = []
        placed: set[str] = set()
        for owner, css, addresses in reversed(list(_owners(tree, self._base))):
            found += [(css, owner)] if css else []
            while addresses:
                if (address := addresses.pop()) in placed:
                    continue
                placed.add(address)
                if sheet := self._loaded.get(address):
                    found.append((_digest(sheet), owner))
                    addresses += sheet.imports
        self.linked, self.unread = bool(placed), placed - self._loaded.keys()
        return found[::-1]

    def give_up(self) -> None:
        self.unread |= self._loaded.keys()


def _owners(tree: LexborHTMLParser, base: str) -> Iterator[tuple[LexborNode, str, list[str]]]:
    """Each element that styles a screen, with its own CSS and the sheets that it names."""
    unscripted = {node.mem_id for node in tree.css("noscript style, noscript link")}
    chosen = None  # the first title names the set of sheets that is used
    for node in tree.css(_OWNERS):
        if node.mem_id in unscripted:
            continue
        given = node.attributes
        if node.tag == "style":
            if on_screen(given.get("media") or ""):
                yield node, (css := node.text()), imports(css, base)
        elif _is_sheet(given):
            title = given.get("title")
            if not title or title == (chosen := chosen or title):
                yield node, "", sheet_at(base, given["href"] or "")


def _is_sheet(given: dict[str, str | None]) -> bool:
    # So as not to hold up the page, one may be loaded for print or in advance, and then switched.
    switch, rel = given.get("onload") or "", (given.get("rel") or "").lower().split()
    if not ("stylesheet" in rel or "stylesheet" in switch) or "alternate" in rel:
        return False
    kind = (given.get("type") or "text/css").lower()
    if "disabled" in given or "text/css" not in kind or not (given["href"] or "").strip():
        return False
    return "media" in switch or on_screen(given.get("media") or "")


def _digest(sheet: Sheet) -> Digest:
    """A site's pages share their sheets, so this is kept."""
    key = hashlib.sha256(sheet.body).digest(), sheet.content_type
    digest = _digests.get(key, 0) or Digest(sheet)
    if digest.weight <= _MOST_RULES:
        _digests.put(key, digest, 0, math.inf, digest.weight)
    return digest
