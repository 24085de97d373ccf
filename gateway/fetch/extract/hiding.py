"""The ways in which a style hides text. Pure functions of the declarations."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from tinycss2.color4 import Color, parse_color

from gateway.fetch.extract.styles import Style

Rgba = tuple[float, float, float, float]
WHITE: Rgba = (1, 1, 1, 1)
BLACK: Rgba = (0, 0, 0, 1)
_SMALLEST = 4  # pixels of type that can be read
_FAINTEST = 0.06  # of opacity, or of the difference between two colours
_FAR = 999  # pixels
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e\d)?"
_LENGTH = re.compile(rf"({_NUMBER})([a-z%]*)")
_PIXELS = {"": 1, "px": 1, "pt": 1.33, "em": 16, "rem": 16, "ch": 8, "ex": 8, "cm": 38, "mm": 3.8}
_PIXELS |= {"in": 96, "pc": 16, "vw": 12.8, "vh": 10}
_FONT_SIZE = re.compile(rf"(?:^|\s)(0|{_NUMBER}[a-z%]+)(?:[\s/]|$)")
_FUNCTION = re.compile(r"\b([a-z3]+)\(([^()]*)\)")
# What `background` may hold beside its colour, when it has no picture.
_LAYOUT = re.compile(r"(?:^| )(?:none|(?:no-)?repeat|scroll|0(?:%|px)?)(?= |$)(?![^()]*\))")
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
    if _is_away(style):
        return Hiding.AWAY
    if clips(style):
        if (indent := get("text-indent", "")).endswith("%") and _share(indent) >= 1:
            return Hiding.AWAY
        flat = _at_most(style, ("height", "max-height"), 1) and not _has_room(style)
        thin = _at_most(style, ("width", "max-width"), 1)
        if (flat or thin) and not _is_stretched(style):
            return Hiding.AWAY if flat and thin else Hiding.CLOSED
    shares = [get("opacity", ""), *get("scale", "").split()]
    if get("zoom", "0") != "0":  # which means no zoom
        shares.append(style["zoom"])
    for name, given in _FUNCTION.findall(get("transform", "") + get("filter", "")):
        if name in ("opacity", "scale", "scalex", "scaley"):
            shares += given.split(",")
    return Hiding.CLEAR if any(_share(each) < _FAINTEST for each in shares if each) else None


def clips(style: Style) -> bool:
    said = style.get("overflow-x", "") + style.get("overflow-y", "")
    return "hidden" in said or "clip" in said


def bleeds(style: Style) -> bool:
    """Whether wide padding gives back what its margin takes, to paint a band across the page."""
    return any((pixels(style.get(f"padding-{side}")) or 0) >= _FAR for side in ("left", "right"))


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
    return any(re.search("[1-9]", style.get(name, "")) for name in room)


def _is_stretched(style: Style) -> bool:
    """A box that takes the room that is left is often given no size of its own."""
    grows = re.match("[1-9]|auto", style.get("flex", "")) or style.get("min-width") == "100%"
    return bool(grows) or style.get("text-overflow") == "ellipsis"


def _is_away(style: Style) -> bool:
    get = style.get
    if _CLIPPED_AWAY.search(get("clip-path", "")):
        return True
    offsets = [get("text-indent"), get("margin-top")]
    if not bleeds(style):
        offsets += [get("margin-left")]
    if get("position") in ("absolute", "fixed", "relative"):
        offsets += [get("left"), get("top"), get("right")]
        if any((pixels(get(side)) or 0) > 5 * _FAR for side in ("left", "right", "bottom")):
            return True
    if get("position") == "fixed" and (pixels(get("top")) or 0) > 2 * _FAR:
        return True
    if get("position") in ("absolute", "fixed") and get("clip", "").startswith("rect("):
        edges = [pixels(edge) for edge in style["clip"][5:-1].replace(",", " ").split()]
        if len(edges) == 4 and all(edge is not None and edge <= 1 for edge in edges[1:3]):
            return True
    if any((pixels(offset) or 0) <= -_FAR for offset in offsets if offset):
        return True
    # A carousel moves its slides a long way too, and says so in three dimensions or by easing.
    slides = "transition" in style or "3d" in get("transform", "")
    return not slides and any(abs(pixels(move) or 0) > 5 * _FAR for move in translation(style))


@lru_cache(maxsize=1024)
def pixels(value: str | None) -> float | None:
    match = _LENGTH.fullmatch(_plain(value)) if value else None
    if match and (match[2] in _PIXELS or not float(match[1])):
        return float(match[1]) * _PIXELS.get(match[2], 1)
    return None


def _plain(value: str) -> str:
    return value.strip().removeprefix("calc(").removesuffix(")")


def _at_most(style: Style, names: tuple[str, ...], most: float) -> bool:
    return any((size := pixels(style.get(name))) is not None and size <= most for name in names)


def _share(value: str) -> float:
    match = _LENGTH.fullmatch(value.strip())
    return abs(float(match[1])) / (100 if match[2] == "%" else 1) if match else 1


class Ink(NamedTuple):
    """How text is drawn, which an element hands down to its children. None is unknown."""

    size: float = 16
    colour: Rgba | None = BLACK
    ground: Rgba | None = WHITE
    veiled: bool = False  # by `visibility`, which an element within may undo

    def under(self, style: Style) -> "Ink":
        size, colour, ground, veiled = self
        get = style.get
        if given := get("font-size"):
            size = _font_size(given, size)
        given = get("-webkit-text-fill-color") or get("color")
        if given and given not in ("inherit", "currentcolor", "unset"):
            colour = _colour(given)
        # What is lifted out of the flow may lie over a picture.
        if get("position") in ("absolute", "fixed") or "z-index" in style:
            ground = None
        if (given := get("background", "none")) not in ("none", "inherit", "unset", "0 0"):
            paint = colour if given == "currentcolor" else _colour(_LAYOUT.sub("", given))
            ground = (
                ground if paint and not paint[3] else paint if paint and paint[3] == 1 else None
            )
        if get("background-image", "none") != "none" or "dark" in get("color-scheme", ""):
            ground = None
        if get("mix-blend-mode", "normal") != "normal" or "invert" in get("filter", ""):
            ground = None
        outlined = get("text-shadow", "none") != "none" or "-webkit-text-stroke" in style
        colour = None if outlined or get("background-clip") == "text" else colour
        return Ink(size, colour, ground, veiled and get("visibility") != "visible")

    @property
    def tiny(self) -> bool:
        return self.size < _SMALLEST

    @property
    def faint(self) -> bool:
        return _is_faint(self.colour, self.ground)

    @property
    def illegible(self) -> bool:
        return self.veiled or self.tiny or self.faint


@lru_cache(maxsize=1024)
def _is_faint(colour: Rgba | None, ground: Rgba | None) -> bool:
    if colour is None or ground is None:
        return colour is not None and colour[3] < _FAINTEST
    return max(abs(colour[n] - ground[n]) for n in range(3)) * colour[3] < _FAINTEST


def _font_size(given: str, inherited: float) -> float:
    if not (match := _FONT_SIZE.search(_plain(given))):
        return inherited if given in ("inherit", "unset", "smaller", "larger") else 16
    if match[1].endswith(("%", "em")) and not match[1].endswith("rem"):
        return inherited * _share(match[1])
    size = pixels(match[1])
    # Pages for phones make a `rem` as large as 100 pixels.
    return 16 if size is None else size * 3 if match[1].endswith(("rem", "vw")) else size


@lru_cache(maxsize=1024)
def _colour(given: str) -> Rgba | None:
    colour = parse_color(given) or parse_color(f"#{given}")  # as old attributes give it
    if not isinstance(colour, Color):
        return None
    try:
        red, green, blue = (each or 0 for each in colour.to("srgb").coordinates)
    except NotImplementedError:
        light, *hue = (each or 0 for each in colour.coordinates)
        if colour.space in ("oklch", "oklab") and not any(hue) and light in (0, 1):
            return light, light, light, colour.alpha
        return None if colour.alpha else (0, 0, 0, 0)
    return red, green, blue, colour.alpha
