"""What a page says about itself in its markup. No visitor sees this, so all of it is kept short."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from gateway.fetch.extract.links import absolute, one_line

_ROOM = 8000  # characters of JSON-LD
_MOST_OFFERS = 10
_PROSE = {"@context", "articleBody", "text"}  # the page's text again, or what a paywall withholds
_FURNITURE = re.compile("WebSite|BreadcrumbList|SiteNavigationElement|ImageObject|Organization")
_NOT_THE_PAGE = re.compile("Comment|Review|Rating|ItemList|Person")
_WRAPPING = re.compile(r"^\s*(?://|/\*)?\s*(?:<!\[CDATA\[|<!--)(?:\s*\*/)?")
_SCHEMA = re.compile(r"^https?://schema\.org/")
_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[}\]])', re.DOTALL)
_MOST_READ = 1000  # things or offers; references can make millions of a few
_REPEATED = ("citation_author", "dc.creator")  # a tag for each author
_OF_OTHERS = '[itemprop]:is([itemtype$="Review"] *, [itemtype$="Comment"] *)'
_BYLINES = {
    "author": 'a[rel~="author"]',
    "published": "time.published[datetime], time[pubdate][datetime]",
    "modified": "time.updated[datetime]",
}
_NAMES = {  # JSON-LD's word, then those of <meta>, the most telling first
    "author": ("author", "citation_author", "dc.creator", "article:author"),
    "published": (
        *("datePublished", "article:published_time", "citation_publication_date"),
        *("citation_date", "dcterms.issued", "dc.date", "pubdate", "date"),
    ),
    "modified": ("dateModified", "article:modified_time", "og:updated_time", "dcterms.modified"),
}


def read_meta(tree: LexborHTMLParser, url: str) -> dict[str, Any]:
    """`url` is what the page's references are relative to."""
    items = sorted(_json_ld(tree), key=lambda item: bool(_FURNITURE.search(_type(item))))
    by_id = {item["@id"]: item for item in items if isinstance(item.get("@id"), str)}
    own = [item for item in items if not _NOT_THE_PAGE.search(_type(item))]
    named = (each for item in own for each in _things(item.get("mainEntity"), by_id))
    subjects = [each for each in islice(named, _MOST_READ) if not _NOT_THE_PAGE.search(_type(each))]
    tags = _tags(tree)
    meta: dict[str, Any] = {}
    for field, names in _NAMES.items():
        stated = [_name(item.get(names[0]), by_id) for item in (*own, *subjects)]
        stated += [tags.get(name.lower(), "") for name in names]
        found = next((each for each in stated if each and "://" not in each), None)
        meta[field] = found or _marked(tree, field)
    root, link = tree.css_first("html"), tree.css_first('link[rel~="canonical" i][href]')
    language = root and (root.attrs.get("lang") or root.attrs.get("xml:lang"))
    language = language or tags.get("content-language") or tags.get("og:locale") or ""
    meta["language"] = one_line(language)[:35].replace("_", "-")
    canonical = link.attrs.get("href") if link else tags.get("og:url")
    address = absolute(url, canonical) if canonical else None
    meta["canonical"] = address if re.fullmatch(r"https?://\S{1,2000}", address or "") else None
    offers = list(_offers(own, by_id)) or _tagged_offer(tree, tags)
    meta["offers"] = offers[:_MOST_OFFERS]
    meta["json_ld"], meta["json_ld_truncated"] = _fitted(items)
    return {name: value for name, value in meta.items() if value}


def _tags(tree: LexborHTMLParser) -> dict[str, str]:
    tags: dict[str, str] = {}
    others = {node.mem_id for node in tree.css(_OF_OTHERS)}
    for node in tree.css("meta[content], time[itemprop][datetime]"):
        given = node.attributes if node.mem_id not in others else {}
        for key in ("name", "property", "itemprop", "http-equiv"):
            if name := given.get(key):
                value = given.get("content") or given.get("datetime") or ""
                if (name := name.lower()) in _REPEATED and name in tags:
                    tags[name] = one_line(f"{tags[name]}; {value}")
                tags.setdefault(name, one_line(value))
    return tags


def _marked(tree: LexborHTMLParser, field: str) -> str:
    """What a blog's byline says, unless the page has several that differ."""
    nodes = tree.css(_BYLINES[field])
    said = {one_line(node.attrs.get("datetime") or node.text()) for node in nodes} - {""}
    return said.pop() if len(said) == 1 else ""


def _json_ld(tree: LexborHTMLParser) -> Iterator[dict[str, Any]]:
    for script in tree.css('script[type^="application/ld+json" i]'):
        with suppress(ValueError, RecursionError):  # a broken block must not cost the page
            found = _listed(_decoded(_WRAPPING.sub("", script.text()).strip()))
            for item in found:
                if isinstance(item, dict):
                    found += _listed(item.pop("@graph", []))
                    if item.keys() - _PROSE:
                        yield item


