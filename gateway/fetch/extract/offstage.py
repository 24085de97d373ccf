"""Whether an element has been moved off the page by less than its style alone would show.

There is no layout here, so its width is estimated from its text, on a desktop's screen.
"""

import re
from itertools import islice

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.declarations import Style
from gateway.fetch.extract.hiding import LIFTED, bleeds, clips, pixels, translation
from gateway.fetch.extract.media import SCREEN
from gateway.fetch.extract.nodes import ancestors
from gateway.fetch.extract.styles import Styles

_WIDEST = 2000  # pixels of a screen
_NEAR = 200  # pixels; a shorter move only arranges things
_MARGIN = 300  # pixels between the page's edge and a block whose place is not known
_LETTER, _LINE = 0.36, 1.5  # of the type's size. At that width, a few last letters may show.
_FAR_UP = 999  # pixels, for a block whose place down the page is not known
_REACH, _SAMPLE = 30, 100  # ancestors and descendants, so that nesting costs no more
_BLOCKS = frozenset(("p", "div", "ul", "ol", "li", "h1", "h2", "h3", "h4", "section"))
_MOVING = frozenset(("left", "right", "top", "margin-left", "transform", "translate"))
_PLACING = _MOVING | {"float", "width", "max-width", "padding-left"}
_OPENS = re.compile(
    r"slid|carousel|swiper|slick|gallery|marquee|ticker|drawer|off-?canvas|side-?(?:bar|nav)|flyout"
    r"|modal|dialog",
    re.IGNORECASE,
)


def is_moved(style: Style) -> bool:
    """The quick test, which nearly every style fails."""
    if _MOVING.isdisjoint(style) or bleeds(style):
        return False
    across, down = _shift(style, SCREEN)
    return across <= -_NEAR or across >= SCREEN or down <= -_NEAR or _right_edge(style) <= 0


def is_offstage(node: LexborNode, style: Style, size: float, styles: Styles) -> bool:
    """`size` is that of its type. A slide or a drawer is only waiting for its turn."""
    around = list(islice(ancestors(node), _REACH))
    if "transition" in style or _is_slide(node, around, styles):
        return False
    position = style.get("position")
    holders = [] if position == "fixed" else around
    if position == "absolute":  # which is placed within the nearest that has a position
        placed = (n for n, each in enumerate(around) if _is_positioned(each, styles))
        holders = around[next(placed, len(around)) :]
    looks = [styles.of(each) for each in holders]
    clipped = any(map(clips, looks[:1]))
    shifted = not clipped and any(map(_is_placed, holders, looks))
    doubted = styles.partial and any("class" in each.attrs or each.id for each in around)
    letters, lines = _extent(node)
    text = letters * size * _LETTER
    stated = _across(style.get("width"))
    width = stated or (text if position in LIFTED else min(text, SCREEN))
    width = min(width, _across(style.get("max-width")) or width)
    in_flow = position not in LIFTED and node.tag in _BLOCKS and "display" not in style
    across, down = _shift(style, stated or (SCREEN if in_flow else width))
    edge = min(across + width, _right_edge(style))
    if shifted or not (in_flow or position in LIFTED):
        edge += SCREEN / 2  # it may start anywhere, and a share may be of a narrow column
        edge += SCREEN if "%" in "".join(style.get(name, "") for name in _MOVING) else 0
    elif doubted and position != "fixed" and across > -SCREEN and _right_edge(style) > 0:
        edge += _MARGIN
    # To the right of a window lies what a script will bring into it.
    beyond = across >= (SCREEN * 1.25 if position == "fixed" else _WIDEST)
    if edge <= 0 or (beyond and not any(map(clips, looks))):
        return not any(_comes_back(styles.of(child), across) for child in node.iter())
    height = pixels(style.get("height")) or lines * (text / max(width, 1) + 1) * size * _LINE
    at_top = (
        position in LIFTED and "top" in style and (position == "fixed" or not (holders or doubted))
    )
    return down + height <= (0 if at_top else -_FAR_UP)


def _shift(style: Style, width: float) -> tuple[float, float]:
    """How far it is moved, across and down, if it is `width` wide."""
    across, down = translation(style)
    left = _across(across, width) + _across(style.get("margin-left"))
    top = pixels(down) or 0
    if (position := style.get("position")) in (*LIFTED, "relative"):
        left += _across(style.get("left"))
        top += pixels(style.get("top")) or 0
        if style.get("left", "auto") == "auto" and "right" in style:
            left += (0 if position == "relative" else SCREEN - width) - _across(style["right"])
    return left, top


def _right_edge(style: Style) -> float:
    if style.get("position") in LIFTED and style.get("left", "auto") == "auto":
        return SCREEN - _across(style.get("right"))
    return float("inf")


def _across(value: str | None, whole: float = SCREEN) -> float:
    if value and value.endswith("%"):
        return (pixels(value[:-1]) or 0) * whole / 100
    return pixels(value) or 0


def _comes_back(child: Style, across: float) -> bool:
    return child.get("position") == "fixed" or _shift(child, 0)[0] * across < -(across**2) / 2


def _is_positioned(node: LexborNode, styles: Styles) -> bool:
    style = styles.of(node)
    return style.get("position", "static") != "static" or "transform" in style


def _is_placed(node: LexborNode, style: Style) -> bool:
    """Whether what it holds may start far from the page's left edge."""
    if node.tag in ("td", "th", "li") or style.get("display", "block") != "block":
        return True
    return any(style[name] not in ("0", "100%", "none") for name in _PLACING & style.keys())


def _is_slide(node: LexborNode, around: list[LexborNode], styles: Styles) -> bool:
    """By its name, or as one of several alike in a window, or as the strip that holds them."""
    near = [node, *around[:3]]
    said = (each.attrs.get(name) or "" for each in near[:3] for name in ("class", "id", "role"))
    if _OPENS.search(" ".join(said)):
        return True
    if not any(
        clips(styles.of(each)) or (styles.partial and "class" in each.attrs) for each in near[1:]
    ):
        return False
    first = _children(node)
    if len(first) > 1 and _are_alike(first[0], first[1], styles):
        return True
    others = (each for each in _children(around[0]) if each.mem_id != node.mem_id)
    return any(_are_alike(node, each, styles) for each in others)


def _children(node: LexborNode) -> list[LexborNode]:
    return [each for each in islice(node.iter(), _SAMPLE) if each.is_element_node]


def _are_alike(one: LexborNode, other: LexborNode, styles: Styles) -> bool:
    """Plain paragraphs are not slides, which have a class or a place of their own."""
    names = [(each.attrs.get("class") or "").split()[:1] for each in (one, other)]
    if one.tag != other.tag or names[0] != names[1]:
        return False
    placed = all(_is_positioned(each, styles) for each in (one, other))
    return bool(names[0]) or placed or one.tag in ("div", "li", "figure")


def _extent(node: LexborNode) -> tuple[int, int]:
    """The letters of its longest line, and how many lines it has, as far as its start tells."""
    lines = [0]
    for each in islice(node.traverse(include_text=True), _SAMPLE):
        if each.is_text_node:
            lines[-1] += len("".join((each.text_content or "")[:_WIDEST].split()))
        elif each.tag in _BLOCKS or each.tag == "br":
            lines.append(0)
    return max(lines), sum(map(bool, lines))
