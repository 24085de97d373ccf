"""A page's style sheets in the order of the cascade: its own, linked and imported."""

import hashlib
import math
import re
from collections.abc import Iterator
from functools import cache
from itertools import chain, repeat

from selectolax.lexbor import LexborHTMLParser, LexborNode
from tinycss2.bytes import decode_stylesheet_bytes

from gateway.fetch.extract.declarations import ALL, declared_in
from gateway.fetch.extract.document import Sheet, Sheets
from gateway.fetch.extract.media import (
    MOST_NAMED,
    START,
    Import,
    imported,
    off_screen,
    opening,
    sheet_at,
)
from gateway.fetch.extract.rules import Layer, Rule, rules_of
from gateway.fetch.extract.states import switched
from gateway.util.ttl_cache import TTLCache

_OWNERS = "style, link[href]"
_CHARSET = re.compile(r"""charset=["']?([\w-]+)""", re.IGNORECASE)
_DECISIVE = frozenset(
    (ALL, "display", "visibility", "opacity", "text-decoration", "vertical-align")
)
_MOST_RULES = 100_000  # that a worker remembers, at under 500 bytes each
_digests: "TTLCache[tuple[bytes, str, str], Digest]" = TTLCache(_MOST_RULES)


class Digest:
    """The rules of a linked sheet that say anything of use."""

    def __init__(self, sheet: Sheet, before: str) -> None:
        self.layers: list[Layer] = []
        self.decisive: list[tuple[int, Rule]] = []  # each with its number
        self.others: list[tuple[int, Rule]] = []
        declared = cache(declared_in)
        for number, rule in enumerate(rules_of(before + _decoded(sheet), self.layers)):
            if said := declared(rule[3]):
                part = self.others if said.keys().isdisjoint(_DECISIVE) else self.decisive
                part.append((number, rule))
        rules = [rule for _, rule in (*self.decisive, *self.others)]
        self.switched = list(switched(rules, declared))
        rules += self.switched
        # A nested rule repeats its parents' selectors, so rules can far outweigh their sheet.
        sizes = (2 * len(rule[0]) + 60 * len(rule[2]) for rule in rules)
        size = len(before) + len(sheet.body)
        self.weight = len(rules) + len(self.layers) + (size + sum(sizes)) // 400 + 1


def sheet_addresses(tree: LexborHTMLParser, base: str) -> list[str]:
    """Of the sheets that the page itself links or imports."""
    named = (address for _, _, addresses in _owners(tree, base) for address, _ in addresses)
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
                address, before = addresses.pop()
                if address in placed:
                    continue
                placed.add(address)
                if sheet := self._loaded.get(address):
                    found.append((_digest(sheet, before), owner))
                    addresses += _imported_by(sheet, address, before)
        self.linked, self.unread = bool(placed), placed - self._loaded.keys()
        return found[::-1]

    def give_up(self) -> None:
        self.unread |= self._loaded.keys()


def _owners(tree: LexborHTMLParser, base: str) -> Iterator[tuple[LexborNode, str, list[Import]]]:
    """Each element that styles a screen, with its own CSS and the sheets that it names."""
    unscripted = {node.mem_id for node in tree.css("noscript style, noscript link")}
    chosen = None  # the first title names the set of sheets that is used
    for node in tree.css(_OWNERS):
        if node.mem_id in unscripted:
            continue
        given = node.attributes
        if "text/css" not in (given.get("type") or "text/css").lower():
            continue
        # So as not to hold up the page, a sheet may be loaded for print, and then switched.
        media = "" if "media" in (given.get("onload") or "") else given.get("media") or ""
        if media and off_screen(media):
            continue
        if node.tag == "style":
            before, css = opening(media), node.text()
            yield node, before + css, [(at, before + own) for at, own in imported(css, base)]
        elif _is_sheet(given):
            title = given.get("title")
            if not title or title == (chosen := chosen or title):
                yield node, "", [(at, opening(media)) for at in sheet_at(base, given["href"] or "")]


def _is_sheet(given: dict[str, str | None]) -> bool:
    # So as not to hold up the page, one may be loaded in advance, and then switched.
    switch, rel = given.get("onload") or "", (given.get("rel") or "").lower().split()
    if not ("stylesheet" in rel or "stylesheet" in switch) or "alternate" in rel:
        return False
    return "disabled" not in given and bool((given["href"] or "").strip())


def _decoded(sheet: Sheet, most: int | None = None) -> str:
    stated = _CHARSET.search(sheet.content_type)
    return str(decode_stylesheet_bytes(sheet.body[:most], stated and stated[1])[0])


def _imported_by(sheet: Sheet, address: str, before: str) -> Iterator[Import]:
    """The addresses are the loader's, which knows where a redirect led."""
    found = imported(_decoded(sheet, START), address) if sheet.imports else []
    openings = chain((before + own for _, own in found), repeat(before))
    return zip(sheet.imports, openings, strict=False)


def _digest(sheet: Sheet, before: str) -> Digest:
    """A site's pages share their sheets, so this is kept."""
    key = hashlib.sha256(sheet.body).digest(), sheet.content_type, before
    digest = _digests.get(key, 0) or Digest(sheet, before)
    if digest.weight <= _MOST_RULES:
        _digests.put(key, digest, 0, math.inf, digest.weight)
    return digest
