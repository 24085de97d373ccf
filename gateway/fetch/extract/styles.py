"""What a page's CSS says about each element. Only rules that name its own classes are read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from operator import itemgetter

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.matching import Matcher
from gateway.fetch.extract.rules import Declared, Rule, declared_in, plain
from gateway.fetch.extract.shape import Shape
from gateway.fetch.extract.sheets import PageSheets

Style = dict[str, str]
SCOPED = "data-shadow-style"  # marks a sheet that holds only inside its parent

_TYPE = re.compile(r"(?:^|[\s>+~])[a-zA-Z]")
_ACTED_ON = re.compile(r":(?:hover|focus(?:-within|-visible)?|checked|target|active)\b|\[open\]")
_SWITCHED = re.compile(r":(?:checked|target)\b")
_OPENING = frozenset(("display", "visibility", "opacity", "max-height"))
_SLIDING = _OPENING | {"left", "right", "transform", "translate"}  # pointing only nudges with these
_DRAWN = re.compile(r"::?(before|after)$")
_VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,([^()]*))?\)")
_PRESENTED = ("display", "visibility", "opacity")  # attributes, in a drawing
_DRAWN_TEXT = "text, tspan, g:is([display], [visibility], [opacity])"
_UNPAINTED_TEXT = (
    'mask text, clipPath text, :is(text, tspan):is([font-size="0"], [fill-opacity="0"],'
    " [fill=none], [fill=transparent]):not([class], [style], [stroke], [stroke] *, :has(tspan))"
)
UNSTYLED: Style = {}
_PICTURED = {"background-image": (False, "url()")}


class Styles:
    """The cascade of one page's style attributes and style sheets.

    Elements that match the same rules share one `Style`.
    """

    def __init__(self, tree: LexborHTMLParser, shape: Shape, sheets: PageSheets) -> None:
        self.opened: set[int] = set()  # elements that pointing, ticking or focusing restyles
        self.draws_signs = False  # whether any style has a `before` or an `after`
        self._rules: list[tuple[int, Declared]] = []  # with their specificity
        self._matched: dict[int, list[int]] = defaultdict(list)
        self._variables: dict[str, set[str]] = defaultdict(set)
        self._matcher = Matcher(tree, shape)
        self._blocks: dict[str, Declared] = {}
        for rules, owner in sheets.in_order(tree):
            self._apply(rules, owner.parent if SCOPED in owner.attrs else None)
        self.partial = sheets.linked or self._matcher.skipped
        for node in tree.css("[bgcolor], [background], font[color], body[text]"):
            given = node.attributes
            legacy = {"color": given.get("color") or given.get("text")}
            legacy["background"] = "url()" if given.get("background") else given.get("bgcolor")
            hints = {name: (False, value.lower()) for name, value in legacy.items() if value}
            self._add([node], hints, -1)
        for node in (lettering := tree.css(_DRAWN_TEXT)):
            said = (f"{name}:{node.attrs[name]}" for name in _PRESENTED if name in node.attrs)
            self._add([node], self._declared(";".join(said)), -1)
        if lettering:
            self._add(tree.css(_UNPAINTED_TEXT), {"font-size": (False, "0")}, -1)
        inline = defaultdict(list)
        for node in tree.css("[style]"):
            inline[node.attrs["style"] or ""].append(node)
        for text, nodes in inline.items():
            self._add(nodes, self._declared(plain(text)), 10**9)
        cascade = cache(self._cascade)
        self.by_element = {key: cascade(*rules) for key, rules in self._matched.items()}

    def of(self, node: LexborNode) -> Style:
        return self.by_element.get(node.mem_id, UNSTYLED)

    def classed(self, names: Iterable[str]) -> set[int]:
        """The elements that have one of these classes."""
        named = self._matcher.named
        return {node.mem_id for name in names for node in named.get(f".{name}", ())}

    def classed_like(self, pattern: re.Pattern[str]) -> set[int]:
        """The elements that have a class with `pattern` in it, in lower case."""
        return self.classed(name for name in self._matcher.classes if pattern.search(name.lower()))

    def _apply(self, rules: Iterable[Rule], scope: LexborNode | None) -> None:
        on_page, select = self._matcher.named.__contains__, self._matcher.select
        for selector, bare, names, block in rules:
            if not (all(map(on_page, names)) and (declared := self._declared(block))):
                continue
            selector, given = selector.strip(), declared
            weight = sum(10_000 if name[0] == "#" else 100 for name in names)
            weight += 100 * (selector.count("[") + bare.count(":")) + len(_TYPE.findall(bare))
            if _ACTED_ON.search(bare) or "[open]" in selector:
                if declared.keys() & (_SLIDING if _SWITCHED.search(bare) else _OPENING):
                    found = select(_ACTED_ON.sub("", selector), names, scope)
                    self.opened.update(node.mem_id for node in found)
                continue
            if drawn := _DRAWN.search(selector):
                if not (given := _drawn_by(drawn[1], declared)):
                    continue
                selector = selector[: drawn.start()]
                self.draws_signs |= given is not _PICTURED
            self._add(select(selector, names, scope), given, weight)

    def _declared(self, block: str) -> Declared:
        if (declared := self._blocks.get(block)) is None:
            declared = self._blocks[block] = declared_in(block)
            for name in [name for name in declared if name.startswith("--")]:
                self._variables[name].add(declared.pop(name)[1])
        return declared

    def _add(self, nodes: list[LexborNode], declared: Declared, weight: int) -> None:
        if declared:
            rule = len(self._rules)
            self._rules.append((weight, declared))
            for node in nodes:
                self._matched[node.mem_id].append(rule)

    def _cascade(self, *rules: int) -> Style:
        usual: Style = {}
        forced: Style = {}
        for _, declared in sorted(map(self._rules.__getitem__, rules), key=itemgetter(0)):
            for name, (important, value) in declared.items():
                (forced if important else usual)[name] = value
        return {
            name: _VARIABLE.sub(self._variable, value) if "var(" in value else value
            for name, value in (usual | forced).items()
        }

    def _variable(self, use: re.Match[str]) -> str:
        """Its value, if the page gives it only one."""
        values = self._variables.get(use[1]) or ({use[2]} if use[2] and not self.partial else ())
        return next(iter(values)).strip()[:200] if len(values) == 1 else use[0]


def _drawn_by(side: str, declared: Declared) -> Declared:
    """What a `::before` or `::after` means for its element."""
    if declared.keys() & {"background", "background-image"}:
        return _PICTURED
    if "sign" not in declared or declared.keys() & {"position", "opacity", "visibility"}:
        return {}
    return {side: (False, declared["sign"][1][:1])}
