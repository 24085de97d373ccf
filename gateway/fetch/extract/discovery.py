"""The files in which a site says what it offers: sitemaps, feeds, llms.txt and the like."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from html import unescape
from itertools import islice
from typing import Any
from urllib.parse import unquote

from lxml import etree

from gateway.fetch.extract.document import SNIFF, Job, Media, Query, Unreadable, media_of
from gateway.fetch.extract.links import absolute, one_line
from gateway.fetch.extract.parsing import parse
from gateway.fetch.extract.words import letters, words
from gateway.net.codings import decode_html
from gateway.util.invisible import without_invisible

Found = dict[str, Any]
_LARGEST = 50 * 2**20  # as the sitemap protocol has it
_MOST_FILES, _MOST_LINKS = 1000, 20
_CHILDREN = 10  # of an index, at a time
_LLMS_TXT = 4000  # characters
_SITEMAP_LINE = re.compile(r"^[ \t]*site-?map[ \t]*:[ \t]*([^\s#]+)", re.IGNORECASE | re.MULTILINE)
_LINK_HEADER = re.compile(r"<([^<>]*)>[^<]*?\brel=\"?([\w -]+)")
_ROOT = re.compile(rb"<(?:\w{1,20}:)?(urlset|sitemapindex|rss|feed|RDF)[\s>]")
_DECLARATION = re.compile(rb"^\s*<\?xml[^>]*>")
_LOOSE = re.compile(
    rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x\w+);)(?:\w{1,30};)?", re.DOTALL
)
_KINDS = {b"urlset": "sitemap", b"sitemapindex": "index"}
_ISO_DATE = re.compile(r"\d{4}(?:-\d\d){0,2}(?:[T ][\d:.]{5,18} ?(?:Z|[+-][\d:]{2,5})?)?")
_FEED_TYPE = re.compile(r"application/(?:(?:rss|atom)\+xml|feed\+json)")
_HINTS = ("api-catalog", "service-desc", "service-doc", "search", "https://api.w.org/")


def discover(job: Job, query: Query, body: bytes) -> Found:
    """Has a `kind` only if the file is what was looked for: many sites answer any path."""
    if body.startswith(b"\x1f\x8b"):
        body = _unzipped(body)
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        body = _DECLARATION.sub(b"", body.decode("utf-16", "replace").encode(), 1)
    if query["wanted"] == "entries" and (root := _root(body)):
        kind = _KINDS.get(root, "feed")
        return _page_of(kind, _xml_entries(_mended(body, root)), job, query)
    is_html = media_of("", body[:SNIFF]) is Media.HTML
    if job.media is Media.HTML and query["wanted"] == "entries":
        return _page_links(decode_html(body, job.content_type, job.url), job, query)
    if is_html or media_of("", body[:SNIFF]) is not Media.TEXT:
        return {}
    text = without_invisible(body.decode("utf-8-sig", "replace"))
    if query["wanted"] == "robots":
        return {"kind": "robots", "sitemaps": _addresses(job, _SITEMAP_LINE.findall(text))}
    if query["wanted"] == "llms_txt":
        given = {"kind": "llms_txt", "text": text[:_LLMS_TXT], "total_chars": len(text)}
        return given if text.strip() and not _object(text) else {}
    data = _object(text)
    if query["wanted"] == "hint":
        return _hint(data, job)
    if "jsonfeed.org" in _string(data, "version") and isinstance(data.get("items"), list):
        keys = ("url", "title", "date_published")
        items = ([_string(item, key) for key in keys] for item in data["items"])
        return _page_of("feed", items, job, query)
    if text.lstrip().startswith(("http://", "https://")):  # a sitemap may be a plain list
        return _page_of("sitemap", ([line, "", ""] for line in text.splitlines()), job, query)
    return {}


def _unzipped(body: bytes) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(_LARGEST + 1)
    except (OSError, EOFError, zlib.error):
        raise Unreadable("bad_encoding", "The gzip file is damaged or cut short.") from None
    if len(data) > _LARGEST:
        raise Unreadable("too_large", f"The file unpacks to more than {_LARGEST} bytes.")
    return data


def _root(body: bytes) -> bytes | None:
    if b"<!ENTITY" in body[:65536]:
        raise Unreadable("unreadable", "The XML declares entities, which are never expanded.")
    root = _ROOT.search(body, 0, 4096)
    return root[1] if root and b"<html" not in body[: root.start()].lower() else None


def _mended(body: bytes, root: bytes) -> bytes:
    """Without the slips of templates: a bare `&`, HTML's entities, and output around the XML."""

    def escaped(found: re.Match[bytes]) -> bytes:
        if found[0].startswith(b"<"):
            return found[0]
        return b"".join(b"&#%d;" % ord(each) for each in unescape(found[0].decode()))

    last = body.rfind(root + b">")
    if last > 0 and re.search(rb"</(?:\w+:)?$", body[max(0, last - 23) : last]):
        body = body[: last + len(root) + 1]
    return _LOOSE.sub(escaped, body.removeprefix(codecs.BOM_UTF8).lstrip())


