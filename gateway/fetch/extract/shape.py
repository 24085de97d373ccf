"""How deep and how wide a page's tree is, which bounds what a search of it can cost."""

from collections import Counter
from functools import cached_property

from selectolax.lexbor import LexborHTMLParser

from gateway.fetch.extract.document import Unreadable

TALL = 64  # levels, which hardly any real page reaches
# Many steps look at all that lies above or below an element, so depth multiplies their time.
_DEEP = 1000  # levels
_MOST_DEEP = 2500  # elements
_MOST_ATTRIBUTES = 500  # of one element; a search reads them all again for each element inside


class Shape:
    """Raises Unreadable if too much of the tree lies too deep, or an element is too heavy."""

    def __init__(self, tree: LexborHTMLParser) -> None:
        self._tree, self._nodes = tree, tree.css("*")
        self.elements = len(self._nodes)
        if max([len(node.attrs) for node in self._nodes]) > _MOST_ATTRIBUTES:
            raise Unreadable("too_deep", f"An element has over {_MOST_ATTRIBUTES} attributes.")
        may_be_deep = self.elements > _MOST_DEEP and self.tall
        if may_be_deep and sum(level > _DEEP for level in self._levels) > _MOST_DEEP:
            raise Unreadable(
                "too_deep",
                f"Over {_MOST_DEEP:,} of the page's elements are nested more than {_DEEP:,} deep.",
            )

    @cached_property
    def tall(self) -> bool:
        return self._tree.css_first(">".join("*" * TALL)) is not None

    @cached_property
    def depth(self) -> int:
        return max(self._levels)

    @cached_property
    def width(self) -> int:
        """The most children that one element has."""
        return max(Counter((node.parent or node).mem_id for node in self._nodes).values())

    @cached_property
    def _levels(self) -> list[int]:
        levels: dict[int, int] = {}
        for node in self._nodes:
            levels[node.mem_id] = levels.get((node.parent or node).mem_id, 0) + 1
        return list(levels.values())
