"""The ways in which a style hides text. Pure functions of the declarations."""

import re
from enum import Enum, auto
from functools import lru_cache

from gateway.fetch.extract.declarations import Style

FAINTEST = 0.06  # of opacity, or of the difference between two colours
_FAR = 999  # pixels
LIFTED = ("absolute", "fixed")  # positions out of the flow
LENGTH = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e\d)?)([a-z%]*)")
_PIXELS = {"": 1, "px": 1, "pt": 1.33, "em": 16, "rem": 16, "ch": 8, "ex": 8, "cm": 38, "mm": 3.8}
_PIXELS |= {"in": 96, "pc": 16, "vw": 12.8, "vh": 10}
_FUNCTION = re.compile(r"\b([a-z3]+)\(([^()]*)\)")
_SOME = re.compile(r"[1-9]|content|var\(")  # a size that may be more than none
_SCALING = frozenset(("scale", "transform", "zoom"))
_SUBTLER = _SCALING | {"opacity", "filter", "overflow-x", "overflow-y", "clip-path", "translate"}
_SUBTLER |= {"position", "text-indent", "margin-left", "margin-top"}
_CLIPPED_AWAY = re.compile(
    r"inset\(\s*(?:[5-9]\d|100)%\s*\)|circle\(\s*0[a-z%]*[\s)]|polygon\([0px%,\s]*\)"
)


class Hiding(Enum):
    """How an element is hidden, which tells what the page may mean by it."""

    CLOSED = auto()  # takes no room, like a panel before its click
    CLEAR = auto()  # transparent, like a block before it fades in
    AWAY = auto()  # clipped or off the page, like a label for screen readers


def hiding(style: Style) -> Hiding | None:
    get = style.get
    if get("display") == "none" or get("content-visibility") == "hidden":
        return Hiding.CLOSED
    if get("visibility") in ("hidden", "collapse"):
        return Hiding.CLOSED
    if _SUBTLER.isdisjoint(style):  # as most are
        return None
    if _is_away(style):
        return Hiding.AWAY
    if clips(style):
        if (indent := get("text-indent", "")).endswith("%") and _share(indent) >= 1:
            return Hiding.AWAY
        flat = _at_most(style, ("height", "max-height"), 1) and not _has_room(style)
        thin = _at_most(style, ("width", "max-width"), 1)
        flat, thin = flat and _clips_along(style, "y"), thin and _clips_along(style, "x")
        if (flat or thin) and not _is_stretched(style):
            return Hiding.AWAY if flat and thin else Hiding.CLOSED
    shares = scales(style)
    if min(shares) < FAINTEST:  # large type can bear to be shrunk
        shares = [min(shares) * max((pixels(get("font-size")) or 0) / 16, 1)]
    if "opacity" in style or "filter" in style:
        filters = (
            given for name, given in _FUNCTION.findall(get("filter", "")) if name == "opacity"
        )
        shares += map(_share, (get("opacity", ""), *filters))
    return Hiding.CLEAR if min(shares) < FAINTEST else None


def scales(style: Style) -> list[float]:
    """Each factor by which it is drawn larger or smaller."""
    if _SCALING.isdisjoint(style):
        return [1]
    shares = style.get("scale", "").split()
    for name, given in _FUNCTION.findall(style.get("transform", "")):
        if name in ("scale", "scalex", "scaley"):
            shares += given.split(",")
    return [*map(_share, shares), _share(style.get("zoom", "")) or 1]  # 0 means no zoom


def is_animated(style: Style) -> bool:
    return style.get("animation", "none") not in ("none", "initial", "unset")


def clips(style: Style) -> bool:
    said = style.get("overflow-x", "") + style.get("overflow-y", "")
    return "hidden" in said or "clip" in said


def _clips_along(style: Style, axis: str) -> bool:
    """Unlike `hidden`, `clip` leaves the other axis as it is."""
    said = style.get("overflow-x"), style.get("overflow-y")
    return "hidden" in said or style.get(f"overflow-{axis}") == "clip"