def _xml_entries(body: bytes) -> Iterator[list[str]]:
    """Each entry's address, title and date."""
    tags = [f"{{*}}{name}" for name in ("url", "sitemap", "item", "entry")]
    try:
        for _, node in etree.iterparse(io.BytesIO(body), tag=tags, resolve_entities=False):
            given = _fields(node)
            guid = given.get("guid", "")
            address = given.get("loc") or given.get("link") or (guid if "://" in guid else "")
            dates = (given.get(name) for name in ("lastmod", "updated", "published", "pubDate"))
            title = given.get("title") or ("news" in given and node.findtext("{*}news/{*}title"))
            file = None if address else node.find("enclosure")  # all that a podcast may give
            if address := address or ("" if file is None else file.get("url", "")):
                address = absolute(node.base, address) or "" if node.base else address
                yield [
                    address.replace(" ", "%20"),
                    unescape(title or ""),
                    next(filter(None, dates), given.get("date", "")),
                ]
                node.clear()
    except etree.XMLSyntaxError:
        raise Unreadable("unreadable", "The XML is not well formed, or is cut short.") from None


def _fields(node: Any) -> dict[str, str]:
    """An entry's own elements count before those of extensions, such as `image:loc`."""
    home = node.tag.rpartition("}")[0]
    own: dict[str, str] = {}
    others: dict[str, str] = {}
    for child in node:
        if isinstance(child.tag, str) and child.get("rel", "alternate") == "alternate":
            space, _, name = child.tag.rpartition("}")
            text = "".join(child.itertext()) if len(child) else child.text or ""
            (own if space == home else others).setdefault(name, (child.get("href") or text).strip())
    return others | own


def _page_of(kind: str, entries: Iterable[list[str]], job: Job, query: Query) -> Found:
    index = kind == "index"
    wanted, since = [] if index else words(query["filter"]), query["since"]

    def matches() -> Iterator[Found]:
        for reference, title, written in entries:
            date = _date(written)
            if since and (date[:10] < since if date else not index):
                continue
            searched = letters(f"{unquote(reference)} {title}") if wanted else ""
            if all(word in searched for word in wanted):
                for address in _addresses(job, [reference]):
                    yield {"url": address, "title": one_line(title) or None, "date": date or None}

    most = _CHILDREN if index else query["limit"]
    listed = list(islice(matches(), query["skip"], query["skip"] + most + 1))
    return {"kind": kind, "entries": listed[:most], "more": len(listed) > most}


def _date(written: str) -> str:
    if not written or _ISO_DATE.fullmatch(written):
        return written
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(written[:100]).isoformat()
    return ""


def _addresses(job: Job, references: Iterable[str]) -> list[str]:
    found = (absolute(job.url, each) or "" for each in islice(references, _MOST_FILES) if each)
    return list(dict.fromkeys(a for a in found if re.fullmatch(r"https?://\S{1,2048}", a)))


def _page_links(html: str, job: Job, query: Query) -> Found:
    tree, _ = parse(html)
    base = tree.css_first("base[href]")
    start = (base and absolute(job.url, base.attrs.get("href") or "")) or job.url
    by_relation: dict[str, list[str]] = {}
    for node in tree.css("link[rel][href]"):
        feed = _FEED_TYPE.match((node.attrs.get("type") or "").lower())
        for relation in ["feed"] if feed else (node.attrs.get("rel") or "").lower().split():
            address = absolute(start, node.attrs.get("href") or "") or ""
            by_relation.setdefault(relation, []).append(address)
    for reference, relations in _LINK_HEADER.findall(query["links"]):
        for relation in set(relations.lower().split()) & set(_HINTS):
            by_relation.setdefault(relation, []).append(reference)
    named = {
        relation: _addresses(job, by_relation.get(relation, []))[:_MOST_LINKS]
        for relation in ("feed", "sitemap", *_HINTS)
    }
    hints = [{"kind": kind, "url": url} for kind in _HINTS for url in named[kind]]
    return {"kind": "page", "feeds": named["feed"], "sitemaps": named["sitemap"], "hints": hints}


def _hint(data: Found, job: Job) -> Found:
    """An A2A agent card, an API catalogue (RFC 9727), a list of AI services or a UCP profile."""
    if not data.keys() & {"skills", "capabilities", "linkset", "entries", "ucp"}:
        return {}
    said = {name: one_line(_string(data, name)) or None for name in ("name", "description")}
    return {"kind": "hint", "url": job.url, **said}


def _object(text: str) -> Found:
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict):
            return data
    return {}


def _string(data: Any, key: str) -> str:
    value = data.get(key) if isinstance(data, dict) else None
    return value if isinstance(value, str) else ""
