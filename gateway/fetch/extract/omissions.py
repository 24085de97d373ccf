"""Leaving a part out of the main text, with a name in its place if it says something."""

import re
from collections.abc import Sequence

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.links import one_line
from gateway.fetch.extract.nodes import drop, length, outermost

_PLACE = "data-stands-for"
_LABEL = 4  # words
_SAYING = 40  # characters outside links
_IN_A_ROW = 3  # names; more would only list what the first ones stand for
_CONTROLS = "a, button, label, select, textarea"
_FURNITURE = (
    "nav, footer, dialog, [role]:is([role=navigation], [role=contentinfo], [role=search],"
    " [role=dialog], [role=alertdialog], [role=menu], [role=menubar]),"
    " form:has(textarea, [type=email], [type=password], [type=search])"
)
_NAMED_FURNITURE = re.compile(
    r"footer|copyright|bread|cookie|consent|gdpr|modal|popup|newsletter|subscri|advert|social"
    r"|respond|(?<![a-z])(?:nav|navbar|navigation|menu|shar(?:e|ing)|ads?|promo|related|cart)(?![a-z])"
)


def forget_places(body: LexborNode) -> None:
    """A page that wrote such a mark itself could have unseen words read out."""
    for node in body.css(f"[{_PLACE}]"):
        del node.attrs[_PLACE]


def name_for(opening: str) -> str:
    return f"[Only in whole_page: {' '.join(opening.split()[:_LABEL])[:60]}…]"


def says_something(node: LexborNode) -> bool:
    """Whether it has words of its own. Its menus, footers and the like are dropped to find out."""
    if _is_furniture(node) or length(node) < _SAYING:
        return False
    if (inner := node.css(_FURNITURE)) and inner[0].mem_id == node.mem_id:
        return False
    drop(outermost(node, [*inner, *filter(_is_furniture, node.css("div, section, ul, form"))]))
    size = length(node)
    own = size - sum(map(length, outermost(node, node.css(_CONTROLS))))
    return own >= max(_SAYING, size / 2)


def _is_furniture(node: LexborNode) -> bool:
    get = node.attributes.get
    return bool(_NAMED_FURNITURE.search(f"{get('id')} {get('class')}".lower()))


def place_of(node: LexborNode) -> LexborNode:
    """An element to stand for `node`. It has no text yet, so it sways no choice of what stays."""
    place = node.parser.create_node("p")
    words = one_line(node.text(separator=" ").strip()[:1000])
    place.attrs[_PLACE] = words
    return place


def leave_out(nodes: Sequence[LexborNode]) -> None:
    """None of `nodes` may be inside another."""
    for node in nodes:
        if says_something(node):
            node.insert_before(place_of(node))
    drop(nodes)


def write_names(region: LexborNode) -> None:
    drop(region.css(" + ".join([f"[{_PLACE}]"] * (_IN_A_ROW + 1))))
    for place in region.css(f"[{_PLACE}]"):
        place.insert_child(name_for(place.attrs[_PLACE] or ""))
