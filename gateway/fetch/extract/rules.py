"""A style sheet as rules, with only the declarations that bear on what a person reads.

A full parser takes a second for the megabyte of CSS that many pages carry, so rules are cut out
with regular expressions.
"""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from gateway.fetch.extract.media import off_screen, on_screen

Declared = dict[str, tuple[bool, str]]  # whether each is important, and its value
# One selector, the same without its arguments, the classes and ids in that, its declarations,
# and its layer if it has one.
Rule = tuple[str, str, list[str], str, str | None]

_PROPERTY = re.compile(
    r";\s*+(display|(?:content-)?visibility|opacity|filter|color|font(?:-size)?|position"
    r"|background(?:-color|-image)?|(?:-webkit-)?(?:background-clip|text-fill-color|text-stroke)"
    r"|left|right|top|bottom|inset|margin(?:-left|-top|-right)?|(?:max-)?(?:width|height)|z-index"
    r"|overflow(?:-[xy])?|clip(?:-path)?|transform|scale|translate|animation(?:-name)?|transition"
    r"|text-(?:indent|shadow|decoration(?:-line)?)|vertical-align|float|zoom|sign"
    r"|padding(?:-top|-bottom|-left|-right)?|inset-inline-start"
    r"|min-(?:width|height)|flex(?:-grow)?|text-overflow|color-scheme|--[\w-]+)\s*:([^;]*)"
)
_SAME = {
    "background-color": "background",
    "text-decoration-line": "text-decoration",
    "inset-inline-start": "left",
    "flex-grow": "flex",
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
_LAYERS = re.compile(r"@layer\b([^;{}]*)")
_SHOWS = re.compile(r"(?<![\w-])(?:display:(?!\s*none)|visibility:\s*visible|opacity:\s*1)[^;]*")


class _Context(NamedTuple):
    """What holds inside a block."""

    selectors: str = ""
    layer: str | None = None  # the outermost
    sure: bool = True  # false under a condition that cannot be judged here

    def heeded(self, declarations: str) -> str:
        """In doubt, a rule can show text but not hide it."""
        return declarations if self.sure else ";".join(_SHOWS.findall(declarations))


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
            names = [name.replace("\\", "") for name in _NAME.findall(bare)]
            yield selector, bare, names, block, layer


def layers_of(css: str) -> list[str]:
    """The outermost cascade layers, from the weakest."""
    lists = _LAYERS.findall(plain(css)) if "@layer" in css else ()
    return list(dict.fromkeys(_outermost(name) for each in lists for name in each.split(",")))


def _outermost(layer: str) -> str:
    return layer.partition(".")[0].strip()


def declared_in(block: str) -> Declared:
    declared: Declared = {}
    for name, given in _PROPERTY.findall(";" + _ESCAPE.sub(_unescaped, block).lower()):
        value, important, _ = given.partition("!")
        if important or not declared.get(name := _SAME.get(name, name), (False,))[0]:
            declared[_SAME.get(name, name)] = (bool(important), value.strip()[:200])
    return declared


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
    if parent:
        parent = f":is({parent})" if "," in parent else parent
        head = head.replace("&", parent, 4) if "&" in head else f"{parent} {head}"
    return _Context(head, layer, sure) if head else None


def _grouped(head: str, inside: _Context) -> _Context | None:
    kind, rest = head[:6].lower(), head[6:]
    if kind == "@layer":
        return inside._replace(layer=_outermost(rest)) if inside.layer is None else inside
    if kind == "@suppo":
        return None if head.startswith("@supports not") else inside
    if kind == "@media" and on_screen(rest):
        return inside
    unknown = not off_screen(rest) if kind == "@media" else kind in ("@conta", "@scope")
    return inside._replace(sure=False) if unknown else None
