"""The elements that a page's own selectors match, within an allowance for the page."""

import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from gateway.fetch.extract.cutoff import seconds_for, within
from gateway.fetch.extract.shape import TALL, Shape

_AMONG_SIBLINGS = re.compile(r"~(?!=)|:nth-|-of-type")
_NEVER = re.compile(
    r":(?:invalid|visited|fullscreen|modal|(?:popover-)?open|(?:-webkit-)?autofill|indeterminate"
    r"|focus-(?:within|visible)|target|user-(?:in)?valid|out-of-range|default"
    r"|state\([^()]*\)|dir\(rtl\))(?![\w-])"
)
_ALWAYS = re.compile(r":(?:defined|valid|dir\(ltr\))(?![\w-])")
_LANGUAGE = re.compile(r""":lang\(["']?([\w-]+)["']?\)""")
# The matcher tries only the nearest element for a part that begins with one of these.
_LEADING = re.compile(
    r":(?<![^\s>+~(,]:)(?<!\\.:)(?<!\\\w\w :)(?=(?:is|where|not|has|nth-[a-z-]+)\()"
)
# It also miscounts among siblings that must match more than one plain selector.
_MISCOUNTED = re.compile(r":nth-(?:last-)?child\([\w+-]++(?: ?[+-] ?\d++)? of (?![\w.#-]++\))")
_FEW = 20  # elements, which are quicker to search in turn than the whole page
_MOST_VISITS = 20_000_000  # of elements by selectors, so that time stays linear in the page
_PER_MATCH = 50  # visits that cost as much as styling one element
_FREE_MATCHES, _MATCHES_EACH = 400_000, 4  # by one name alone, and more for each element
_WIDE = 100  # siblings, which cost about as much to pass as a few visits


def approximated(selector: str) -> str:
    """With a guess, for a page as it loads, in place of each test that the matcher lacks."""
    selector = _ALWAYS.sub(":is(*)", _NEVER.sub(":not(*)", selector))
    selector = _LANGUAGE.sub(r":is([lang|=\1 i], [lang|=\1 i] *)", selector)
    selector = _MISCOUNTED.sub(":is(", selector)
    return selector.replace(":-webkit-any(", ":is(").replace(":scope", ":root")


class Matcher:
    """One page's elements by their names, and what is left of its allowance for searches."""

    def __init__(self, tree: LexborHTMLParser, shape: Shape) -> None:
        self.named: dict[str, list[LexborNode]] = defaultdict(list)  # by `.class` and `#id`
        self.skipped = False  # whether a selector would have cost too much
        self._tree, self._shape, self._visits = tree, shape, _MOST_VISITS
        self._matches = _FREE_MATCHES + _MATCHES_EACH * shape.elements
        self._seconds = seconds_for(len(tree.raw_html))
        self._time_left = self._seconds / 2  # visits leave out backtracking
        classes = defaultdict(list)
        for node in tree.css("[class]"):
            classes[node.attrs["class"] or ""].append(node)
        for names, nodes in classes.items():
            for name in names.split():
                self.named[f".{name}"] += nodes
        self.classes = [name[1:] for name in self.named]
        for node in tree.css("[id]"):
            self.named[f"#{node.id}"].append(node)

    def select(self, selector: str, names: list[str], scope: LexborNode | None) -> list[LexborNode]:
        """`names` are the classes and ids that the selector cannot match without."""
        if scope is None and names == [selector]:
            return self._with_name(selector)
        found: list[LexborNode] = []
        if (cost := self._cost(selector)) > self._visits or self._time_left < 0:
            self.skipped = True
        elif selector and "::" not in selector and not _MISCOUNTED.search(selector):
            began = time.thread_time()
            with suppress(SelectolaxError), within(self._seconds):
                found = self._search(_LEADING.sub("*:", selector), names, scope)
            self._time_left -= time.thread_time() - began
            self._visits -= cost + _PER_MATCH * len(found)
        return found

    def _with_name(self, name: str) -> list[LexborNode]:
        """Most text is hidden by one class, so no search takes from the allowance for these."""
        if self._matches < 0:
            self.skipped = True
            return []
        self._matches -= len(self.named[name])
        return self.named[name]

    def _search(
        self, selector: str, names: list[str], scope: LexborNode | None
    ) -> list[LexborNode]:
        if not scope and selector.isalnum() and selector.islower():
            return self._tagged.get(selector, [])
        if names and not scope and "+" not in selector and "~" not in selector:
            # Whatever it matches lies within an element of each name.
            rarest = min(map(self.named.__getitem__, names), key=len)
            if len(rarest) <= _FEW:
                return [node for top in rarest for node in top.css(selector)]
        return (scope or self._tree).css(selector)

    @cached_property
    def _tagged(self) -> dict[str, list[LexborNode]]:
        tagged = defaultdict(list)
        for node in self._tree.css("*"):
            tagged[(node.tag or "").lower()].append(node)
        return tagged

    def _cost(self, selector: str) -> int:
        """Each element is visited, and from each the search may go up, down or along."""
        shape, cost = self._shape, self._shape.elements
        if along := len(_AMONG_SIBLINGS.findall(selector)):
            cost *= (1 + shape.width // _WIDE) ** min(along, 3)
        if (levels := (" " in selector) + selector.count(":has(")) and shape.tall:
            cost *= (1 + shape.depth // TALL) ** min(levels, 3)
        return cost
