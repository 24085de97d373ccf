"""What an element's kind of box makes of its style, and what inside it can escape its hiding."""

from itertools import islice

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.declarations import Style
from gateway.fetch.extract.hiding import LIFTED, hiding, pixels
from gateway.fetch.extract.ink import undoes
from gateway.fetch.extract.media import SCREEN
from gateway.fetch.extract.nodes import ancestors, beside
from gateway.fetch.extract.offstage import is_moved
from gateway.fetch.extract.styles import Styles

_NEAR = 4  # ancestors
_INLINE = {"span", "a", "b", "i", "em", "strong", "small", "font", "label", "time", "bdi", "sup"}
_INLINE |= {"sub", "s", "del", "ins", "strike", "u", "mark", "abbr", "data", "var", "code", "q"}
_INLINE |= {"cite", "kbd", "samp", "dfn", "big", "tt", "bdo", "output"}
_TABULAR = {"table", "thead", "tbody", "tfoot", "tr", "td", "th"}
_REPLACED = {"img", "svg", "input", "button", "select", "textarea", "video", "iframe", "canvas"}
_SIZES = {"width", "height", "max-height"}  # which a table takes as the least that it may have
_CLIPPING = {"overflow-x", "overflow-y"}
_OF_BLOCKS = _SIZES | _CLIPPING | {"max-width", "transform", "scale", "translate", "text-indent"}
_OF_BLOCKS |= {"content-visibility", "margin-top"}
_OF_BOXES = _OF_BLOCKS - {"text-indent"} | {"opacity", "filter", "clip-path", "position"}
_OF_BOXES |= {"margin-left"}
# Each property by which an element can come out of what is hidden, and what it escapes.
_VEILS = {"visibility": {"visibility"}, "text-indent": {"text-indent"}, "position": _CLIPPING}


def applying(node: LexborNode, style: Style, styles: Styles) -> Style:
    """Without what does nothing to its kind of box, or only takes up room that was left for it."""
    idle = _idle(node, style, styles) | _given_back(node, style, styles)
    return style if idle.isdisjoint(style) else _without(style, idle)


def _idle(node: LexborNode, style: Style, styles: Styles) -> set[str]:
    tag, display = node.tag or "", style.get("display")
    if display == "contents":
        return _OF_BOXES
    if display.startswith(("table", "inline-table")) if display else tag in _TABULAR:
        return set() if display == "table-caption" else _SIZES
    if display in (None, "revert"):
        inline = tag in _INLINE or "-" in tag
    else:
        inline = display in ("inline", "initial", "unset")
    if not inline or tag in _REPLACED or style.get("float", "none") != "none":
        return set()
    item = styles.of(node.parent or node).get("display", "").endswith(("flex", "grid", "box"))
    return set() if item or style.get("position") in LIFTED else _OF_BLOCKS


def _given_back(node: LexborNode, style: Style, styles: Styles) -> set[str]:
    margins = set()
    for side in ("left", "top"):
        if (margin := pixels(style.get(f"margin-{side}")) or 0) >= 0:
            continue
        around = map(styles.of, islice(ancestors(node), _NEAR))
        gaps = (each.get(f"{gap}-{side}") for each in around for gap in ("margin", "padding"))
        room = sum(pixels(gap) or 0 for gap in gaps)
        if side == "left" and style.get("float") == "left" and _follows_a_float(node, styles):
            room += SCREEN  # a column that is pulled up beside the one before it
        if -margin <= room:
            margins.add(f"margin-{side}")
    return margins


def _follows_a_float(node: LexborNode, styles: Styles) -> bool:
    before = beside(node, forward=False)
    return before is not None and styles.of(before).get("float") == "left"


def _without(style: Style, names: set[str]) -> Style:
    return {name: value for name, value in style.items() if name not in names}


class Veils:
    """Finds the elements that are hidden in a way that something within them undoes."""

    def __init__(self, body: LexborNode, styles: Styles) -> None:
        self._body, self._styles = body, styles
        self._around: dict[str, set[int]] = {}

    def over(self, node: LexborNode, style: Style) -> str:
        """The property that undoes it, if there is one."""
        for veil, names in _VEILS.items():
            if names.isdisjoint(style) or hiding(rest := _without(style, names)) or is_moved(rest):
                continue
            if veil not in self._around:
                self._around[veil] = self._around_undoing(veil)
            if node.mem_id in self._around[veil]:
                return veil
        return ""

    def _around_undoing(self, veil: str) -> set[int]:
        around: set[int] = set()
        of = self._styles.of
        for node in self._body.css("*"):
            if veil in (style := of(node)) and undoes(style, veil):
                held = veil == "position" and style[veil] == "absolute"
                while (parent := node.parent) and parent.mem_id not in around:
                    if held and of(parent).get("position", "static") != "static":
                        break  # it is placed within this, and so is clipped by it
                    around.add((node := parent).mem_id)
        return around
