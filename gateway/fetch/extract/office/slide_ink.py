"""Which of a slide's runs are the colour of what lies behind them.

A slide takes colours, fills and shapes from its layout, and the layout from its master. Text on a
picture, a gradient or anything else that is not one known colour counts as seen.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from lxml import etree
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.opc.constants import RELATIONSHIP_TYPE

from gateway.fetch.extract.ink import WHITE, Rgba
from gateway.fetch.extract.office.colours import CLEAR, Palette, blends_in, fill_in
from gateway.fetch.extract.office.package import Package

_MOST_LAYERS = 200  # looked at under one shape
_OWN_LOOK = ("{*}hlinkClick", "{*}ln/{*}solidFill", "{*}ln/{*}gradFill", "{*}effectLst/*")
_BODIES = "BODY SUBTITLE OBJECT CHART ORG_CHART TABLE PICTURE BITMAP MEDIA_CLIP"
_IN_MASTER = {  # by a layout's kind of placeholder, its master's
    **dict.fromkeys(_BODIES.split(), PP_PLACEHOLDER.BODY),
    **dict.fromkeys(("TITLE", "CENTER_TITLE"), PP_PLACEHOLDER.TITLE),
    "DATE": PP_PLACEHOLDER.DATE,
    "FOOTER": PP_PLACEHOLDER.FOOTER,
    "SLIDE_NUMBER": PP_PLACEHOLDER.SLIDE_NUMBER,
}
_Box = tuple[float, float, float, float]  # left, top, right and bottom
_EVERYWHERE: _Box = (-1e12, -1e12, 1e12, 1e12)


class _Layer(NamedTuple):
    box: _Box
    colour: Rgba | None
    full: bool  # whether it paints all of its box


class SlideInk:
    """A presentation's colours."""

    def __init__(self, package: Package) -> None:
        self._theme = cache(package.tree)
        self._shared: dict[tuple[Any, ...], list[_Layer]] = {}  # what layouts and masters paint

    def faint_runs(self, slide: Any) -> Iterator[etree.Element]:
        try:
            layout = slide.slide_layout
            master = layout.slide_master
            theme = self._theme(master.part.part_related_by(RELATIONSHIP_TYPE.THEME).partname[1:])
        except (KeyError, ValueError):  # with a part missing, no colour is known
            return
        pages = [each.element for each in (slide, layout, master)]
        paths = ("{*}clrMapOvr/{*}overrideClrMapping", "{*}clrMap")
        maps = (found for page in pages for path in paths for found in page.iterfind(path))
        roles = next((dict(each.attrib) for each in maps), {})
        palette = Palette(theme, roles)
        layers = [_Layer(_EVERYWHERE, _background(pages, theme, palette), True)]
        bare = [page.get("showMasterSp") in ("0", "false") for page in pages[:2]]
        for page in [] if bare[0] else [layout] if bare[1] else [master, layout]:
            if (key := (page.part, *roles.items())) not in self._shared:
                drawn = (each for each in page.shapes if not each.is_placeholder)
                self._shared[key] = [x for each in drawn for x in _layers(each, palette)]
            layers += self._shared[key][-_MOST_LAYERS:]
        for shape in slide.shapes:
            yield from _faint_in(shape, palette, layers, pages[2])


def _faint_in(
    shape: Any, palette: Palette, layers: list[_Layer], master: etree.Element
) -> Iterator[etree.Element]:
    """Adds the shape to `layers` as it goes."""
    box = cache(partial(_box, shape))  # slow for a placeholder, and seldom needed
    for lineage in _members(shape):
        element = lineage[0]
        own = _fill(lineage, palette)
        is_table = element.tag.endswith("}graphicFrame")
        if own != CLEAR and not is_table:
            layers.append(_Layer(box(), own, element is shape.element and _is_square(lineage)))
        tones = {None, *(layer.colour for layer in layers[-_MOST_LAYERS:])}
        under: set[Rgba | None] = {own} if own and own[3] == 1 else set()
        for run in element.iter("{*}r"):
            colour = _ink(run, lineage, palette, master)
            if (mark := run.find("{*}rPr/{*}highlight")) is not None:
                grounds = {palette.colour(mark)}
            elif is_table or under or any(blends_in(colour, tone) for tone in tones):
                under = under or _grounds(box(), layers)
                grounds = _cell_grounds(run, palette, under) if is_table else under
            else:
                continue
            if all(blends_in(colour, ground) for ground in grounds):
                yield run
        if is_table:
            layers.append(_Layer(box(), None, False))


def _layers(shape: Any, palette: Palette) -> Iterator[_Layer]:
    for lineage in _members(shape):
        if (colour := _fill(lineage, palette)) != CLEAR:
            yield _Layer(_box(shape), colour, lineage[0] is shape.element and _is_square(lineage))


def _members(shape: Any) -> Iterator[list[etree.Element]]:
    """Each shape of a group, or the shape itself, with the placeholders that it inherits from."""
    if shape.element.tag.endswith("}grpSp"):
        yield from ([each] for each in shape.element.iter("{*}sp", "{*}pic", "{*}graphicFrame"))
        return
    yield [each.element for each in (shape, *_inherited_by(shape)) if each is not None]


