"""What a page's own CSS says about each element, as far as it bears on what a person reads.

A full parser takes a second for the megabyte of CSS that many pages carry, so rules are cut out
with a regular expression, and only those that name the page's own classes are read.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

Style = dict[str, str]
SCOPED = "data-shadow-style"  # marks a sheet that holds only inside its parent
_Rank = tuple[bool, int, int]  # !important, specificity, order
_Declared = dict[str, tuple[bool, str]]

_PROPERTY = re.compile(
    r"(?:^|;)\s*(display|(?:content-)?visibility|opacity|filter|color|font(?:-size)?|position"
    r"|background(?:-color|-image)?|(?:-webkit-)?(?:background-clip|text-fill-color|text-stroke)"
    r"|left|right|top|bottom|inset|margin(?:-left|-top)?|(?:max-)?(?:width|height)|z-index"
    r"|overflow(?:-[xy])?|clip(?:-path)?|transform|scale|translate|animation(?:-name)?|transition"
    r"|text-(?:indent|shadow|decoration(?:-line)?)|vertical-align|padding(?:-top|-bottom)?"
    r"|min-height|color-scheme|--[\w-]+)\s*:([^;]*)"
)
_SAME = {
    "background-color": "background",
    "text-decoration-line": "text-decoration",
    "animation-name": "animation",
    "-webkit-background-clip": "background-clip",
}
_COMMENT = re.compile(r"/\*[^*]*(?:\*(?!/)[^*]*)*(?:\*/)?")
_ADDRESS = re.compile(r"""url\((?:"[^"]*"?|'[^']*'?)?[^)]*""")
_CONTENT = re.compile(r"""content:\s*(?:"[^"\n]*"?|'[^'\n]*'?)""")
_BLOCK = re.compile(r"([^{}]*)([{}]|\Z)")
_COMMA = re.compile(r"(?:\\.|\([^()]*\)|\[[^\[\]]*\]|[^,])+")
_NESTED = re.compile(r"(?<!\\)(?:\([^()]*\)|\[[^\[\]]*\])")
_NAME = re.compile(r"[.#](?:[\w-]|\\.)+")
_SIMPLE = re.compile(r"[.#]?[\w-]+")
_TYPE = re.compile(r"(?:^|[\s>+~])[a-zA-Z]")
_ACTED_ON = re.compile(r":(?:hover|focus(?:-within|-visible)?|checked|target|active)\b|\[open\]")
_DRAWN = re.compile(r"::?(?:before|after)$")
_WIDTH = re.compile(
    r"\(\s*(?:(min|max)-width\s*:|width\s*([<>])=?)\s*(\d+(?:\.\d+)?)(px|r?em)\s*\)"
)
_VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,([^()]*))?\)")
_SCREEN = 1280  # pixels
_MOST_VISITS = 20_000_000  # of elements by selectors, so that time stays linear in the page
_PER_MATCH = 50  # visits that cost as much as styling one element


