"""What a page's own CSS says about each element, as far as it bears on what a person reads.

A full parser takes a second for the megabyte of CSS that many pages carry, so rules are cut out
with a regular expression, and only those that name the page's own classes are read.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from operator import itemgetter

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.matching import Matcher
from gateway.fetch.extract.shape import Shape

Style = dict[str, str]
SCOPED = "data-shadow-style"  # marks a sheet that holds only inside its parent
_Declared = dict[str, tuple[bool, str]]

_PROPERTY = re.compile(
    r";\s*+(display|(?:content-)?visibility|opacity|filter|color|font(?:-size)?|position"
    r"|background(?:-color|-image)?|(?:-webkit-)?(?:background-clip|text-fill-color|text-stroke)"
    r"|left|right|top|bottom|inset|margin(?:-left|-top|-right)?|(?:max-)?(?:width|height)|z-index"
    r"|overflow(?:-[xy])?|clip(?:-path)?|transform|scale|translate|animation(?:-name)?|transition"
    r"|text-(?:indent|shadow|decoration(?:-line)?)|vertical-align|float|zoom|sign"
    r"|padding(?:-top|-bottom|-left|-right)?|inset-inline-start"
    r"|min-height|color-scheme|--[\w-]+)\s*:([^;]*)"
)
_SAME = {
    "background-color": "background",
    "text-decoration-line": "text-decoration",
    "inset-inline-start": "left",
    "animation-name": "animation",
    "-webkit-background-clip": "background-clip",
}
_COMMENT = re.compile(r"/\*[^*]*(?:\*(?!/)[^*]*)*(?:\*/)?")
_ADDRESS = re.compile(r"""url\((?:"[^"]*"?|'[^']*'?)?[^)]*""")
_CONTENT = re.compile(r"""content:\s*(?:"[^"\n]*"?|'[^'\n]*'?)""")
_SIGN = re.compile(r"""content:\s*["'] ?([-−+.,%$£€¥₹]|\\0*(?:a3|20ac|2212|24)) ?["']""", re.I)
_ESCAPE = re.compile(r"\\([0-9a-fA-F]{1,6}) ?")
_COMMA = re.compile(r"(?:[^,\\(\[]+|\\.|\([^()]*\)|\[[^\[\]]*\]|[^,])+")
_NESTED = re.compile(r"\((?<!\\.)[^()]*\)|\[(?<!\\.)[^\[\]]*\]")
_NAME = re.compile(r"[.#](?:[\w-]+|\\.)+")
_INTRICATE = re.compile(r"[(\[\\]")
_TYPE = re.compile(r"(?:^|[\s>+~])[a-zA-Z]")
_ACTED_ON = re.compile(r":(?:hover|focus(?:-within|-visible)?|checked|target|active)\b|\[open\]")
_SWITCHED = re.compile(r":(?:checked|target)\b")
_OPENING = frozenset(("display", "visibility", "opacity", "max-height"))
_SLIDING = _OPENING | {"left", "right", "transform", "translate"}  # pointing only nudges with these
_DRAWN = re.compile(r"::?(before|after)$")
_WIDTH = re.compile(
    r"\(\s*(?:(min|max)-width\s*:|width\s*([<>])=?)\s*(\d+(?:\.\d+)?)(px|r?em)\s*\)"
)
_VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,([^()]*))?\)")
_PRESENTED = ("display", "visibility", "opacity")  # attributes, in a drawing
_DRAWN_TEXT = "text, tspan, g:is([display], [visibility], [opacity])"
_UNPAINTED_TEXT = (
    'mask text, clipPath text, :is(text, tspan):is([font-size="0"], [fill-opacity="0"],'
    " [fill=none], [fill=transparent]):not([class], [style], [stroke], [stroke] *, :has(tspan))"
)
UNSTYLED: Style = {}
_PICTURED = {"background-image": (False, "url()")}
SCREEN = 1280  # pixels


