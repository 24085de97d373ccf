"""Which part of a page is its content, by the page's own markup.

Markup lies, so no rule here may remove most of a page's text.
"""

import re
from collections import Counter
from collections.abc import Sequence

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.nodes import drop, length, outermost
from gateway.fetch.extract.omissions import leave_out, place_of, says_something

_PART = 'div[hidden][id^="S:"]'
_SLOT = 'template[id^="B:"], template[id^="P:"]'
_OWN = "main *, article *, section *, [role=main] *"
_MENUS = (
    "nav, textarea:not([readonly]), [role]:is([role=navigation], [role=banner], [role=contentinfo],"
    " [role=search], [role=alertdialog], [role=menu], [role=menubar], [role=complementary])"
)
_CHROME = f"{_MENUS}, dialog, [role=dialog]"
_FRAME_NAMES = ", ".join(
    f"[class*={name} i], [id*={name} i]"
    for name in ("footer", "cookie", "consent", "modal", "sidebar", "comment")
)
_FRAME = f"header, footer, aside, :is(div, section):is({_FRAME_NAMES})"
_FACTS = "h1:not(:has(a, img)), dl, th, [role=alert]"
_PARAGRAPH, _PROSE, _FRAMED = 100, 800, 10_000  # characters
_NAMED_CHROME = re.compile(
    r"(?:(?:site|page|global|main|top|primary|mobile|left|right)[-_]?)?"
    r"(?:header|footer|masthead|nav|navbar|navigation|menu|sidebar|breadcrumbs?)"
    r"(?:[-_]?(?:wrap|wrapper|container|area|bar))?"
    r"|skip[-_]?(?:link|to).*|.*(?:cookie|consent|gdpr)[-_]?(?:banner|notice|bar|law|popup|sdk).*",
    re.IGNORECASE,
)


def place_streamed(body: LexborNode) -> bool:
    """Put in place the late parts that React sends as hidden blocks, if there are any."""
    parts = {(part.id or "")[2:]: part for part in body.css(_PART)}
    slots = body.css(f":is({_SLOT}):not({_PART} *)") if parts else []
    for slot in slots:
        name = slot.id or ""
        if not (part := parts.pop(name[2:], None)):
            continue
        if name[0] == "B":
            drop(_stand_ins(slot))
        del part.attrs["hidden"]
        slot.insert_before(part)  # a copy
        part.decompose()
        slots += slot.prev.css(_SLOT) if slot.prev else []
    return bool(slots)


def _stand_ins(slot: LexborNode) -> list[LexborNode]:
    """What shows until the part arrives. Without its closing comment, nothing is known to be."""
    found: list[LexborNode] = []
    node = slot.next
    while node is not None and node.tag != "template":
        if node.is_comment_node and node.comment_content == "/$":
            return found
        found.append(node)
        node = node.next
    return []


def is_brief(body: LexborNode, most: int) -> bool:
    """Whether it has fewer than `most` characters, apart from the site's menus and footer."""
    if not most <= (size := length(body)) < _FRAMED:
        return size < most
    frame = outermost(body, body.css(f"{_CHROME}, :is(header, footer):not({_OWN})"))
    return size - sum(map(length, frame)) < most


def main_region(body: LexborNode) -> LexborNode:
    """The element that holds the content, with the site's menus, banners and footers removed."""
    mains = body.css("main, [role=main]")
    main = max(mains, key=length) if len(mains) > 1 else next(iter(mains), body)
    if main is not body and _is_a_part(main, body):
        main = body
    elif main is not body and (prose := _prose_outside(main, body)):
        _keep_only(body, [main, *prose])
        main = body
    total = length(main)
    # A dialog inside `<main>` is often a drawer that holds a product's details.
    marked = main.css(_CHROME if main is body else _MENUS)
    if main is body:
        likely = body.css(f":is(header, footer, aside):not({_OWN})")
        likely += filter(_is_named_chrome, body.css(f":is(div, ul):not({_OWN})"))
        # One of many alike heads a card or a post, not the site.
        kinds = Counter(map(_kind, likely))
        marked += [node for node in likely if kinds[_kind(node)] < 3]
    chrome = [node for node in marked if node.mem_id != main.mem_id and _is_expendable(node, total)]
    chrome = outermost(main, chrome)
    if sum(map(length, chrome)) < total * 0.95:  # or else the page is a menu: an index or a map
        leave_out(chrome)
    _account_for_outside(main, body)
    return main


def _account_for_outside(main: LexborNode, body: LexborNode) -> None:
    """Bring a title, a notice or a few facts into `main`, and name the rest at its edges."""
    node = main
    while node.mem_id != body.mem_id and (parent := node.parent) and main.first_child:
        beside = [each for each in parent.iter() if each.is_element_node]
        at = [each.mem_id for each in beside].index(node.mem_id)
        for each in filter(says_something, reversed(beside[:at])):
            (main.first_child or main).insert_before(_brought(each))
        for each in filter(says_something, beside[at + 1 :]):
            main.insert_child(_brought(each))
        node = parent


def _brought(node: LexborNode) -> LexborNode:
    return node if node.css_first(_FACTS) and length(node) < _PROSE else place_of(node)


def _is_a_part(main: LexborNode, body: LexborNode) -> bool:
    """Whether `main` is nearly empty, or the title and most of the text lie outside it."""
    if (size := length(main)) < 500 and size < length(body) / 5:
        return True
    if main.css_first("h1") or not body.css_first(f"h1:not(:is({_CHROME}, footer) *)"):
        return False
    around = outermost(body, [main, *body.css(f"{_CHROME}, {_FRAME}")])
    return length(body) - sum(map(length, around)) > size


def _prose_outside(main: LexborNode, body: LexborNode) -> list[LexborNode]:
    """The page's paragraphs outside `main`, if most are there, as under a shop's grid of goods."""
    own = sum(size for size in map(length, main.css("p")) if size >= _PARAGRAPH)
    outside = body.css("p")
    for holders in ("main, [role=main]", f"{_CHROME}, {_FRAME}"):  # the cheaper test first
        held = {node.mem_id for node in body.css(f":is({holders}) p")}
        outside = [p for p in outside if p.mem_id not in held and length(p) >= _PARAGRAPH]
        if sum(map(length, outside)) <= max(own, _PROSE):
            return []
    return outside


def _keep_only(body: LexborNode, nodes: Sequence[LexborNode]) -> None:
    """Drop what lies beside the first of `nodes`, unless it holds another of them or a title."""
    holding = {body.mem_id}
    for node in (*nodes, *body.css("h1")):
        above: LexborNode | None = node
        while above is not None and above.mem_id not in holding:
            holding.add(above.mem_id)
            above = above.parent
    node = nodes[0]
    while node.mem_id != body.mem_id and (parent := node.parent):
        beside = (each for each in parent.iter() if each.is_element_node and each.tag != "p")
        leave_out([each for each in beside if each.mem_id not in holding])
        node = parent


def _kind(node: LexborNode) -> tuple[str | None, ...]:
    return node.tag, node.attrs.get("class"), node.id, node.parent.tag if node.parent else None


def _is_named_chrome(node: LexborNode) -> bool:
    names = f"{node.id or ''} {node.attrs.get('class') or ''}".split()
    return any(len(name) < 60 and _NAMED_CHROME.fullmatch(name) for name in names)


def _is_expendable(node: LexborNode, total: int) -> bool:
    if node.css_first("pre, main, h1:not(:has(a, img))"):
        return False
    size = length(node)
    return size < total / 2 or size - sum(map(length, node.css("a"))) < total / 2
