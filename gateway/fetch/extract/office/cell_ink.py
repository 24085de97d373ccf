"""Whether a cell's letters are the colour of its fill."""

import re
from typing import Any

from openpyxl import styles

from gateway.fetch.extract.ink import BLACK, WHITE, Rgba
from gateway.fetch.extract.office.colours import Palette, blends_in, from_hex, lightened
from gateway.fetch.extract.office.package import Package

_THEME = ("lt1", "dk1", "lt2", "dk2", *(f"accent{n}" for n in range(1, 7)), "hlink", "folHlink")
_ROLES = {"bg1": "lt1", "tx1": "dk1", "bg2": "lt2", "tx2": "dk2"}
_FORMAT_COLOUR = re.compile(r"\[(black|white|blue|cyan|green|magenta|red|yellow|color ?\d+)\]")
_SYSTEM = [BLACK, WHITE]  # the two indexes that follow the palette


class CellInk:
    """A workbook's colours."""

    def __init__(self, package: Package) -> None:
        self.palette = Palette(package.tree("xl/theme/theme1.xml"), _ROLES)
        own = package.tree("xl/styles.xml").iterfind("{*}colors/{*}indexedColors/{*}rgbColor")
        codes = [each.get("rgb", "") for each in own] or styles.colors.COLOR_INDEX
        self._indexed = dict(enumerate(map(from_hex, codes[:64]))) | dict(enumerate(_SYSTEM, 64))
        self._known: dict[int, bool] = {}  # by the style, which its cells share

    def hides(self, cell: Any) -> bool:
        if (style := id(cell.style_array)) not in self._known:
            self._known[style] = self.hides_piece(cell, cell.font)
        return self._known[style]

    def hides_piece(self, cell: Any, font: Any) -> bool:
        ink = self._colour(font.color)
        if named := _FORMAT_COLOUR.search(format := cell.number_format.lower()):
            ink = WHITE if named[1] == "white" and ";" not in format else None
        match getattr(cell.fill, "patternType", "gradient"):
            case None:
                return blends_in(ink, WHITE)
            case "solid":
                return blends_in(ink, self._colour(cell.fill.fgColor))
        return False

    def _colour(self, given: Any) -> Rgba | None:
        colour = None
        match given and given.type:
            case "rgb":
                colour = from_hex(given.rgb)
            case "indexed":
                colour = self._indexed.get(given.indexed)
            case "theme" if 0 <= given.theme < len(_THEME):
                colour = self.palette.named.get(_THEME[given.theme])
        return colour and lightened(colour, 1 - abs(given.tint), max(0, given.tint))
