"""What a PDF's page paints (ISO 32000-1, 8 and 9), as far as boxes and plain colours go."""

import math
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import add
from typing import Any, NamedTuple

from pdfminer.utils import MATRIX_IDENTITY, Matrix, apply_matrix_pt
from pypdf import PageObject, apply_configuration
from pypdf.errors import LimitReachedError, PyPdfError
from pypdf.generic import ContentStream

from gateway.fetch.extract.document import Unreadable
from gateway.fetch.extract.ink import BLACK, Rgba
from gateway.fetch.extract.pdf.areas import Area, around, box, turned, within
from gateway.fetch.extract.pdf.cells import Rules
from gateway.fetch.extract.pdf.fonts import Fonts
from gateway.fetch.extract.pdf.layers import is_off
from gateway.fetch.extract.pdf.words import Pen, Run, placed

_SETTINGS = {b"Tc": "letter_gap", b"Tw": "word_gap", b"TL": "leading", b"Ts": "rise", b"Tr": "mode"}
_SHOWS = frozenset((b"Tj", b"TJ", b"'", b'"'))
_WRITES = _SHOWS | {b"BT", b"Tf", b"Tz", b"Tm", b"Td", b"TD", b"T*"}
_FILLS = frozenset((b"f", b"F", b"f*", b"B", b"B*", b"b", b"b*"))
_STROKES = frozenset((b"S", b"s"))
_PLAIN_SPACES = ("/DeviceGray", "/DeviceRGB", "/DeviceCMYK", "/CalGray", "/CalRGB", "/ICCBased")
_SIGNS = ("So", "Co", "Cn")  # Unicode's categories: symbols, private and unknown
_NO_FONT = {"/Subtype": "/Type0"}  # so that its glyphs are unknown
WRONG = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
_SMALLEST = 1.5  # points; a map's small print is read by zooming
_LETTER = Area(0, 0, 612, 792)  # the paper that viewers assume
_MOST_REPEATS = 200_000  # operators and glyphs of forms painted again, which nesting multiplies


@dataclass(slots=True)
class _State:
    """The graphics state. A colour of None is unknown."""

    resources: Any
    clip: Area
    pen: Pen
    matrix: Matrix = MATRIX_IDENTITY
    squared: bool = True  # whether the clip is exactly its box
    colour: Rgba | None = BLACK
    plain: bool = True  # whether the colour space is grey, RGB or CMYK
    alpha: float = 1
    group: float = 1  # the opacity of the transparency groups around it
    blended: bool = False
    width: float = 1  # of a line


class _Shape(NamedTuple):
    area: Area
    colour: Rgba | None = None
    even: bool = False  # whether it fills all its area, and nothing shows through
    picture: bool = False
    blended: bool = False


class String(NamedTuple):
    area: Area  # a band through its glyphs
    colour: Rgba | None
    over: int  # how many shapes were painted before it
    lost: bool  # tiny, clipped away, or in a layer that is off


