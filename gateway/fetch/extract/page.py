"""An HTML page into Markdown or text."""

import re
from contextlib import suppress
from dataclasses import replace

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.boilerplate import trim
from gateway.fetch.extract.document import Document, Job, Unreadable
from gateway.fetch.extract.embedded import attach_roots, name_frames, name_missing
from gateway.fetch.extract.features import Claims
from gateway.fetch.extract.formulas import write_formulas
from gateway.fetch.extract.forwarding import STUB, refresh_address, script_address
from gateway.fetch.extract.icons import name_icons
from gateway.fetch.extract.links import absolute, is_on_page, one_line, with_links
from gateway.fetch.extract.marks import mark_type
from gateway.fetch.extract.meta import read_meta
from gateway.fetch.extract.nodes import drop, length
from gateway.fetch.extract.omissions import forget_places, write_names
from gateway.fetch.extract.parsing import parse
from gateway.fetch.extract.regions import is_brief, main_region, place_streamed
from gateway.fetch.extract.shape import Shape
from gateway.fetch.extract.sheets import PageSheets, sheet_addresses
from gateway.fetch.extract.styles import Styles
from gateway.fetch.extract.tables import build_tables
from gateway.fetch.extract.unseen import drop_unseen
from gateway.fetch.extract.values import write_values
from gateway.fetch.extract.writing import write

_NEVER_TEXT = "script, style, template, link, meta, datalist, noembed, noframes"
_NOT_DRAWN = "svg desc, svg metadata, svg defs, svg symbol, path:empty:not(td *)"
_EMBEDDED = "iframe, object, embed, video, audio"
_SCRIPTS = 'script:is(:not([type]), [type*="javascript" i], [type=module]), body[onload]'
_ARTICLE = (
    'meta[property="og:type"][content="article" i], meta[property="article:published_time"],'
    ' [itemtype$="Article"], [itemtype$="BlogPosting"], [itemprop="articleBody"]'
)
_SUMMARY = 'meta[name="description" i], meta[property="og:description"]'
_VISIBLE = re.compile(r"[^\s\x00-\x1f\xad\u200b-\u200f\u2060\ufeff]")
_SKIP = re.compile(r"(?:skip|jump) to .{1,25}$", re.IGNORECASE)
_Link = tuple[str, str]  # an address and its label
_PERMALINKS = {"", "¶", "#", "§", "🔗", "\u200b", "\uf0c1"}
# The latest page that asked for its style sheets. Its next job mostly comes to the same worker.
_paused: dict[str, tuple[LexborHTMLParser, Shape]] = {}


def read_page(job: Job, html: str) -> Document:
    tree, shape = _paused.get(html) or parse(html)
    _paused.clear()
    base_tag = tree.css_first("base[href]")
    base = (base_tag and absolute(job.url, base_tag.attrs.get("href") or "")) or job.url
    if job.sheets is None and (wanted := sheet_addresses(tree, base)):
        _paused[html] = tree, shape
        return Document("", job.format, wanted_sheets=wanted)
    document = Document("", job.format, title=_title(tree), html=html)
    document.scripted = tree.css_first("script") is not None
    document.meta = read_meta(tree, base)
    refresh, scripts = _refresh(tree), [_code(node) for node in tree.css(_SCRIPTS)]
    if tree.body is None:  # a frameset
        tree, shape = parse(name_frames(tree, base))
    body = tree.body
    assert body
    _as_seen(tree, shape, body, PageSheets(base, job.sheets or {}), document)
    wordless = _is_wordless(body)
    document.brief = is_brief(body, STUB)
    if document.brief and (onward := refresh or script_address(scripts)) is not None:
        address = absolute(base, onward) if onward else None
        document.refresh = address if (address or "").partition("#")[0] != job.url else None
        document.leaves = not onward and length(body) < STUB  # a mere guess needs a bare page
    # A frame alone may be all that a page has, or just what its scripts have yet to surround.
    wordless &= not name_missing(body, base) or bool(scripts)
    drop(body.css(_EMBEDDED))
    markdown = job.format == "markdown"
    links = _resolve(body, base, job.url, markdown=markdown)
    region = body
    if not job.whole_page and job.format != "html":
        if "find" in job.focus:
            with suppress(Unreadable):  # a menu that is too deep to write must not cost the page
                document.whole = write(body.clone(), markdown=markdown)
        forget_places(body)
        region = main_region(body)
        is_article = trim(region, _claims(tree, document), markdown=markdown)
        if not _is_wordless(region):
            write_names(region)
        document.scope = "article" if is_article else "main"
    own = [links.pop(link.mem_id) for link in region.css("a[href]") if link.mem_id in links]
    with_links(document, [*own, *links.values()], job)
    text = write(region, markdown=markdown)
    document.empty = wordless or not text or _is_wordless(region)
    if document.empty and not wordless and document.scope != "whole":
        return read_page(replace(job, whole_page=True), html)
    document.text = html if job.format == "html" else text
    return document


