"""A page's markup into a tree."""

import re

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from gateway.fetch.extract.cutoff import seconds_for, within
from gateway.fetch.extract.document import Unreadable
from gateway.fetch.extract.shape import Shape

# A browser that runs scripts skips <noscript>. Here, a frame left open in one would hold the page.
_OPEN_FRAME = re.compile(r"<iframe\b[^<>]*+>(?=\s*+</noscript)", re.IGNORECASE)
_AT_ONCE = 20_000  # tags, which take under a second to parse however they nest
_PIECE = re.compile(r"(?:[^<]*+<){1,4000}+[^<]*+")
_MOST_REOPENED = 50_000  # elements


def parse(html: str) -> tuple[LexborHTMLParser, Shape]:
    """Raises Unreadable if the tree would take time out of proportion to the markup."""
    html = _OPEN_FRAME.sub(r"\g<0></iframe>", html)
    if html.count("<") > _AT_ONCE:
        _try_in_pieces(html)
    return _parse(html)


def _parse(html: str) -> tuple[LexborHTMLParser, Shape]:
    with within(seconds_for(len(html))):
        # With events, a <select> takes time by the square of its options.
        tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    shape = Shape(tree)
    # Each <b> or <font> that is left open is made again in every later paragraph.
    if shape.elements > len(html) + _MOST_REOPENED:
        raise Unreadable("too_deep", "The page leaves too many tags open to be read.")
    return tree, shape


def _try_in_pieces(html: str) -> None:
    """Refuse a deep page early: the parser searches all the open elements for most tags.

    It cannot be stopped midway, so each piece is parsed under what the last one left open.
    """
    left_open: list[str] = []
    for piece in _PIECE.finditer(html):
        tree, _ = _parse(f"{''.join(left_open)}{piece[0]}<!---->")
        node, left_open = tree.root, []
        while node is not None and node.is_element_node:  # down to that comment
            left_open.append(f"<{(node.tag or '')[:40]}>")
            node = node.last_child
