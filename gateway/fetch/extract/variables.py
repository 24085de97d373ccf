"""Custom properties. One is put in if the page gives it only one value, and where that reaches."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.declarations import Declared

Holders = Callable[[], list[LexborNode]]  # finds the elements that a rule sets a variable on

_USE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,([^()]*))?\)")
_MOST_STEPS = 200_000  # from an element to its parent, so that time stays linear in the page


class Variables:
    def __init__(self) -> None:
        self.registered: set[str] = set()  # with a first value of their own, and seldom inherited
        self._values: dict[str, set[str]] = defaultdict(set)
        self._blocks: dict[str, list[Holders]] = {}  # one for each selector of the block
        self._holders: dict[str, list[list[Holders]]] = defaultdict(list)  # those, by variable
        self._held: dict[str, set[int]] = {}
        self._everywhere: set[str] = set()
        self._at_root: set[str] = set()  # blocks
        self._steps = _MOST_STEPS

    def note(self, block: str, given: dict[str, str], holders: Holders | None) -> None:
        """`holders` is None for the page's root. A block is read once for all its selectors."""
        if block not in self._blocks:
            self._blocks[block] = []
            for name, value in given.items():
                self._values[name].add(value)
                self._holders[name].append(self._blocks[block])
        if holders:
            self._blocks[block].append(holders)
        elif block not in self._at_root:
            self._at_root.add(block)
            self._everywhere.update(given)

    def resolved(
        self, declared: Declared, nodes: list[LexborNode], *, whole: bool
    ) -> Iterator[tuple[list[LexborNode], Declared]]:
        """What a rule says to each group of its `nodes`. `whole` is whether all CSS is known."""
        used = {use[1] for _, value in declared.values() for use in _USE.finditer(value)}
        single = {name for name in used if len(self._values.get(name, ())) == 1}
        shared = frozenset((single & self._everywhere) - self.registered)
        groups = {shared: nodes}
        if (local := single - shared) and self._steps > 0:
            groups = defaultdict(list)
            for node in nodes:
                found = (name for name in local if self._reaches(name, node))
                groups[shared.union(found) if self._steps > 0 else shared].append(node)
        for reaching, group in groups.items():
            put = partial(_USE.sub, partial(self._value, reaching, whole))
            yield group, {name: (forced, put(value)) for name, (forced, value) in declared.items()}

    def _value(self, reaching: frozenset[str], whole: bool, use: re.Match[str]) -> str:
        name, fallback = use[1], (use[2] or "").strip()
        if not (values := self._values.get(name)):
            return fallback if fallback and whole and name not in self.registered else use[0]
        if values == {fallback}:
            return fallback
        # A sheet that was not loaded may set it for some parts, and leave the rest to a fallback.
        return next(iter(values)) if name in reaching and (whole or not fallback) else use[0]

    def _reaches(self, name: str, node: LexborNode) -> bool:
        if name not in self._held:
            self._held[name] = set()
            for holders in chain.from_iterable(self._holders[name]):
                if self._steps <= 0:
                    break
                self._steps -= 1 + len(found := holders())
                self._held[name].update(each.mem_id for each in found)
        at: LexborNode | None = node
        while at and self._steps > 0:
            self._steps -= 1
            if at.mem_id in self._held[name]:
                return True
            at = None if name in self.registered else at.parent
        return False