def _as_seen(
    tree: LexborHTMLParser, shape: Shape, body: LexborNode, sheets: PageSheets, document: Document
) -> None:
    """Make the tree say what a visitor sees, and tell `document` what that left out."""
    if attach_roots(body) | place_streamed(body):
        shape = Shape(tree)
    write_formulas(body)
    styles = Styles(tree, shape, sheets)
    document.unread_sheets = 0 if document.format == "html" else len(sheets.unread)
    drop(body.css(f"{_NEVER_TEXT}, {_NOT_DRAWN}"))
    for node in body.css("iframe"):
        drop(list(node.iter(include_text=True)))
    document.hidden_chars = drop_unseen(body, styles, scripted=document.scripted)
    mark_type(body, styles)
    build_tables(body)
    name_icons(body, styles)
    write_values(body)
    drop(body.css("svg, canvas"))


def _claims(tree: LexborHTMLParser, document: Document) -> Claims:
    tag = tree.head and tree.head.css_first(_SUMMARY)
    summary = one_line(tag.attrs.get("content") or "") if tag else ""
    article = tree.css_first(_ARTICLE) is not None
    return Claims(document.title, summary, article, "offers" in document.meta)


def _is_wordless(region: LexborNode) -> bool:
    nodes = region.traverse(include_text=True, skip_empty=True)
    return not any(_VISIBLE.search(node.text_content or "") for node in nodes if node.is_text_node)


def _code(node: LexborNode) -> str:
    return node.text() if node.tag == "script" else node.attrs.get("onload") or ""


def _title(tree: LexborHTMLParser) -> str:
    for node in (tree.css_first("title:not(svg title)"), tree.css_first("h1")):
        if node and (title := one_line(node.text())):
            return title
    return ""


def _refresh(tree: LexborHTMLParser) -> str | None:
    # One inside <noscript> leads to a "turn on JavaScript" page, not to the content.
    node = tree.css_first('meta[http-equiv="refresh" i]:not(noscript meta)')
    return refresh_address(node.attrs.get("content") or "") if node else None


def _is_speck(image: LexborNode) -> bool:
    """A class or a set of sources may give it another size than the one that it states."""
    get = image.attributes.get
    return {get("width"), get("height")} <= {"0", "1"} and not (get("class") or get("srcset"))


def _resolve(body: LexborNode, base: str, url: str, *, markdown: bool) -> dict[int, _Link]:
    """Make addresses absolute, and remove the links and images that would only cost tokens.

    Returns the links that stay, in order, by their elements.
    """
    for image in body.css("img"):
        given = image.attrs
        if not (alt := one_line(given.get("alt") or "")) or _is_speck(image):
            image.decompose()
            continue
        source = markdown and absolute(base, given.get("data-src") or given.get("src") or "")
        if source and source != base and source.startswith(("http://", "https://")):
            given["src"] = source
        else:
            given["alt"], given["src"] = alt, ""  # to be written as its label
    links = {}
    for link in reversed(body.css("a[href]")):
        given = link.attrs
        address = absolute(base, reference := given.get("href") or "") or ""
        local = is_on_page(address, url)
        label = link.text().strip()
        if local and (label in _PERMALINKS or _SKIP.match(label)) and not link.css_first("img"):
            link.decompose()
        elif local or not address.startswith(("http://", "https://", "mailto:", "tel:")):
            link.unwrap()
        else:
            if address != reference:
                given["href"] = address
            if label and given.get("title"):
                del given["title"]
            picture = None if label else link.css_first("img")
            links[link.mem_id] = (address, (picture and picture.attrs.get("alt")) or label)
    return dict(reversed(links.items()))
