"""What a page's CSS says about each element. Only rules that name its own classes are read."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial
from operator import itemgetter

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.declarations import ALL, Declared, Style, declared_in
from gateway.fetch.extract.doubt import showing
from gateway.fetch.extract.matching import Matcher
from gateway.fetch.extract.pseudo import as_loaded, opened
from gateway.fetch.extract.rules import REGISTERED, Layer, Rule, rules_of
from gateway.fetch.extract.selector import specificity
from gateway.fetch.extract.shape import Shape
from gateway.fetch.extract.sheets import PageSheets
from gateway.fetch.extract.syntax import plain
from gateway.fetch.extract.variables import Variables

SCOPED = "data-shadow-style"  # marks a sheet that holds only inside its parent
# The place of its layer within each around it, its specificity, its sheet's place and its own.
_Rank = tuple[tuple[int, ...], int, int, int]
_Placed = tuple[int, LexborNode | None]  # a sheet's place, and the element that it is kept to

_ROOTS = (":root", "html", "body", "*")
_HASHLESS = re.compile(r"^(?=(?:[0-9a-f]{3}){1,2}$)")  # a colour, as old attributes give it
_DARK = "meta[name=color-scheme][content*=dark]:not([content*=light])"
_PRESENTED = ("display", "visibility", "opacity")  # attributes, in a drawing
_DRAWN_TEXT = "text, tspan, g:is([display], [visibility], [opacity])"
_UNPAINTED_TEXT = (
    'mask text, clipPath text, :is(text, tspan):is([font-size="0"], [fill-opacity="0"],'
    " [fill=none], [fill=transparent]):not([class], [style], [stroke], [stroke] *, :has(tspan))"
)
_UNLAYERED = 10**8
_HINTED: _Rank = (-1,), 0, 0, 0
_INLINE: _Rank = (_UNLAYERED + 1,), 0, 0, 0
_LAST: _Rank = _INLINE[0], 1, 0, 0
_INHERITED = ("color", "font-size", "visibility", "text-indent")
UNSTYLED: Style = {}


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
        self._variables = Variables()
        self._varying: list[tuple[int, list[LexborNode]]] = []  # rules that use variables
        self._matcher = Matcher(tree, shape)
        self._declared = declared = cache(_split)
        self._showing = cache(lambda block: showing(declared(block)[0]))
        self._layers: dict[Layer, tuple[int, ...]] = {(): ()}  # the place of each
        self._linked_rules: set[int] = set()
        self._apply_sheets(tree, sheets)
        self.partial = sheets.linked or self._matcher.skipped
        self._apply_attributes(tree)
        self._resolve_variables()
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

    def _apply_attributes(self, tree: LexborHTMLParser) -> None:
        for node in tree.css("[bgcolor], [background], font[color], body[text]"):
            given = node.attributes
            legacy = {"color": given.get("color") or given.get("text")}
            legacy["background"] = "url()" if given.get("background") else given.get("bgcolor")
            hints = {n: (False, _HASHLESS.sub("#", v.lower())) for n, v in legacy.items() if v}
            self._add([node], hints, _HINTED)
        if tree.root and tree.css_first(_DARK):
            self._add([tree.root], {"color-scheme": (False, "dark")}, _HINTED)
        for node in (lettering := tree.css(_DRAWN_TEXT)):
            said = (f"{name}:{node.attrs[name]}" for name in _PRESENTED if name in node.attrs)
            self._add([node], self._declared(";".join(said))[0], _HINTED)
        if lettering:
            self._add(tree.css(_UNPAINTED_TEXT), {"font-size": (False, "0")}, _HINTED)
        inline = defaultdict(list)
        for node in tree.css("[style]"):
            inline[node.attrs["style"] or ""].append(node)
        for text, nodes in inline.items():
            declared, variables = self._declared(plain(text))
            if variables:
                self._variables.note(text, variables, nodes.copy)
            self._add(nodes, declared, _INLINE)

    def _resolve_variables(self) -> None:
        """Each rule that has any is followed by the same with their values."""
        for rule, nodes in list(self._varying):
            rank, declared = self._rules[rule]
            for group, said in self._variables.resolved(declared, nodes, whole=not self.partial):
                if said != declared:
                    if rule in self._linked_rules:
                        self._linked_rules.add(len(self._rules))
                    self._add(group, said, rank)

    def _apply_sheets(self, tree: LexborHTMLParser, sheets: PageSheets) -> None:
        """The allowance for searches goes first to the page's own, then to what matters most."""
        linked = []
        for place, (sheet, owner) in enumerate(sheets.in_order(tree)):
            placed = place, owner.parent if SCOPED in owner.attrs else None
            if isinstance(sheet, str):
                layers: list[Layer] = []
                rules = list(rules_of(sheet, layers, self._matcher.named))
                self._place(layers)
                self._apply(enumerate(rules), placed)
            else:
                self._place(sheet.layers)
                linked.append((sheet, placed))
        first = len(self._rules)
        for sheet, placed in linked:
            self._apply(sheet.decisive, placed)
        self._switch(rule for sheet, _ in linked for rule in sheet.switched)
        if linked and self._matcher.skipped:  # a rule that shows may be among those skipped
            self._rules[first:] = [(_HINTED, {})] * (len(self._rules) - first)
            sheets.give_up()
            return
        for sheet, placed in linked:
            self._apply(sheet.others, placed)
        self._linked_rules = set(range(first, len(self._rules)))

    def _place(self, layers: list[Layer]) -> None:
        places = self._layers
        for layer in layers:
            for end in range(1, len(layer) + 1):
                places.setdefault(layer[:end], (*places[layer[: end - 1]], len(places)))

    def _apply(self, rules: Iterable[tuple[int, Rule]], placed: _Placed) -> None:
        on_page, select = self._matcher.named.__contains__, self._matcher.select
        place, scope = placed
        for number, (selector, bare, names, block, layer, sure) in rules:
            if names and not (on_page(names[-1]) and all(map(on_page, names))):
                continue
            selector, (declared, variables) = selector.strip(), self._declared(block)
            if selector == REGISTERED:
                self._variables.registered.update(variables)
            elif variables:
                holders = partial(select, selector, names, scope) if sure else list
                everywhere = sure and not scope and selector in _ROOTS
                self._variables.note(block, variables, None if everywhere else holders)
            if not (declared := declared if sure else self._showing(block)):
                continue
            meant = [(selector, declared)]
            if ":" in selector or "[open]" in selector:
                found = opened(selector, bare, declared, partial(select, names=names, scope=scope))
                self.opened.update(node.mem_id for node in found)
                meant = as_loaded(selector, bare, declared)
            for target, given in meant:
                if given and (nodes := select(target, names, scope)):
                    self.draws_signs |= "before" in given or "after" in given
                    # What is in no further layer beats the layers beside it.
                    rank = (*self._layers[layer], _UNLAYERED), specificity(selector), place, number
                    self._add(nodes, given, _LAST if selector.endswith(":first-line") else rank)

    def _switch(self, rules: Iterable[Rule]) -> None:
        on_page, select = self._matcher.named.__contains__, self._matcher.select
        wanted = {each.strip(): names for each, _, names, *_ in rules if all(map(on_page, names))}
        self.switched = {node.mem_id for each in wanted.items() for node in select(*each, None)}

    def _add(self, nodes: list[LexborNode], declared: Declared, rank: _Rank) -> None:
        if declared and nodes:
            rule = len(self._rules)
            self._rules.append((rank, declared))
            for _, value in declared.values():
                if "var(" in value:
                    self._varying.append((rule, nodes))
                    break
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
        return style


def _split(block: str) -> tuple[Declared, dict[str, str]]:
    """Its declarations, and apart from them its variables."""
    declared = declared_in(block)
    names = [name for name in declared if name.startswith("--")]
    return declared, {name: declared.pop(name)[1] for name in names}


def _forced(rank: _Rank) -> _Rank:
    """Among important declarations the first layer wins, but a style attribute still beats it."""
    return rank if rank[0] == _INLINE[0] else (tuple(-place for place in rank[0]), *rank[1:])


def _set(style: Style, name: str, value: str) -> None:
    if name == ALL:
        style.clear()
        style.update(dict.fromkeys(_INHERITED if value == "initial" else (), value))
    else:
        style[name] = value
