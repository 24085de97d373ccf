"""An HTML page into Markdown or text."""

import re
from collections.abc import Iterator
from dataclasses import replace

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.article import trim_to_article
from gateway.fetch.extract.document import Document, Job
from gateway.fetch.extract.links import absolute, one_line, with_links
from gateway.fetch.extract.regions import drop, length, main_region, place_streamed, reveal
from gateway.fetch.extract.writing import write

_NEVER_TEXT = "script, style, template, svg, canvas, iframe, object, embed, link, meta, datalist"
_REFRESH = re.compile(r"\s*[0-5](?:\.\d*)?\s*[;,]\s*(?:url\s*=\s*)?['\"]?([^'\"]+)", re.IGNORECASE)
_FORWARDING_PAGE = 400  # characters; a longer page has something of its own to say
_VISIBLE = re.compile(r"[^\s\x00-\x1f\xad\u200b-\u200f\u2060\ufeff]")
_SKIP = re.compile(r"(?:skip|jump) to .{1,25}$", re.IGNORECASE)
_PERMALINKS = {"", "¶", "#", "§", "🔗", "\u200b", "\uf0c1"}


def read_page(job: Job, html: str) -> Document:
    tree = LexborHTMLParser(html)
    document = Document("", job.format, title=_title(tree), html=html)
    document.scripted = tree.css_first("script") is not None
    base_tag = tree.css_first("base[href]")
    base = (base_tag and absolute(job.url, base_tag.attrs.get("href") or "")) or job.url
    refresh = _refresh(tree, base)
    body = tree.body
    if body is None:  # a frameset
        document.empty = True
        return document
    place_streamed(body)
    drop(body.css(_NEVER_TEXT))
    reveal(body)
    _resolve(body, base, job.url)
    if refresh != job.url and length(body) < _FORWARDING_PAGE:
        document.refresh = refresh
    everywhere = list(_links(body))
    region = body
    if not job.whole_page and job.format != "html":
        region = main_region(body)
        document.scope = "article" if trim_to_article(tree, region) else "main"
    with_links(document, [*_links(region), *everywhere], job)
    text = write(region, markdown=job.format == "markdown")
    document.empty = not text or not _VISIBLE.search(region.text())
    if document.empty and document.scope != "whole":
        return read_page(replace(job, whole_page=True), html)
    document.text = html if job.format == "html" else text
    return document


def _title(tree: LexborHTMLParser) -> str:
    for node in (tree.css_first("title:not(svg title)"), tree.css_first("h1")):
        if node and (title := one_line(node.text())):
            return title
    return ""


def _refresh(tree: LexborHTMLParser, base: str) -> str | None:
    # One inside <noscript> leads to a "turn on JavaScript" page, not to the content.
    node = tree.css_first('meta[http-equiv="refresh" i]:not(noscript meta)')
    match = node and _REFRESH.match(node.attrs.get("content") or "")
    return absolute(base, match[1]) if match else None


def _resolve(body: LexborNode, base: str, url: str) -> None:
    """Make addresses absolute, and remove the links and images that would only cost tokens."""
    for image in body.css("img"):
        source = absolute(base, image.attrs.get("data-src") or image.attrs.get("src") or "")
        if not (alt := one_line(image.attrs.get("alt") or "")):
            image.decompose()
        elif source and source != base and source.startswith(("http://", "https://")):
            image.attrs["src"] = source
        else:
            image.replace_with(alt)
    for link in reversed(body.css("a[href]")):
        address = absolute(base, link.attrs.get("href") or "") or ""
        local = address.partition("#")[0] == url
        label = link.text().strip()
        if local and (label in _PERMALINKS or _SKIP.match(label)) and not link.css_first("img"):
            link.decompose()
        elif local or not address.startswith(("http://", "https://", "mailto:", "tel:")):
            link.unwrap()
        else:
            link.attrs["href"] = address
            if link.attrs.get("title") and length(link):
                del link.attrs["title"]


def _links(region: LexborNode) -> Iterator[tuple[str, str]]:
    for link in region.css("a[href]"):
        image = link.css_first("img")
        label = link.text().strip() or (image and image.attrs.get("alt")) or ""
        yield link.attrs.get("href") or "", label
