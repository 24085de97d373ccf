"""Words for what a page says with icons and drawings."""

import re
from collections.abc import Container

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.links import one_line
from gateway.fetch.extract.nodes import drop, outermost
from gateway.fetch.extract.styles import Styles

_ICON_NAME = re.compile(
    r"(?<![a-z])(check(?:mark)?|tick|yes|cross|times|xmark|close|no(?![-_])|minus)(?:icon)?(?![a-z])"
    r"|(?:icon|bi|lucide|feather|tabler)-(x)(?![a-z])"
)
_NAMING = ("class", "href", "xlink:href", "data-icon", "icon", "data-testid")
_PICTURES = "svg, canvas, [role=img]"
_IN_CELLS = (
    ":is(td, th) :is(i, span, div, use, img, [icon]), :is(td, th)[aria-label],"
    " td:is(.yes, .no, .tick, .cross)"
)
_RATING = re.compile(r"rating|stars?(?![a-z])")
_SPACER = re.compile(r"spacer|blank|clear|pixel|trans|1x1|shim", re.IGNORECASE)
_PRIVATE = re.compile(r"[\ue000-\uf8ff]")  # where icon fonts keep their glyphs
_LONGEST = 120  # characters of a label


def name_icons(body: LexborNode, styles: Styles) -> None:
    """Put each icon's label in its place, and in a cell its name if it has no label."""
    controls = {node.mem_id for node in body.css(":is(a, button) :is(svg, [role=img])")}
    blank = [cell for cell in body.css(":is(td, th):not(:has(td))") if not _has_words(cell)]
    in_blank = {node.mem_id for cell in blank for node in cell.traverse()}
    labels = {}
    for node in body.css(f"{_PICTURES}, {_IN_CELLS}" if blank else _PICTURES):
        alone = node.mem_id in in_blank
        pictured = node.tag in ("svg", "canvas") or node.attrs.get("role") == "img"
        if node.attrs.get("alt") or not (alone or (pictured and node.mem_id not in controls)):
            continue
        if label := _label(node, alone):
            labels[node.mem_id] = (node, label)
    rated = styles.classed_like(_RATING)
    for node in body.css(":is(div, span):is([title], [aria-label])") if rated else ():
        if node.mem_id in rated and not _has_words(node) and not node.css_first("img[alt]"):
            labels[node.mem_id] = (node, _label(node, alone=False))
    named = outermost(body, [node for node, _ in labels.values()])
    tables = body.css("table:has(> * > tr > th)") if blank else []
    headed = {cell.mem_id for table in outermost(body, tables) for cell in table.css("td")}
    _number_icons([cell for cell in blank if cell.mem_id in headed and not _is_named(cell, labels)])
    for node in named:
        label = f" {labels[node.mem_id][1]} "
        if node.tag in ("td", "th"):
            node.insert_child(label)
        elif node.tag not in ("svg", "canvas") and re.search(r"\w", node.text()):
            node.insert_after(label)
        else:
            node.replace_with(label)
    for box in body.css("input:is([type=checkbox], [type=radio]):not(li > *)"):
        if "checked" in box.attrs or box.mem_id in in_blank:
            box.replace_with("[x] " if "checked" in box.attrs else "[ ] ")


def _is_named(cell: LexborNode, labels: Container[int]) -> bool:
    return any(node.mem_id in labels or node.attrs.get("alt") for node in cell.css("*"))


def _number_icons(cells: list[LexborNode]) -> None:
    """An icon with no name still differs from a blank cell, and from another icon."""
    numbers: dict[str, int] = {}
    for cell in cells:
        drawn = cell.css_first("svg, img")
        if not (drawn or _PRIVATE.search(cell.text())) or cell.css_first("a, button, input"):
            continue
        look = (drawn.attrs.get("src") or drawn.html or "") if drawn else cell.text().strip()
        if drawn and drawn.tag == "img" and _SPACER.search(look):
            continue
        drop(list(cell.iter(include_text=True)))
        cell.insert_child(f"[icon {numbers.setdefault(look, len(numbers) + 1)}]")


def _has_words(cell: LexborNode) -> bool:
    size = len(_PRIVATE.sub("", cell.text(strip=True)))
    return size > 0 and size > sum(len(svg.text(strip=True)) for svg in cell.css("svg"))


def _label(node: LexborNode, alone: bool) -> str:
    given = node.attributes
    if node.tag == "svg" and (words := _lettering(node)):
        return words
    if given.get("aria-hidden") == "true" and not alone:
        return ""
    title = node.css_first("title") if node.tag == "svg" else None
    label = given.get("aria-label") or given.get("title") or (title and title.text())
    if label or not alone:
        return one_line(label or "")[:_LONGEST]
    names = " ".join(given.get(name) or "" for name in _NAMING)
    named = _ICON_NAME.search(f"{names} {(given.get('src') or '').rpartition('/')[2][:60]}".lower())
    inner = named and node.css_first("[aria-label], [title], title, [alt]:not([alt=''])")
    return f"[{named[1] or named[2]} icon]" if named and not inner else ""


def _lettering(drawing: LexborNode) -> str:
    """The words in a chart or a diagram. In a `<switch>`, text only stands in for what precedes."""
    parts = outermost(drawing, drawing.css("text:not(switch > * + *), foreignObject"))
    said = (each.text(separator="" if each.tag == "text" else " ") for each in parts)
    return " ".join(" ".join(said).split())