def _decoded(text: str) -> Any:
    decode = json.JSONDecoder(strict=False).raw_decode
    try:
        return decode(text)[0]
    except json.JSONDecodeError:  # templates often leave a comma after the last member
        return decode(_LAST_COMMA.sub(r"\1", text))[0]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _type(item: dict[str, Any]) -> str:
    return " ".join(map(_word, _listed(item.get("@type"))))


def _word(value: Any) -> str:
    return one_line(unescape(str(value))) if type(value) in (str, int, float) else ""


def _things(value: Any, by_id: dict[str, Any]) -> list[dict[str, Any]]:
    """The objects of a property, with references followed."""
    things = [each for each in _listed(value)[:100] if isinstance(each, dict)]
    return [{**by_id.get(_word(each.get("@id")), {}), **each} for each in things]


def _name(value: Any, by_id: dict[str, Any]) -> str:
    names = [*_listed(value)[:100], *(each.get("name") for each in _things(value, by_id))]
    return one_line(", ".join(filter(None, map(_word, names))))


def _offers(items: list[dict[str, Any]], by_id: dict[str, Any]) -> Iterator[dict[str, str]]:
    things = (
        thing
        for item in items
        for key in ("", "mainEntity", "hasVariant")
        for thing in (_things(item.get(key), by_id) if key else [item])
    )
    pairs = (
        (thing, each) for thing in islice(things, _MOST_READ) for each in _each_offer(thing, by_id)
    )
    for thing, offer in islice(pairs, _MOST_READ):
        # One with a `priceType` is a list price or a struck-out one.
        terms = _things(offer.get("priceSpecification"), by_id)
        offer = next((each for each in terms if "priceType" not in each), {}) | offer
        span = dict.fromkeys(_word(offer.get(end)) for end in ("lowPrice", "highPrice"))
        price = _word(offer.get("price")) or " to ".join(filter(None, span))
        name = offer.get("name") or thing.get("name")
        yield from _offer(name, price, offer.get("priceCurrency"), offer.get("availability"))


def _each_offer(thing: dict[str, Any], by_id: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """An aggregate with no prices of its own stands for the offers in it."""
    for offer in _things(thing.get("offers"), by_id):
        priced = offer.keys() & {"price", "lowPrice", "highPrice"}
        inner = [] if priced else _things(offer.get("offers"), by_id)
        yield from (offer | each for each in inner or [{}])


def _tagged_offer(tree: LexborHTMLParser, tags: dict[str, str]) -> list[dict[str, str]]:
    """From Open Graph, or from microdata where the page has only one offer."""

    def stated(microdata: str, graph: str) -> str | None:
        if value := tags.get(f"product:{graph}") or tags.get(f"og:{graph}"):
            return value
        nodes = [node for node in described if node.attrs["itemprop"] == microdata]
        values = {n.attrs.get("content") or n.attrs.get("href") or n.text().strip() for n in nodes}
        return values.pop() if len(values) == 1 else None

    described = tree.css("[itemprop]")
    price, currency = stated("price", "price:amount"), stated("priceCurrency", "price:currency")
    return _offer(None, price, currency, stated("availability", "availability"))


def _offer(*values: Any) -> list[dict[str, str]]:
    named = zip(("name", "price", "currency", "availability"), map(_word, values), strict=True)
    offer = {name: _SCHEMA.sub("", value) for name, value in named if value}
    return [offer] if offer.keys() & {"price", "availability"} else []


def _fitted(items: list[dict[str, Any]]) -> tuple[list[Any], bool]:
    """As much as fits, by shortening lists and depth before giving up whole items."""
    cuts: list[object] = []

    def pruned(value: Any, width: int, depth: int) -> Any:
        if isinstance(value, str):
            cuts.extend(value[300:301])
            return one_line(value)
        if not isinstance(value, dict | list):
            return None if isinstance(value, float) and not math.isfinite(value) else value
        if not depth or len(value) > (width if isinstance(value, list) else 100):
            cuts.append(value)
        if not depth:
            return None
        if isinstance(value, list):
            return [pruned(each, width, depth - 1) for each in value[:width]]
        pairs = [pair for pair in value.items() if pair[0] not in _PROSE][:100]
        return {one_line(key): pruned(each, width, depth - 1) for key, each in pairs}

    for width, depth in ((100, 10), (20, 6), (5, 4), (3, 2)):
        kept = [pruned(item, width, depth) for item in items[:50]]
        if len(json.dumps(kept, ensure_ascii=False)) <= _ROOM:
            break
    while len(json.dumps(kept, ensure_ascii=False)) > _ROOM:
        kept.pop()
    return kept, bool(cuts) or len(kept) < len(items)
