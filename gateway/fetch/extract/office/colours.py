"""Colours and fills as DrawingML gives them (ECMA-376, 20.1). None is an unknown colour."""

import colorsys
import re
from collections.abc import Mapping

from lxml import etree

from gateway.fetch.extract.ink import BLACK, WHITE, Ink, Rgba

CLEAR: Rgba = (0, 0, 0, 0)
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})?([0-9a-fA-F]{6})")  # Excel ignores the alpha in front
_FILLS = [f"{{*}}{kind}Fill" for kind in ("no", "solid", "grad", "blip", "patt", "grp")]
_SHARE = re.compile(r"-?[0-9]{1,9}")
_PRESET = {"white": WHITE, "black": BLACK}


def from_hex(text: str) -> Rgba | None:
    if not (match := _HEX.fullmatch(text)):
        return None
    red, green, blue = bytes.fromhex(match[1])
    return red / 255, green / 255, blue / 255, 1


def lightened(colour: Rgba, times: float, plus: float) -> Rgba:
    hue, light, saturation = colorsys.rgb_to_hls(*colour[:3])
    return *colorsys.hls_to_rgb(hue, min(1, max(0, light * times + plus)), saturation), colour[3]


def blends_in(colour: Rgba | None, ground: Rgba | None) -> bool:
    return Ink(colour=colour, ground=ground).faint


def fill_in(holder: etree.Element | None) -> etree.Element | None:
    return None if holder is None else next(holder.iterchildren(*_FILLS), None)


class Palette:
    """A theme's colours. `roles` says which of them is `bg1`, `tx1` and so on."""

    def __init__(self, theme: etree.Element, roles: Mapping[str, str]) -> None:
        self.named: dict[str, Rgba | None] = {}
        for each in theme.iterfind("{*}themeElements/{*}clrScheme/{*}*"):
            self.named[etree.QName(each).localname] = self.colour(each)
        self.named |= {role: self.named.get(name) for role, name in roles.items()}

    def fill(self, fill: etree.Element) -> Rgba | None:
        kind = etree.QName(fill).localname
        return CLEAR if kind == "noFill" else self.colour(fill) if kind == "solidFill" else None

    def colour(self, holder: etree.Element) -> Rgba | None:
        if (given := holder.find("{*}*")) is None:
            return None
        said = given.get("lastClr") or given.get("val", "")
        colour = self.named.get(said) or _PRESET.get(said) or from_hex(said)
        for change in given.iterchildren("{*}*"):
            if not colour or not _SHARE.fullmatch(change.get("val", "")):
                return None
            share = int(change.get("val")) / 100_000
            match etree.QName(change).localname:
                case "lumMod":
                    colour = lightened(colour, share, 0)
                case "lumOff":
                    colour = lightened(colour, 1, share)
                case "alpha":
                    colour = (*colour[:3], share)
                case _:
                    return None
        return colour
