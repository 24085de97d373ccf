"""A style sheet as the rules that hold on a desktop's screen.

A full parser takes a second for the megabyte of CSS that many pages carry, so rules are cut out
with regular expressions.
"""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from gateway.fetch.extract.declarations import unescaped
from gateway.fetch.extract.media import off_screen, on_screen

# One selector, the same without its arguments, the classes and ids in that, its declarations,
# and its layer if it has one.
Rule = tuple[str, str, list[str], str, str | None]

_COMMENT = re.compile(r"/\*[^*]*(?:\*(?!/)[^*]*)*(?:\*/)?")
_ADDRESS = re.compile(r"""url\((?:"[^"]*"?|'[^']*'?)?[^)]*""")
_CONTENT = re.compile(r"""content:\s*(?:"[^"\n]*"?|'[^'\n]*'?)""")
_SIGN = re.compile(r"""content:\s*["'] ?([-−+.,%$£€¥₹]|\\0*(?:a3|20ac|2212|24)) ?["']""", re.I)
_COMMA = re.compile(r"(?:[^,\\(\[]+|\\.|\([^()]*\)|\[[^\[\]]*\]|[^,])+")
_NESTED = re.compile(r"\((?<!\\.)[^()]*\)|\[(?<!\\.)[^\[\]]*\]")
_NAME = re.compile(r"[.#](?:[\w-]+|\\(?:[0-9a-fA-F]{1,6} ?|.))+")
_INTRICATE = re.compile(r"[(\[\\]")
_LAYERS = re.compile(r"@layer\b([^;{}]*)")
_SHOWS = re.compile(r"(?<![\w-])(?:display:(?!\s*none)|visibility:\s*visible|opacity:\s*1)[^;]*")
# What only other browsers know. Sheets use it to give them rules of their own.
_FOREIGN = re.compile(r"-(?:moz|ms|o|apple)-|-webkit-(?:touch-callout|overflow-scrolling|hyphens)")
_FOREIGN_SELECTOR = re.compile(r":-(?:moz|ms|o)-")
_WORD = re.compile(r"[\w-]+")
_SCOPE = re.compile(r"@scope\s*\(([^()]+)\)", re.IGNORECASE)


class _Context(NamedTuple):
    """What holds inside a block."""

    selectors: str = ""
    layer: str | None = None  # the outermost
    sure: bool = True  # false under a condition that cannot be judged here

    def heeded(self, declarations: str) -> str:
        return declarations if self.sure else showing(declarations)


def showing(declarations: str) -> str:
    """In doubt, a rule can show text but not hide it."""
    return ";".join(_SHOWS.findall(declarations))


def rules_of(css: str, known: Container[str] | None = None) -> Iterator[Rule]:
    """Those that hold on a desktop's screen. Most that need a name not `known` are passed over."""
    for selectors, block, layer in _blocks(css):
        if not _INTRICATE.search(selectors):
            for selector in selectors.split(","):
                names = _NAME.findall(selector)
                if known is None or not names or names[-1] in known:
                    yield selector, selector, names, block, layer
            continue
        for selector in _COMMA.findall(selectors):
            bare = _without_arguments(selector)
            names = [unescaped(name).replace("\\", "") for name in _NAME.findall(bare)]
            yield selector, bare, names, block, layer


def layers_of(css: str) -> list[str]:
    """The outermost cascade layers, from the weakest."""
    lists = _LAYERS.findall(plain(css)) if "@layer" in css else ()
    return list(dict.fromkeys(_outermost(name) for each in lists for name in each.split(",")))


def _outermost(layer: str) -> str:
    return layer.partition(".")[0].strip()


def _without_arguments(selector: str) -> str:
    """What stands in brackets need not be on the page, or around what the selector matches."""
    for _ in range(8):
        selector, count = _NESTED.subn("", selector)
        if not count:
            return selector
    return ""


def plain(css: str) -> str:
    """Without the parts in which a brace or a semicolon means nothing."""
    css = _COMMENT.sub("", _ADDRESS.sub("url(", _CONTENT.sub(_sign, css)))
    return css.replace("<!--", "").replace("-->", "")


def _sign(content: re.Match[str]) -> str:
    """Of the text that CSS draws, only what changes a number is kept."""
    sign = _SIGN.fullmatch(content[0])
    return f"sign:{sign[1]}" if sign else ""


def _blocks(css: str) -> Iterator[tuple[str, str, str | None]]:
    """Each rule that holds on a desktop's screen: its selectors, declarations and layer."""
    top = _Context()
    around: list[_Context | None] = []  # None for a block that does not hold
    for piece in plain(css).split("}"):
        *openings, last = piece.split("{")
        for text in openings:
            inside = around[-1] if around else top
            declarations, _, head = text.rpartition(";")
            if inside and inside.selectors and declarations:
                yield inside.selectors, inside.heeded(declarations), inside.layer
            around.append(inside and _opened(head.strip(), inside))
        if around and (ended := around.pop()) and ended.selectors:
            yield ended.selectors, ended.heeded(last), ended.layer


def _opened(head: str, inside: _Context) -> _Context | None:
    """What holds in the block after `head`, given what holds around it."""
    parent, layer, sure = inside
    if len(head) + len(parent) > 20_000:
        return None
    if head.startswith("@"):
        return _grouped(head, inside)
    if ":-" in head and _FOREIGN_SELECTOR.search(head):  # one such voids the whole list
        sure = False
    if parent:
        head = head.replace(":scope", "&")
        parent = f":is({parent})" if "," in parent else parent
        head = head.replace("&", parent, 4) if "&" in head else f"{parent} {head}"
    return _Context(head, layer, sure) if head else None


def _grouped(head: str, inside: _Context) -> _Context | None:
    kind, rest = head[:6].lower(), head[6:]
    if kind == "@layer":
        return inside._replace(layer=_outermost(rest)) if inside.layer is None else inside
    if kind == "@suppo":
        return _supported(head.lower()[9:], inside)
    if scope := _SCOPE.match(head):
        return _opened(scope[1], inside._replace(sure=False))
    if kind == "@media" and on_screen(rest):
        return inside
    unknown = not off_screen(rest) if kind == "@media" else kind in ("@conta", "@scope")
    return inside._replace(sure=False) if unknown else None


def _supported(condition: str, inside: _Context) -> _Context | None:
    """Any feature that is not another browser's own is taken to be there."""
    words, foreign = _WORD.findall(condition), bool(_FOREIGN.search(condition))
    if not foreign and "not" not in words:
        return inside
    fails = foreign != ("not" in words) and "or" not in words
    return None if fails else inside._replace(sure=False)
