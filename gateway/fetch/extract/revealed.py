"""Whether a visitor comes to see what a linked sheet hides.

A page's own styles hide things of that page. A linked sheet holds the first state of every widget
on the site, so far more of what it hides is only waiting for a script. `benchmarks/sheets.py`
measures these rules.
"""

import re
from collections.abc import Iterator
from itertools import islice

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.hiding import Hiding, hiding
from gateway.fetch.extract.nodes import length
from gateway.fetch.extract.offstage import is_moved
from gateway.fetch.extract.styles import Styles

_OPENED = re.compile(
    r"modal|pop-?up|dialog|overlay|lightbox|fancybox|cookie|consent|drawer|off-?canvas|quick-?view"
    r"|mini-?cart|rollover|tabs?(?![a-z])|panel|slide|(?<![a-z])js[-_]|(?<![a-z])step"
)
_STATUS = re.compile(
    r"sold|stock|unavailable|badge|error|invalid|fail|success|thank|sent-|empty|expired|loading"
)
_NOTICE = 200  # characters, without spaces
_PROSE = 40
_NEAR = 3  # siblings on each side
_BLOCKS = "p, div, li, tr, br, h1, h2, h3, h4, h5, h6"


def is_revealed(node: LexborNode, how: Hiding, styles: Styles, *, scripted: bool) -> bool:
    own = styles.own(node)
    if hiding(own) or is_moved(own):
        return False
    names = " ".join(node.attrs.get(name) or "" for name in ("class", "id", "role")).lower()
    if _STATUS.search(names) and length(node) < _NOTICE:
        return False  # it is shown once it is true
    if node.mem_id in styles.switched:
        return True
    if not scripted:
        return False
    compound = any(each.is_element_node and each.css_first(_BLOCKS) for each in node.iter())
    if how is Hiding.AWAY:
        return compound and bool(_OPENED.search(names))
    if _OPENED.search(names) or (compound and node.id) or _is_one_of(node, compound, styles):
        return True
    # What keeps its place is about to fade or slide in, but not as one line amid plain text.
    return styles.of(node).get("display") != "none" and (compound or not _in_prose(node, styles))


def _is_one_of(node: LexborNode, compound: bool, styles: Styles) -> bool:
    """Of several alike, which take turns or come a few at a time."""
    classes, item = _classes(node), compound or node.tag in ("li", "tr")
    if not (classes or item):
        return False
    alike = (each for each in _near(node) if each.tag == node.tag and classes <= _classes(each))
    return any(item or not hiding(styles.of(each)) for each in alike)


def _in_prose(node: LexborNode, styles: Styles) -> bool:
    plain = (each for each in _near(node) if each.is_text_node or each.tag == "p")
    shown = (each for each in plain if not hiding(styles.of(each)))
    return node.tag in ("p", "span", "div", "small") and any(
        len(each.text().strip()) > _PROSE for each in shown
    )


def _classes(node: LexborNode) -> set[str]:
    return set((node.attrs.get("class") or "").split())


def _near(node: LexborNode) -> Iterator[LexborNode]:
    for side in ("prev", "next"):
        yield from islice(_along(node, side), 2 * _NEAR)  # with the spaces between them


def _along(node: LexborNode, side: str) -> Iterator[LexborNode]:
    while (other := getattr(node, side)) is not None:
        yield (node := other)