class Styles:
    """The cascade of one page's style attributes and `<style>` elements.

    Elements that match the same rules share one `Style`.
    """

    def __init__(self, tree: LexborHTMLParser, shape: Shape) -> None:
        self.partial = tree.css_first('link[rel~="stylesheet" i]') is not None
        self.opened: set[int] = set()  # elements that pointing, ticking or focusing restyles
        self.draws_signs = False  # whether any style has a `before` or an `after`
        self._rules: list[tuple[int, _Declared]] = []  # with their specificity
        self._matched: dict[int, list[int]] = defaultdict(list)
        self._variables: dict[str, set[str]] = defaultdict(set)
        self._matcher = Matcher(tree, shape)
        for sheet in tree.css("style:not(noscript *)"):
            if _on_screen(sheet.attrs.get("media") or ""):
                self._apply(sheet.text(), sheet.parent if SCOPED in sheet.attrs else None)
        self.partial |= self._matcher.skipped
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
            self._add(nodes, self._declared(_plain(text)), 10**9)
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

    def _apply(self, css: str, scope: LexborNode | None) -> None:
        self.partial |= "@import" in css
        on_page, select = self._matcher.named.__contains__, self._matcher.select
        for selectors, block in _rules(css):
            declared = None
            plain = not _INTRICATE.search(selectors)
            for selector in selectors.split(",") if plain else _COMMA.findall(selectors):
                bare = selector if plain else _without_arguments(selector)
                names = _NAME.findall(bare)
                names = names if plain else [name.replace("\\", "") for name in names]
                if not all(map(on_page, names)):
                    continue
                if not (declared := self._declared(block) if declared is None else declared):
                    break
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

    def _declared(self, block: str) -> _Declared:
        declared: _Declared = {}
        for name, given in _PROPERTY.findall(";" + _ESCAPE.sub(_unescaped, block).lower()):
            value, important, _ = given.partition("!")
            if name.startswith("--"):
                self._variables[name].add(value.strip())
            elif important or not declared.get(name := _SAME.get(name, name), (False,))[0]:
                declared[_SAME.get(name, name)] = (bool(important), value.strip()[:200])
        return declared

    def _add(self, nodes: list[LexborNode], declared: _Declared, weight: int) -> None:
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


def _drawn_by(side: str, declared: _Declared) -> _Declared:
    """What a `::before` or `::after` means for its element."""
    if declared.keys() & {"background", "background-image"}:
        return _PICTURED
    if "sign" not in declared or declared.keys() & {"position", "opacity", "visibility"}:
        return {}
    return {side: (False, declared["sign"][1][:1])}


def _unescaped(escape: re.Match[str]) -> str:
    """An escaped space, as in `none\\9`, is there to spoil the value for all but old browsers."""
    return chr(code) if 32 < (code := int(escape[1], 16)) < 0x2300 else escape[0]


def _without_arguments(selector: str) -> str:
    """What stands in brackets need not be on the page, or around what the selector matches."""
    for _ in range(8):
        selector, count = _NESTED.subn("", selector)
        if not count:
            return selector
    return ""


def _plain(css: str) -> str:
    """Without the parts in which a brace or a semicolon means nothing."""
    css = _COMMENT.sub("", _ADDRESS.sub("url(", _CONTENT.sub(_sign, css)))
    return css.replace("<!--", "").replace("-->", "")


def _sign(content: re.Match[str]) -> str:
    """Of the text that CSS draws, only what changes a number is kept."""
    sign = _SIGN.fullmatch(content[0])
    return f"sign:{sign[1]}" if sign else ""


def _rules(css: str) -> Iterator[tuple[str, str]]:
    """Each rule that holds on a desktop's screen: its selectors and its declarations."""
    around: list[str | None] = []  # a rule's selectors, "" for a group that holds, or None
    for piece in _plain(css).split("}"):
        *openings, last = piece.split("{")
        for text in openings:
            inside = around[-1] if around else ""
            declarations, _, head = text.rpartition(";")
            if inside and declarations:
                yield inside, declarations
            around.append(_opened(head.strip(), inside))
        if around and (selectors := around.pop()):
            yield selectors, last


def _opened(head: str, inside: str | None) -> str | None:
    """What holds in the block after `head`, given what holds around it."""
    if inside is None or len(head) + len(inside) > 20_000:
        return None
    if head.startswith("@"):
        kind, query = head[:6].lower(), head[6:]
        holds = _on_screen(query) if kind == "@media" else kind in ("@layer", "@suppo")
        return inside if holds and not head.startswith("@supports not") else None
    if inside:
        parent = f":is({inside})" if "," in inside else inside
        return head.replace("&", parent, 4) if "&" in head else f"{parent} {head}"
    return head or None


def _on_screen(media: str) -> bool:
    def fits(test: re.Match[str]) -> str:
        width = float(test[3]) * (1 if test[4] == "px" else 16)
        least = test[1] == "min" or test[2] == ">"
        return " all " if (width <= SCREEN if least else width >= SCREEN) else " no "

    queries = _WIDTH.sub(fits, media.lower()).split(",")
    return any(set(query.split()) <= {"all", "screen", "only", "and"} for query in queries)
