"""What a page's CSS says about each element. Only rules that name its own classes are read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from operator import itemgetter

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.declarations import ALL, Declared, declared_in
from gateway.fetch.extract.matching import Matcher, approximated
from gateway.fetch.extract.rules import Rule, layers_of, plain, rules_of, showing
from gateway.fetch.extract.shape import Shape
from gateway.fetch.extract.sheets import PageSheets

Style = dict[str, str]
SCOPED = "data-shadow-style"  # marks a sheet that holds only inside its parent
_Rank = tuple[int, ...]  # the layer's place, specificity, the sheet's place and the rule's
_Placed = tuple[int, LexborNode | None]  # a sheet's place, and the element that it is kept to

_TYPE = re.compile(r"(?:^|[\s>+~])[a-zA-Z]")
_ACTED_ON = re.compile(r":(?:hover|focus(?:-within|-visible)?|checked|target|active)\b|\[open\]")
_UNTIL_ACTED_ON = re.compile(rf":not\((?:{_ACTED_ON.pattern})")
_FOCUSED = re.compile(r":(?:focus(?:-visible)?|active)\s*$")
_FOCUSABLE = ("a", "button", "input", "select", "textarea")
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
_UNLAYERED = 10**8
UNSTYLED: Style = {}
_PICTURED = {"background-image": (False, "url()")}


class Styles:
    """The cascade of one page's style attributes and style sheets.

    Elements that match the same rules share one `Style`.
    """

    def __init__(self, tree: LexborHTMLParser, shape: Shape, sheets: PageSheets) -> None:
        self.opened: set[int] = set()  # elements that pointing, ticking or focusing restyles
        self.switched: set[int] = set()  # elements that a linked sheet shows in another state
        self.draws_signs = False  # whether any style has a `before` or an `after`
        self._rules: list[tuple[_Rank, Declared]] = []
        self._matched: dict[int, list[int]] = defaultdict(list)
        self._variables: dict[str, set[str]] = defaultdict(set)
        self._matcher = Matcher(tree, shape)
        self._blocks: dict[str, Declared] = {}
        self._layers: dict[str | None, int] = {}  # the place of each
        self._linked_rules = range(0)
        self._apply_sheets(tree, sheets)
        self.partial = sheets.linked or self._matcher.skipped
        for node in tree.css("[bgcolor], [background], font[color], body[text]"):
            given = node.attributes
            legacy = {"color": given.get("color") or given.get("text")}
            legacy["background"] = "url()" if given.get("background") else given.get("bgcolor")
            hints = {name: (False, value.lower()) for name, value in legacy.items() if value}
            self._add([node], hints, (-1,))
        for node in (lettering := tree.css(_DRAWN_TEXT)):
            said = (f"{name}:{node.attrs[name]}" for name in _PRESENTED if name in node.attrs)
            self._add([node], self._declared(";".join(said)), (-1,))
        if lettering:
            self._add(tree.css(_UNPAINTED_TEXT), {"font-size": (False, "0")}, (-1,))
        inline = defaultdict(list)
        for node in tree.css("[style]"):
            inline[node.attrs["style"] or ""].append(node)
        for text, nodes in inline.items():
            self._add(nodes, self._declared(plain(text)), (10**9,))
        cascade = cache(self._cascade)
        self.by_element = {key: cascade(*rules) for key, rules in self._matched.items()}

    def of(self, node: LexborNode) -> Style:
        return self.by_element.get(node.mem_id, UNSTYLED)

    def own(self, node: LexborNode) -> Style:
        """As it would be without the linked sheets."""
        if not self._linked_rules:
            return self.of(node)
        rules = self._matched.get(node.mem_id, ())
        return self._cascade(*(rule for rule in rules if rule not in self._linked_rules))

    def classed(self, names: Iterable[str]) -> set[int]:
        """The elements that have one of these classes."""
        named = self._matcher.named
        return {node.mem_id for name in names for node in named.get(f".{name}", ())}

    def classed_like(self, pattern: re.Pattern[str]) -> set[int]:
        """The elements that have a class with `pattern` in it, in lower case."""
        return self.classed(name for name in self._matcher.classes if pattern.search(name.lower()))

    def _apply_sheets(self, tree: LexborHTMLParser, sheets: PageSheets) -> None:
        """The allowance for searches goes first to the page's own, then to what matters most."""
        linked = []
        for place, (sheet, owner) in enumerate(sheets.in_order(tree)):
            placed = place, owner.parent if SCOPED in owner.attrs else None
            for layer in layers_of(sheet) if isinstance(sheet, str) else sheet.layers:
                self._layers.setdefault(layer, len(self._layers))
            if isinstance(sheet, str):
                self._apply(enumerate(rules_of(sheet, self._matcher.named)), placed)
            else:
                linked.append((sheet, placed))
        first = len(self._rules)
        for sheet, placed in linked:
            self._apply(sheet.decisive, placed)
        self._switch(rule for sheet, _ in linked for rule in sheet.switched)
        if linked and self._matcher.skipped:  # a rule that shows may be among those skipped
            self._rules[first:] = [((), {})] * (len(self._rules) - first)
            sheets.give_up()
            return
        for sheet, placed in linked:
            self._apply(sheet.others, placed)
        self._linked_rules = range(first, len(self._rules))

    def _apply(self, rules: Iterable[tuple[int, Rule]], placed: _Placed) -> None:
        on_page, select = self._matcher.named.__contains__, self._matcher.select
        place, scope = placed
        for number, (selector, bare, names, block, layer) in rules:
            if names and not (on_page(names[-1]) and all(map(on_page, names))):
                continue
            if not (declared := self._declared(block)):
                continue
            selector, given = selector.strip(), declared
            strength = self._layers.get(layer, _UNLAYERED), _specificity(selector, bare, names)
            rank = *strength, place, number
            if _ACTED_ON.search(bare) or "[open]" in selector:
                if declared.keys() & (_SLIDING if _SWITCHED.search(bare) else _OPENING):
                    found = select(_ACTED_ON.sub("", selector), names, scope)
                    if _FOCUSED.search(bare):
                        found = [node for node in found if node.tag in _FOCUSABLE]
                    self.opened.update(node.mem_id for node in found)
                continue
            if _UNTIL_ACTED_ON.search(selector) and declared.keys() & _OPENING:
                self.opened.update(node.mem_id for node in select(selector, names, scope))
            if drawn := _DRAWN.search(selector):
                if not (given := _drawn_by(drawn[1], declared)):
                    continue
                selector = selector[: drawn.start()]
                self.draws_signs |= given is not _PICTURED
            elif ":" in selector and (guess := approximated(selector)) != selector:
                shown = self._declared(showing(block))
                self._add(select(guess, names, scope) if shown else [], shown, rank)
            self._add(select(selector, names, scope), given, rank)

    def _switch(self, rules: Iterable[Rule]) -> None:
        on_page, select = self._matcher.named.__contains__, self._matcher.select
        wanted = {each.strip(): names for each, _, names, *_ in rules if all(map(on_page, names))}
        self.switched = {node.mem_id for each in wanted.items() for node in select(*each, None)}

    def _declared(self, block: str) -> Declared:
        if (declared := self._blocks.get(block)) is None:
            declared = self._blocks[block] = declared_in(block)
            for name in [name for name in declared if name.startswith("--")]:
                self._variables[name].add(declared.pop(name)[1])
        return declared

    def _add(self, nodes: list[LexborNode], declared: Declared, rank: _Rank) -> None:
        if declared:
            rule = len(self._rules)
            self._rules.append((rank, declared))
            for node in nodes:
                self._matched[node.mem_id].append(rule)

    def _cascade(self, *rules: int) -> Style:
        style: Style = {}
        forced = []
        for rank, declared in sorted(map(self._rules.__getitem__, rules), key=itemgetter(0)):
            for name, (important, value) in declared.items():
                if important:
                    forced.append((_forced(rank), name, value))
                else:
                    _set(style, name, value)
        for _, name, value in sorted(forced, key=itemgetter(0)):
            _set(style, name, value)
        return {
            name: _VARIABLE.sub(self._variable, value) if "var(" in value else value
            for name, value in style.items()
        }

    def _variable(self, use: re.Match[str]) -> str:
        """Its value, if the page gives it only one."""
        values = self._variables.get(use[1]) or ({use[2]} if use[2] and not self.partial else ())
        if self.partial and use[2] and use[2].strip() not in values:
            return use[0]  # a site's sheet sets it for some parts, and leaves the rest to this
        return next(iter(values)).strip()[:200] if len(values) == 1 else use[0]


def _forced(rank: _Rank) -> _Rank:
    """Among important declarations the first layer wins, but a style attribute still beats it."""
    return (-rank[0], *rank[1:]) if len(rank) > 1 else rank


def _set(style: Style, name: str, value: str) -> None:
    if name == ALL:
        style.clear()
    else:
        style[name] = value


def _specificity(selector: str, bare: str, names: list[str]) -> int:
    attributes = selector.count("[") - selector.count("\\[")
    states = bare.count(":") - bare.count("\\:") - bare.count(":where")
    named = sum(10_000 if name[0] == "#" else 100 for name in names)
    named += 10_000 * selector.count(":not(#")  # how tools write layers for older browsers
    return named + 100 * (attributes + states) + len(_TYPE.findall(bare))


def _drawn_by(side: str, declared: Declared) -> Declared:
    """What a `::before` or `::after` means for its element."""
    if declared.keys() & {"background", "background-image"}:
        return _PICTURED
    if "sign" not in declared or declared.keys() & {"position", "opacity", "visibility"}:
        return {}
    return {side: (False, declared["sign"][1][:1])}