class Styles:
    """The cascade of one page's style attributes and `<style>` elements."""

    def __init__(self, tree: LexborHTMLParser) -> None:
        self.partial = tree.css_first('link[rel~="stylesheet" i]') is not None
        self.opened: set[int] = set()  # elements that pointing, ticking or focusing restyles
        self._styles: dict[int, Style] = defaultdict(dict)
        self._ranks: dict[int, dict[str, _Rank]] = defaultdict(dict)
        self._variables: dict[str, set[str]] = defaultdict(set)
        self._named: dict[str, list[int]] = defaultdict(list)
        self._visits, self._elements, self._order = _MOST_VISITS, 0, 0
        if (root := tree.root) and (sheets := tree.css("style:not(noscript *)")):
            self._index(root)
            for sheet in sheets:
                if _on_screen(sheet.attrs.get("media") or ""):
                    self._apply(sheet.text(), sheet.parent if SCOPED in sheet.attrs else None, root)
        for node in tree.css("[bgcolor], [background], font[color], body[text]"):
            given = node.attributes
            legacy = {"color": given.get("color") or given.get("text")}
            legacy["background"] = "url()" if given.get("background") else given.get("bgcolor")
            hints = {name: (False, value.lower()) for name, value in legacy.items() if value}
            self._set(node.mem_id, hints, -1)
        for node in tree.css("[style]"):
            text = _plain(node.attrs.get("style") or "")
            self._set(node.mem_id, self._declared(text), 10**9)
        for style in self._styles.values():
            for name, value in style.items():
                if "var(" in value:
                    style[name] = _VARIABLE.sub(self._variable, value)

    def of(self, node: LexborNode) -> Style | None:
        return self._styles.get(node.mem_id)

    def _index(self, root: LexborNode) -> None:
        for node in root.traverse():
            self._elements += 1
            if node.is_element_node:
                key, given = node.mem_id, node.attributes
                self._named[node.tag or ""].append(key)
                for name in (given.get("class") or "").split():
                    self._named[f".{name}"].append(key)
                if own := given.get("id"):
                    self._named[f"#{own}"].append(key)

    def _apply(self, css: str, scope: LexborNode | None, root: LexborNode) -> None:
        self.partial |= "@import" in css
        for selectors, block in _rules(css):
            declared = None
            for selector in map(str.strip, _COMMA.findall(selectors)):
                bare = _NESTED.sub("", selector)
                names = _NAME.findall(bare)
                if not all(name.replace("\\", "") in self._named for name in names):
                    continue
                if not (declared := self._declared(block) if declared is None else declared):
                    break
                weight = sum(10_000 if name[0] == "#" else 100 for name in names)
                weight += 100 * (selector.count("[") + bare.count(":")) + len(_TYPE.findall(bare))
                self._order += 1
                if _ACTED_ON.search(bare) or "[open]" in selector:
                    if declared.keys() & {"display", "visibility", "opacity", "max-height"}:
                        self.opened.update(self._select(_ACTED_ON.sub("", selector), scope, root))
                elif not _DRAWN.search(selector):
                    for key in self._select(selector, scope, root):
                        self._set(key, declared, weight)
                elif declared.keys() & {"background", "background-image"}:
                    for key in self._select(_DRAWN.sub("", selector), scope, root):
                        self._set(key, {"background-image": (False, "url()")}, weight)

    def _select(self, selector: str, scope: LexborNode | None, root: LexborNode) -> list[int]:
        found: list[int] = []
        simple = scope is None and _SIMPLE.fullmatch(selector)
        searches = selector.count("~") + selector.count(":has(")  # each may scan many others
        cost = 0 if simple else self._elements * (1 + self._elements // 200) ** min(searches, 3)
        if cost > self._visits:
            self.partial = True
        elif simple:
            found = self._named.get(selector if selector[0] in ".#" else selector.lower(), [])
        elif selector and "::" not in selector:
            self._visits -= cost
            with suppress(SelectolaxError):
                found = [node.mem_id for node in (scope or root).css(selector)]
        self._visits -= _PER_MATCH * len(found)
        return found

    def _declared(self, block: str) -> _Declared:
        declared: _Declared = {}
        for name, given in _PROPERTY.findall(block.lower()):
            value, important, _ = given.partition("!")
            if name.startswith("--"):
                self._variables[name].add(value.strip())
            elif important or not declared.get(name := _SAME.get(name, name), (False,))[0]:
                declared[_SAME.get(name, name)] = (bool(important), value.strip()[:200])
        return declared

    def _set(self, key: int, declared: _Declared, weight: int) -> None:
        style, ranks = self._styles[key], self._ranks[key]
        for name, (important, value) in declared.items():
            rank = (important, weight, self._order)
            if rank >= ranks.get(name, rank):
                style[name], ranks[name] = value, rank

    def _variable(self, use: re.Match[str]) -> str:
        """Its value, if the page gives it only one."""
        values = self._variables.get(use[1]) or ({use[2]} if use[2] and not self.partial else ())
        return next(iter(values)).strip()[:200] if len(values) == 1 else use[0]


def _plain(css: str) -> str:
    """Without the parts in which a brace or a semicolon means nothing."""
    css = _COMMENT.sub("", _ADDRESS.sub("url(", _CONTENT.sub("", css)))
    return css.replace("<!--", "").replace("-->", "")


def _rules(css: str) -> Iterator[tuple[str, str]]:
    """Each rule that holds on a desktop's screen: its selectors and its declarations."""
    around: list[str | None] = []  # a rule's selectors, "" for a group that holds, or None
    for text, brace in _BLOCK.findall(_plain(css)):
        inside = around[-1] if around else ""
        if brace != "{":
            if around and around.pop():
                yield inside or "", text
            continue
        declarations, _, head = text.rpartition(";")
        if inside and declarations:
            yield inside, declarations
        head = head.strip()
        if inside is None or len(head) + len(inside) > 20_000:
            around.append(None)
        elif head.startswith("@"):
            kind, query = head[:6].lower(), head[6:]
            holds = _on_screen(query) if kind == "@media" else kind in ("@layer", "@suppo")
            around.append(inside if holds and not head.startswith("@supports not") else None)
        elif inside:
            parent = f":is({inside})" if "," in inside else inside
            around.append(head.replace("&", parent, 4) if "&" in head else f"{parent} {head}")
        else:
            around.append(head or None)


def _on_screen(media: str) -> bool:
    def fits(test: re.Match[str]) -> str:
        width = float(test[3]) * (1 if test[4] == "px" else 16)
        least = test[1] == "min" or test[2] == ">"
        return " all " if (width <= _SCREEN if least else width >= _SCREEN) else " no "

    queries = _WIDTH.sub(fits, media.lower()).split(",")
    return any(set(query.split()) <= {"all", "screen", "only", "and"} for query in queries)
