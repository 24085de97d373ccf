"""Whether text can be read, by its size and its colour against the ground."""

import re
from functools import lru_cache
from typing import NamedTuple

from tinycss2.color4 import Color, parse_color

from gateway.fetch.extract.declarations import PART, UNKNOWN, Style
from gateway.fetch.extract.hiding import FAINTEST, LENGTH, LIFTED, is_animated, pixels, scales

Rgba = tuple[float, float, float, float]
WHITE: Rgba = (1, 1, 1, 1)
BLACK: Rgba = (0, 0, 0, 1)
_SMALLEST = 4  # pixels of type that can be read
_FONT_SIZE = re.compile(r"(?:^|\s)(0|[-+]?[\d.]+(?:e\d)?[a-z%]+)(?:[\s/]|$)")
_SUM = re.compile(r"(?:calc|clamp|min|max)\(")
# What `background` may hold beside its colour, when it has no picture.
_LAYOUT = re.compile(r"(?:^| )(?:none|(?:no-)?repeat|scroll|0(?:%|px)?)(?= |$)(?![^()]*\))")
_PICTURE = re.compile(rf"(?:url|gradient|image|image-set|fade|paint|var)\(|inherit|{UNKNOWN}")
_EFFECTS = frozenset(("color-scheme", "mix-blend-mode", "filter", "backdrop-filter"))
_EFFECTS |= {"border-image", "box-shadow"}
_RECOLOURS = re.compile(r"invert|brightness|contrast|drop-shadow|url")
# What draws letters beside their colour, and is handed down apart from it.
_OUTLINES = frozenset(("text-shadow", "-webkit-text-stroke", "-webkit-text-fill-color"))
_NO_PAINT = ("none", "initial", "currentcolor")
_Outlines = frozenset[tuple[str, str]]


class Ink(NamedTuple):
    """How text is drawn, which an element hands down to its children. None is unknown."""

    size: float = 16
    colour: Rgba | None = BLACK
    ground: Rgba | None = WHITE
    veil: str = ""  # the property by which an element within may show again
    outlines: _Outlines = frozenset()
    enlarged: float = 1

    def under(self, style: Style) -> "Ink":
        size, colour, ground, veil, outlines, enlarged = self
        get = style.get
        if given := get("font-size"):
            size = _font_size(given, size)
        if "dark" in get("color-scheme", "") and colour is BLACK:
            colour = None
        given = get("-webkit-text-fill-color") or get("color")
        if given == "currentcolor":
            given = get("color")
        if given and given not in ("inherit", "currentcolor", "unset"):
            colour = _colour(given)
        ground = _ground(style, colour, ground)
        if is_animated(style):  # what the element sets may be only where it starts
            size = 16 if size < _SMALLEST <= self.size else size
            colour = None if given or "background" in style or self.faint else colour
        if not _OUTLINES.isdisjoint(style):
            said = {n: style[n] for n in _OUTLINES & style.keys() if style[n] != "inherit"}
            outlines = frozenset((dict(outlines) | said).items())
        if "text" in get("background-clip", "") or "text" in get("background", "").split():
            outlines |= {("background", UNKNOWN)}
        veil = "" if veil and undoes(style, veil) else veil
        return Ink(size, colour, ground, veil, outlines, enlarged * max(1, *scales(style)))

    @property
    def tiny(self) -> bool:
        return self.size * self.enlarged < _SMALLEST

    @property
    def faint(self) -> bool:
        return _is_faint(self.colour, self.ground, self.outlines)

    @property
    def illegible(self) -> bool:
        return _is_illegible(self)


@lru_cache(maxsize=1024)
def _is_illegible(ink: Ink) -> bool:
    return bool(ink.veil) or ink.tiny or ink.faint


def undoes(style: Style, veil: str) -> bool:
    if veil == "text-indent":
        indent = pixels(style.get(veil))
        return style.get(veil) == "initial" or (indent is not None and abs(indent) < 200)
    return style.get(veil) in ("visible", "initial", *LIFTED)


def _ground(style: Style, colour: Rgba | None, ground: Rgba | None) -> Rgba | None:
    get = style.get
    # What is lifted out of the flow may lie over a picture.
    if get("position") in LIFTED or "z-index" in style:
        ground = None
    if (given := get("background", "none")) not in ("none", "inherit", "unset", "0 0"):
        paint = colour if given == "currentcolor" else _colour(_LAYOUT.sub("", given))
        ground = ground if paint and not paint[3] else paint if paint and paint[3] == 1 else None
    if _PICTURE.search(get("background-image", "")):
        return None
    painted = not _EFFECTS.isdisjoint(style) and (
        "dark" in get("color-scheme", "")
        or get("mix-blend-mode", "normal") != "normal"
        or _RECOLOURS.search(get("filter", "") + get("backdrop-filter", ""))
        or "fill" in get("border-image", "")
        or _fills(get("box-shadow", ""))
    )
    return None if painted else ground


def _fills(shadow: str) -> bool:
    """Whether it reaches further into its box than a border would."""
    if "inset" not in shadow or "var(" in shadow:
        return "var(" in shadow
    sizes = (pixels(size[0]) for size in LENGTH.finditer(shadow) if size[2].isalpha())
    return any(size is None or abs(size) > _SMALLEST for size in sizes)


@lru_cache(maxsize=1024)
def _is_faint(colour: Rgba | None, ground: Rgba | None, outlines: _Outlines = frozenset()) -> bool:
    if colour is None:
        return False
    contrast = max(abs(colour[n] - ground[n]) for n in range(3)) if ground else 1
    if contrast * colour[3] >= FAINTEST:
        return False
    words = (word.strip(",") for _, value in outlines for word in PART.findall(value))
    paints = (word for word in words if word not in _NO_PAINT and not LENGTH.fullmatch(word))
    return all(_is_faint(_colour(paint), ground) for paint in paints)


def _font_size(given: str, inherited: float) -> float:
    if _SUM.match(given):  # which is no more than all its terms together
        terms = [_size(term[0].lstrip("-"), inherited) for term in LENGTH.finditer(given)]
        return 16 if re.search(r"[*/]|(?:var|env)\(", given) else sum(terms)
    if match := _FONT_SIZE.search(given):
        return 16 if "(" in given[: match.start()] else _size(match[1], inherited)
    return inherited if given in ("inherit", "unset", "smaller", "larger") else 16


def _size(given: str, inherited: float) -> float:
    if (match := LENGTH.fullmatch(given)) and match[2] in ("%", "em") and given[0] != "-":
        return inherited * float(match[1]) / (100 if match[2] == "%" else 1)
    if (size := pixels(given)) is None or size < 0:
        return 16
    # Pages for phones make a `rem` as large as 100 pixels.
    return size * 3 if given.endswith(("rem", "vw")) else size


@lru_cache(maxsize=1024)
def _colour(given: str) -> Rgba | None:
    colour = parse_color(given)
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
