"""Finding what surrounds an article.

An element goes if the model takes nothing in it for content, and it lies outside the article's
body or is named as clutter.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.blocks import Box, Layout
from gateway.fetch.extract.embedded import NAMED
from gateway.fetch.extract.needs import PRICE
from gateway.fetch.extract.nodes import length

_SHORTEST = 300
_TELLING = 20  # bytes; a shorter piece of text is no prose
_LIKELY = 0.4  # the chance at which a block counts as the article's
_INDEX = 8  # links
_BESIDE = re.compile(r"side|rail|menu|nav|head|foot|right|left|secondary|more|read", re.IGNORECASE)
_FLOW = {"p", "h2", "h3", "h4", "pre", "dl", "blockquote"}
_CLUTTER = re.compile(
    r"(?<![a-z])(?:shar(?:e|ing|edaddy|iff)|social|related(?:posts)?|recommend(?:ed|ations?)?"
    r"|newsletter|subscri(?:be|ption)|promo|ads?|advert(?:isement|ising)?|sponsor(?:ed)?|outbrain"
    r"|taboola|cookies?|popup|modal|breadcrumbs?|sidebar|widget|tags|teasers?|respond|trending"
    r"|popular|toolbar|(?:post|article|entry)-(?:nav|navigation|footer))(?![a-z])"
)
_NOTICE = re.compile(r"(?<![a-z])(?:notice|alert|warning|recall|correction|stock|price)(?![a-z])")
_MAY_BE_CLUTTER = frozenset(("div", "aside", "section", "ul", "form", "p"))


def around_article(layout: Layout, needed: set[Box], declared: bool) -> list[Box] | None:
    """The boxes to drop, or None if the page is no article."""
    root = layout.boxes[0]
    weights, prose = dict.fromkeys(layout.boxes, 0), 0
    for block in layout.blocks:
        # In bytes, as CJK says more a character.
        if block.chance >= _LIKELY and len(block.text[:_TELLING].encode()) >= _TELLING:
            weights[block.box] += block.size
            prose += block.size - block.linked
    if prose < max(_SHORTEST, root.size * (0.25 if declared else 0.5)):
        return None
    children = defaultdict(list)
    for box in reversed(layout.boxes):
        if box.parent:
            weights[box.parent] += weights[box]
            children[box.parent].append(box)
    found = list(_beside(root, children, weights, declared))
    idle = (box for box in layout.boxes if box.tag in _MAY_BE_CLUTTER and not weights[box])
    named = (box for box in idle if _is_clutter(box.node) and not _is_precious(box.node))
    found += (box for box in named if not _is_statement(box.node, vouched=False))
    return [box for box in found if box not in needed]


def _beside(
    box: Box, children: dict[Box, list[Box]], weights: dict[Box, int], declared: bool
) -> Iterator[Box]:
    """Go down through the wrappers to the article's body, and give what lies beside them.

    Inside `<main>` the page has vouched for its blocks, so only links and named clutter go.
    """
    vouched = box.tag != "body"
    while inside := children[box]:
        heart = max(inside, key=weights.__getitem__)
        in_body = any(child.tag in _FLOW and weights[child] for child in inside)
        if in_body or weights[heart] < weights[box] / 2 or heart.tag in _FLOW:
            return
        for child in inside:
            node = child.node
            if weights[child] or _is_precious(node) or _alike(node, heart.node):
                continue
            if _is_statement(node, vouched):
                continue
            if declared or heart.tag == "article" or not _is_index(node):
                yield child
        box = heart


def _alike(node: LexborNode, other: LexborNode) -> bool:
    """Whether they are two of a series, such as sections, rows or posts."""
    names = node.attrs.get("class")
    series = bool(names) or node.tag in ("section", "article", "li", "tr", "td")
    return series and node.tag == other.tag and names == other.attrs.get("class")


def _is_index(node: LexborNode) -> bool:
    """Whether it may be what the page is for, with the prose only as its introduction."""
    names = f"{node.tag} {node.id} {node.attrs.get('class')}"
    return len(node.css("a[href]")) >= _INDEX and not _BESIDE.search(names)


def _is_statement(node: LexborNode, vouched: bool) -> bool:
    """Whether it says something of its own, however briefly, and is no list of other pages."""
    names = f"{node.id} {node.attrs.get('class')} {node.attrs.get('role')}".lower()
    size = length(node)
    if _NOTICE.search(names) and size < _SHORTEST and len(node.css("a")) < 3:
        return True
    if _is_clutter(node) or sum(map(length, node.css(f"a[href]:not([{NAMED}] *)"))) > size / 3:
        return False
    if _NOTICE.search(names) or node.css_first(f"[{NAMED}]"):
        return True
    priced = size < _SHORTEST and PRICE.search(node.text())
    return bool(priced) or (vouched and node.tag not in ("footer", "form"))


def _is_precious(node: LexborNode) -> bool:
    return node.css_first("h1, [role=alert], pre, th, dl, table:has(tr + tr + tr)") is not None


def _is_clutter(node: LexborNode) -> bool:
    # A section's id is made from its heading, so "Cookies" or "Sharing" there is its subject.
    own_id = "" if node.tag == "section" else node.id
    return bool(_CLUTTER.search(f"{own_id or ''} {node.attrs.get('class') or ''}".lower()))