def _inherited_by(shape: Any) -> Iterator[Any]:
    """A placeholder's counterparts in its layout and its master."""
    if not shape.is_placeholder:
        return
    layout = shape.part.slide_layout
    if (base := layout.placeholders.get(idx=shape.placeholder_format.idx)) is not None:
        yield base
        if kind := _IN_MASTER.get(base.placeholder_format.type.name):
            yield layout.slide_master.placeholders.get(kind)


def _box(shape: Any) -> _Box:
    left, top, width, height = shape.left, shape.top, shape.width, shape.height
    if None in (left, top, width, height):
        return _EVERYWHERE
    reach = max(width, height) if shape.element.xpath("./*/a:xfrm[@rot != 0]") else 0
    return left - reach, top - reach, left + width + reach, top + height + reach


def _is_square(lineage: list[etree.Element]) -> bool:
    return bool(lineage[0].xpath("./p:spPr[a:prstGeom/@prst='rect'][not(a:xfrm/@rot != 0)]"))


def _fill(lineage: list[etree.Element], palette: Palette) -> Rgba | None:
    if lineage[0].tag.endswith("}cxnSp"):
        return CLEAR
    if not lineage[0].tag.endswith("}sp") or lineage[0].get("useBgFill") in ("1", "true"):
        return None
    for each in lineage:
        if (fill := fill_in(each.find("{*}spPr"))) is not None:
            return palette.fill(fill)
        if (styled := each.find("{*}style/{*}fillRef")) is not None and styled.get("idx") != "0":
            return palette.colour(styled) if styled.get("idx") == "1" else None
    return CLEAR


def _background(pages: list[etree.Element], theme: etree.Element, palette: Palette) -> Rgba | None:
    for given in (each for page in pages for each in page.iterfind("{*}cSld/{*}bg/{*}*")):
        if (fill := fill_in(given)) is not None:
            return WHITE if (colour := palette.fill(fill)) == CLEAR else colour
        first = theme.find("{*}themeElements/{*}fmtScheme/{*}bgFillStyleLst/{*}*")
        plain = first is not None and first.tag.endswith("}solidFill") and first.find("*/*") is None
        return palette.colour(given) if plain and given.get("idx") == "1001" else None
    return palette.named.get("bg1")


def _grounds(box: _Box, layers: list[_Layer]) -> set[Rgba | None]:
    """Every colour that may show behind the box."""
    found: set[Rgba | None] = set()
    left, top, right, bottom = box
    for (x, y, far, low), colour, full in reversed(layers[-_MOST_LAYERS:]):
        if x <= right and left <= far and y <= bottom and top <= low:
            found.add(colour if colour and colour[3] == 1 else None)
            if full and x <= left and right <= far and y <= top and bottom <= low:
                return found
    return {None}


def _cell_grounds(run: etree.Element, palette: Palette, under: set[Any]) -> set[Rgba | None]:
    if (cell := next(run.iterancestors("{*}tc"), None)) is None:
        return {None}
    # A cell's settings come last, as a table's come first. A search would cost a step for each run.
    if (fill := fill_in(cell[-1])) is not None:
        colour = palette.fill(fill)
        return under if colour == CLEAR else {colour if colour and colour[3] == 1 else None}
    settings = cell.getparent().getparent()[0]
    return under if settings.tag.endswith("}tblGrid") or len(settings) == 0 else {None}


def _ink(
    run: etree.Element, lineage: list[etree.Element], palette: Palette, master: etree.Element
) -> Rgba | None:
    for given in _run_settings(run, lineage, master):
        if given.tag.endswith("}fontRef"):
            return palette.colour(given)
        if len(given) and any(given.find(path) is not None for path in _OWN_LOOK):
            return None
        if (fill := fill_in(given)) is not None:
            return palette.fill(fill)
    return None


def _run_settings(
    run: etree.Element, lineage: list[etree.Element], master: etree.Element
) -> Iterator[etree.Element]:
    """What may give a run its colour, the nearest first."""
    yield from run.iterchildren("{*}rPr")
    if not lineage[0].tag.endswith("}sp"):
        return
    depth = run.getparent()[0].get("lvl", "0")
    level = f"{{*}}lvl{int(depth) + 1 if depth in tuple('012345678') else 1}pPr/{{*}}defRPr"
    for each in lineage:
        if (body := each.find("{*}txBody")) is not None:
            yield from (x for part in body[:2] for x in part.iterfind(level))
        yield from each.iterfind("{*}style/{*}fontRef")
    if (place := lineage[0].find("{*}nvSpPr/{*}nvPr/{*}ph")) is not None and len(lineage) > 1:
        kind = place.get("type", "body")
        if kind in ("title", "ctrTitle", "body", "subTitle", "obj"):
            style = "title" if kind in ("title", "ctrTitle") else "body"
            yield from master.iterfind(f"{{*}}txStyles/{{*}}{style}Style/{level}")