class Canvas:
    """All that a page paints."""

    def __init__(self, page: PageObject, fonts: Fonts, stamps: list[Any]) -> None:
        self._file: Any = page.pdf
        self._fonts = fonts
        self._parsed: dict[int, Any] = {}  # by id; a chart may paint one form for each point
        self._worded: set[int] = set()  # the ids of the forms that have shown text
        self._repeats = [0, 0]  # of forms without text, and with it
        self.page, self._smallest = _LETTER, _SMALLEST
        with suppress(*WRONG):
            self._smallest /= max(1, page.user_unit)
            boxes = (box(each, MATRIX_IDENTITY) for each in (page.cropbox, page.mediabox))
            self.page = next((each for each in boxes if each.size), _LETTER)
        first = _State(page.get_inherited("/Resources"), self.page, Pen(fonts.of(_NO_FONT)))
        self._state = replace(first)
        self._saved: list[_State] = []
        self._forms: list[int] = []  # the ids of those that are being painted
        self._path: list[Any] = []
        self._pieces = 0  # of the path: 1 for a rectangle alone
        self._clips = False
        self._layers: list[bool] = []  # whether each open mark is in a layer that is off
        self._line, self._at = MATRIX_IDENTITY, 0.0  # its start, and how far along it the pen is
        self.shapes: list[_Shape] = []
        self.strings: list[String] = []
        self.runs: list[Run] = []  # one for each string
        self.damaged = False  # whether a part of it could not be read
        content: Any = "/Contents" in page and page["/Contents"]
        if isinstance(content, dict | list):
            self._paint(content)
        self.damaged |= content is None  # the object that it names is not in the file
        self._layers = []
        for stamp in stamps:
            with suppress(*WRONG):
                self._stamp(stamp, replace(first))

    def _stamp(self, stamp: Any, state: _State) -> None:
        """Its drawing is fitted to its place (12.5.5)."""
        form, place = stamp["/AP"]["/N"], box(stamp["/Rect"], state.matrix)
        own = box(form["/BBox"], _matrix(form, state.matrix))
        wide = (place.right - place.left) / (own.right - own.left)
        high = (place.top - place.bottom) / (own.top - own.bottom)
        state.matrix = wide, 0, 0, high, place.left - wide * own.left, place[1] - high * own[1]
        if not self._is_off(stamp):
            self._enter(form, state)

    def _is_off(self, thing: Any = ()) -> bool:
        own = "/OC" in thing and is_off(thing["/OC"], self._file.root_object)
        return own or self._layers[-1:] == [True]

    def _paint(self, content: Any) -> None:
        if id(content) in self._parsed:
            self._repeats[id(content) in self._worded] += len(self._parsed[id(content)])
        else:
            try:  # pypdf would salvage a part of a broken stream, and not say so
                with apply_configuration(zlib_maximum_recovery_input_length=0):
                    stream = ContentStream(content, self._file, "bytes")
            except LimitReachedError:
                stream, self.damaged = ContentStream(content, self._file, "bytes"), True
            self._parsed[id(content)] = stream.operations
        for operands, operator in self._parsed[id(content)]:
            follow = self._write if operator in _WRITES else self._follow
            try:
                follow(operator, operands, self._state)
            except WRONG:  # viewers skip it too
                self.damaged |= operator in _SHOWS and bool(operands)

    def _write(self, operator: bytes, operands: Any, state: _State) -> None:
        match operator:
            case b"Tj" | b"TJ":
                self._show(operands[-1], state)
            case b"BT":
                self._line, self._at = MATRIX_IDENTITY, 0
            case b"Tm":
                self._line, self._at = within(operands, MATRIX_IDENTITY), 0
            case b"Td" | b"TD":
                self._line, self._at = within((1, 0, 0, 1, *operands), self._line), 0
                if operator == b"TD":
                    state.pen = state.pen._replace(leading=-float(operands[1]))
            case b"Tf":
                state.pen = state.pen._replace(
                    font=self._fonts.of(_NO_FONT), size=float(operands[1])
                )
                font = self._fonts.of(state.resources["/Font"][operands[0]])
                state.pen = state.pen._replace(font=font)
            case b"Tz":
                state.pen = state.pen._replace(stretch=float(operands[0]) / 100)
            case _:  # to the next line, perhaps with new spacing and a string
                for setting, value in zip((b"Tw", b"Tc"), operands[:-1], strict=False):
                    self._follow(setting, [value], state)
                self._write(b"Td", (0, -state.pen.leading), state)
                if operands:
                    self._show(operands[-1], state)

    def _follow(self, operator: bytes, operands: Any, state: _State) -> None:
        match operator:
            case b"q":
                self._saved.append(replace(state))
            case b"Q":
                self._state = self._saved.pop()
            case b"cm":
                state.matrix = within(operands, state.matrix)
            case b"g" | b"rg" | b"k":
                state.plain, state.colour = True, _colour(operands)
            case b"sc" | b"scn":
                state.colour = _colour(operands) if state.plain else None
            case b"cs":
                state.plain, state.colour = False, None
                name = operands[0]
                space = name if name in _PLAIN_SPACES else state.resources["/ColorSpace"][name]
                state.plain = (space[0] if isinstance(space, list) else space) in _PLAIN_SPACES
            case b"gs":
                given = state.resources["/ExtGState"][operands[0]]
                state.alpha = state.group * float(given["/ca"]) if "/ca" in given else state.alpha
                state.blended |= given.get("/BM", "/Normal") != "/Normal"
                state.blended |= given.get("/SMask", "/None") != "/None"
                if "/Font" in given:
                    font, size = (each.get_object() for each in given["/Font"])
                    state.pen = state.pen._replace(font=self._fonts.of(font), size=float(size))
            case b"w":
                state.width = float(operands[0])
            case b"Tc" | b"Tw" | b"TL" | b"Ts" | b"Tr":
                setting: dict[str, Any] = {_SETTINGS[operator]: float(operands[0])}
                state.pen = state.pen._replace(**setting)
            case b"BMC" | b"BDC":
                self._layers.append(self._is_off())
                if operands[0] == "/OC":
                    layer = state.resources["/Properties"][operands[1]]
                    self._layers[-1] |= is_off(layer, self._file.root_object)
            case b"EMC":
                self._layers.pop()
            case b"Do":
                self._enter(state.resources["/XObject"][operands[0]], state)
            case b"INLINE IMAGE":
                self._picture(state)
            case b"sh":
                self.shapes.append(_Shape(state.clip, blended=state.blended))
            case _:
                self._trace(operator, operands, state)

    def _trace(self, operator: bytes, operands: Any, state: _State) -> None:
        """Build a path, and then paint it or clip by it."""
        if operator == b"re":
            x, y, wide, high = map(float, operands)
            area = box((x, y, x + wide, y + high), state.matrix)
            self._path += area[:2], area[2:]
            self._pieces += 1 if _is_upright(state.matrix) else 2
        elif operator in (b"m", b"l", b"c", b"v", b"y"):
            points = zip(map(float, operands[::2]), map(float, operands[1::2]), strict=True)
            self._path += (apply_matrix_pt(state.matrix, point) for point in points)
            self._pieces += 2
        elif operator in (b"W", b"W*"):
            self._clips = True
        elif operator in _FILLS or operator in _STROKES or operator == b"n":
            path, square, clips = self._path, self._pieces == 1, self._clips
            self._path, self._pieces, self._clips = [], 0, False
            area = around(path) & state.clip
            half = state.width * math.hypot(*state.matrix[:2]) / 2
            if self._is_off() or operator == b"n":
                pass
            elif operator in _FILLS and state.alpha:
                colour = None if state.blended else state.colour
                even = square and state.squared and state.alpha == 1 and bool(colour)
                self.shapes.append(_Shape(area, colour, even, blended=state.blended))
            elif half > (2 if square else 1):  # a band, which text may lie on
                self.shapes.append(_Shape(Area(*map(add, area, (-half, -half, half, half)))))
            elif operator in _STROKES and not square:
                self.shapes.append(_Shape(area))
            if clips:
                state.clip, state.squared = area, state.squared and square

    def _enter(self, thing: Any, state: _State) -> None:
        off = self._is_off(thing)
        if thing.get("/Subtype") == "/Image":
            if not off:
                self._picture(state)
            return
        if id(thing) in self._forms:
            return
        outer, inner = (state, self._saved, self._layers), replace(state)
        self._state, self._saved, self._layers = inner, [], [off]
        self._forms.append(id(thing))
        before = len(self.runs)
        try:
            inner.matrix = _matrix(thing, state.matrix)
            if "/Group" in thing:
                inner.group = state.alpha
            if "/BBox" in thing:
                inner.clip &= box(thing["/BBox"], inner.matrix)
                inner.squared &= _is_upright(inner.matrix)
            if thing.get("/Resources"):
                inner.resources = thing["/Resources"]
            worded = id(thing) in self._worded
            if id(thing) not in self._parsed or self._repeats[worded] < _MOST_REPEATS:
                self._paint(thing)
            elif worded:
                raise Unreadable("too_large", "A page of the PDF repeats its text too often.")
            else:
                self.shapes.append(_Shape(inner.clip))
        except (PyPdfError, NotImplementedError, *WRONG):
            self.damaged = True
        finally:
            self._state, self._saved, self._layers = outer
            self._forms.pop()
        if len(self.runs) > before:
            self._worded.add(id(thing))

    def _picture(self, state: _State) -> None:
        area = box((0, 0, 1, 1), state.matrix) & state.clip
        self.shapes.append(_Shape(area, picture=True, blended=state.blended))

    def _show(self, shown: Any, state: _State) -> None:
        parts, pen = shown if isinstance(shown, list) else [shown], state.pen
        run, self._at = placed(parts, pen, within(self._line, state.matrix), self._at)
        if not run.glyphs:
            return
        texts, lefts, rights = zip(
            *[x for x in run.glyphs if x[0] != " "] or run.glyphs, strict=True
        )
        left, right, (_, base, size, turn) = min(lefts), max(rights), run
        edge = min(0.15 * size, (right - left) / 4)
        area = box((left + edge, base + 0.2 * size, right - edge, base + 0.5 * size), turned(turn))
        colour = state.colour and (*state.colour[:3], state.alpha)
        if pen.mode == 3 or (pen.mode in (0, 4) and not state.alpha):
            colour = (0, 0, 0, 0)
        elif pen.mode not in (0, 4) or state.blended or pen.font.drawn:
            colour = None
        tiny = size < self._smallest and not pen.font.drawn
        lost = tiny or not state.clip.size or not area.meets(state.clip) or self._is_off()
        state.squared &= pen.mode < 4  # its glyphs clip what is painted next
        self.strings.append(String(area, colour, len(self.shapes), lost))
        self.runs.append(run)
        if self._forms and self._forms[-1] in self._worded:
            self._repeats[True] += len(run.glyphs)
        sign = len(set(texts)) == 1 and unicodedata.category(texts[0][:1] or " ") in _SIGNS
        if sign and size > 4 and not lost and (not colour or colour[3]):
            area = box((left, base, right, base + size), turned(turn))
            self.shapes.append(_Shape(area, colour))  # a disc may be the ground of a white number

    def rules(self) -> dict[int, Rules]:
        """By the turn of the text that they are level and upright for."""
        found: dict[int, Rules] = {}
        for turn in {run.turn for run in self.runs} & {0, 90, 180, 270}:
            back, (level, upright) = turned(-turn), found.setdefault(turn, Rules([], []))
            for area, *_ in self.shapes:
                if 0 <= min(area.right - area.left, area.top - area.bottom) < 2:
                    left, bottom, right, top = box(area, back)
                    if top - bottom < 2:
                        level.append((bottom, left, right))
                    else:
                        upright.append(((left + right) / 2, bottom, top))
            level.sort()
            upright.sort()
        return found


def _matrix(form: Any, outer: Matrix) -> Matrix:
    return within(form["/Matrix"], outer) if "/Matrix" in form else outer


def _is_upright(matrix: Matrix) -> bool:
    return matrix[1] == matrix[2] == 0 or matrix[0] == matrix[3] == 0


def _colour(operands: Any) -> Rgba | None:
    match [min(1.0, max(0.0, float(each))) for each in operands]:
        case [grey]:
            return grey, grey, grey, 1
        case [red, green, blue]:
            return red, green, blue, 1
        case [cyan, magenta, yellow, black]:
            light = 1 - black
            return (1 - cyan) * light, (1 - magenta) * light, (1 - yellow) * light, 1
    return None
