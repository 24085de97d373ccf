"""How deep and how wide a page's tree is, which bounds what a search of it can cost."""

from collections import Counter
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser

from gateway.fetch.extract.document import Unreadable

# Many steps look at all that lies above or below an element, so depth multiplies their time.
_DEEP = 1000  # levels; few real pages have 50
_MOST_DEEP = 2500  # elements


class Shape(NamedTuple):
    elements: int
    depth: int
    width: int  # the most children that one element has


def measure(tree: LexborHTMLParser) -> Shape:
    """Raises Unreadable if too much of it lies too deep."""
    levels: dict[int, int] = {}
    parents = []
    for node in tree.css("*"):
        parents.append(parent := (node.parent or node).mem_id)
        levels[node.mem_id] = levels.get(parent, 0) + 1
    depth = max(levels.values())
    if depth > _DEEP and sum(level > _DEEP for level in levels.values()) > _MOST_DEEP:
        detail = f"Over {_MOST_DEEP:,} of the page's elements are nested more than {_DEEP:,} deep."
        raise Unreadable("too_deep", detail)
    return Shape(len(levels), depth, max(Counter(parents).values()))