def bleeds(style: Style) -> bool:
    """Whether it reaches far off the page only to paint a band across it, or to be centred."""
    if style.get("margin-left") == "auto" and _are_far(style, ("left", "right")):
        return True
    return any((pixels(style.get(f"padding-{side}")) or 0) >= _FAR for side in ("left", "right"))


def _are_far(style: Style, sides: tuple[str, str]) -> bool:
    return all((pixels(style.get(side)) or 0) <= -_FAR for side in sides)


def translation(style: Style) -> tuple[str, str]:
    """How far a transform moves it, across and down."""
    across, down, *_ = *style.get("translate", "").split(), "", ""
    for name, given in _FUNCTION.findall(style.get("transform", "")):
        first, second, *rest = *map(str.strip, given.split(",")), ""
        if name == "matrix" and len(rest) == 5:
            across, down = rest[2:4]
        elif name == "translatey":
            down = first
        elif name in ("translate", "translatex", "translate3d"):
            across, down = first, second or down
    return across, down


def _has_room(style: Style) -> bool:
    """A box of no height can get its shape from its padding."""
    room = ("padding-top", "padding-bottom", "min-height")
    return any(_SOME.search(style.get(name, "")) for name in room)


def _is_stretched(style: Style) -> bool:
    """A box that takes the room that is left is often given no size of its own."""
    grow, *rest = style.get("flex", "0").split() or ["0"]
    basis = style.get("flex-basis") or "".join(part for part in rest if not part.isdigit())
    grows = grow == "auto" or _SOME.search(grow + basis)
    least = style.get("min-width", "0")
    wide = (pixels(least) or 0) > 1 or re.match(r"[1-9]\d*%|.*content|calc|var", least)
    return bool(grows or wide) or style.get("text-overflow") == "ellipsis"


def _is_away(style: Style) -> bool:
    get = style.get
    if _CLIPPED_AWAY.search(get("clip-path", "")):
        return True
    left, top = pixels(get("margin-left")) or 0, pixels(get("margin-top")) or 0
    if get("position") in (*LIFTED, "relative"):
        left += _offset(style, "left", "right")
        if get("margin-top") != "auto" or not _are_far(style, ("top", "bottom")):
            top += _offset(style, "top", "bottom")
    if get("position") == "fixed" and (pixels(get("top")) or 0) > 2 * _FAR:
        return True
    if get("position") in LIFTED and get("clip", "").startswith("rect("):
        edges = [pixels(edge) for edge in style["clip"][5:-1].replace(",", " ").split()]
        if len(edges) == 4 and all(edge is not None and edge <= 1 for edge in edges[1:3]):
            return True
    if min(top, (pixels(get("text-indent")) or 0) + (pixels(get("padding-left")) or 0)) <= -_FAR:
        return True
    left += max(pixels(translation(style)[0]) or 0, 0) if left < 0 else 0
    if (left <= -_FAR or left > 5 * _FAR) and not bleeds(style):
        return True
    if "transform" not in style and "translate" not in style:
        return False
    # A carousel moves its slides a long way too, and says so in three dimensions or by easing.
    slides = "transition" in style or "3d" in get("transform", "")
    return not slides and any(abs(pixels(move) or 0) > 5 * _FAR for move in translation(style))


def _offset(style: Style, start: str, end: str) -> float:
    """The end counts only without a start, and from a place that is not known."""
    if style.get(start, "auto") != "auto":
        return pixels(style[start]) or 0
    back = pixels(style.get(end)) or 0
    return -abs(back) if back > 5 * _FAR or (back <= -_FAR and end == "right") else 0


@lru_cache(maxsize=1024)
def pixels(value: str | None) -> float | None:
    match = LENGTH.fullmatch((value or "").strip().removeprefix("calc(").removesuffix(")"))
    if match and (match[2] in _PIXELS or not float(match[1])):
        return float(match[1]) * _PIXELS.get(match[2], 1)
    return None


def _at_most(style: Style, names: tuple[str, ...], most: float) -> bool:
    return any((size := pixels(style.get(name))) is not None and size <= most for name in names)


def _share(value: str) -> float:
    match = LENGTH.fullmatch(value.strip())
    if not match or match[2] not in ("", "%"):
        return 1
    return abs(float(match[1])) / (100 if match[2] else 1)
