"""Where a PDF's glyphs lie (ISO 32000-1, 9.4.4), and the words and lines that they make.

A file says where to draw each glyph, and need not say where a word ends. Lines come in the
file's order.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from gateway.fetch.extract.pdf.fonts import Font

SPACE = 0.13  # ems between two words
LEFTWARD = re.compile("[\u0590-\u065f\u066d-\u06ef\u06fa-\u08ff]")  # Hebrew, Arabic and the like
_TRACKING = 0.4  # ems between the letters of a word that is spread out
_OVERLAP = 0.3  # ems by which kerning may draw a glyph over the one before
_MOST_GLYPHS = 500  # that are searched for the first print of one
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip("`´ˆ˜¯˘˙¨˚˝ˇ¸", _COMBINING, strict=True))


class Pen(NamedTuple):
    """The text state."""

    font: Font
    size: float = 12
    letter_gap: float = 0
    word_gap: float = 0
    stretch: float = 1
    leading: float = 0
    rise: float = 0
    mode: float = 0  # 3 paints nothing


Glyph = tuple[str, float, float]  # its text, its left and its right


class Run(NamedTuple):
    """One operator's glyphs, on the page as it is turned to read them."""

    glyphs: list[Glyph]
    height: float  # of the baseline
    size: float
    turn: int  # degrees


@dataclass(slots=True)
class Word:
    """Glyphs of one size on one baseline, with no space between them."""

    letters: list[str]
    left: float
    right: float
    height: float
    size: float
    spaced: bool  # whether a space is drawn before it


class Line(NamedTuple):
    words: list[Word]
    turn: int


def placed(parts: list[Any], pen: Pen, matrix: tuple[float, ...], at: float) -> tuple[Run, float]:
    """`matrix` is that of the line's start, and `at` is how far along it the pen is."""
    a, b, c, d, e, f = matrix
    font, size, stretch, sense = pen.font, pen.size, pen.stretch, 1
    e, f = e + c * pen.rise, f + d * pen.rise
    if font.vertical:
        a, b, c, d, stretch, sense = -c, -d, a, b, 1, -1
    a, b = a * stretch * size, b * stretch * size
    scale = math.hypot(a, b) or 1e-9
    turn = round(math.degrees(math.atan2(b, a))) % 360
    across, up = math.cos(math.radians(turn)), math.sin(math.radians(turn))
    start, glyphs = across * e + up * f, []
    gap = sense * pen.letter_gap / (size or 1)
    word_gap = 0 if font.composite else pen.word_gap / (size or 1)
    for part in parts:
        if not isinstance(part, bytes):
            at -= sense * part / 1000 * scale if isinstance(part, int | float) else 0
            continue
        # A short string may use the gap to step between words, but a scan's only fits its picture.
        spread = gap < 1 if pen.mode == 3 else len(part) > 3 and gap < _TRACKING
        own = gap if gap < 0 or spread else 0
        for code in font.codes(part):
            text, width = font[code]
            glyphs.append((text, start + at, start + at + (width + own) * scale))
            at += (width + gap + (word_gap if code == 32 else 0)) * scale
    tall = abs((a * d - b * c) * size) / scale * font.em
    return Run(glyphs, across * f - up * e, tall, turn), at


def lines_of(runs: Iterable[Run]) -> Iterator[Line]:
    for line in _level(runs):
        if not (words := _words(line)):
            continue
        ordered = sorted(words, key=lambda word: word.left)
        if ordered != words and (
            are_clear(ordered) or any(LEFTWARD.search(x.letters[0]) for x in words)
        ):
            words = ordered
            for word in words:
                word.spaced = False  # it was drawn after another word than it now follows
        yield Line(words, line[0].turn)


def are_clear(words: list[Word]) -> bool:
    """Where one cell runs over the next, sorting would shuffle their words."""
    return all(word.left > last.right - _OVERLAP * last.size for last, word in pairwise(words))


def _level(runs: Iterable[Run]) -> Iterator[list[Run]]:
    line: list[Run] = []
    last = base = None  # the second is the last that was no index or numerator
    for run in runs:
        if any(text.strip() for text, _, _ in run.glyphs):
            if last and base and not (_goes_on(last, run) or _is_index(base, last, run)):
                yield line
                line, base = [], None
            aside: bool = base is not None and (
                run.size < 0.9 * base.size or _is_stacked(base, run)
            )
            last, base = run, base if aside else run
        elif not (last and _goes_on(last, run)):
            continue
        line.append(run)
    yield line


def _goes_on(last: Run, run: Run) -> bool:
    step, (small, large) = abs(run.height - last.height), sorted((run.size, last.size))
    onward = run.glyphs[0][1] > last.glyphs[-1][1] - 0.1 * small
    reach = min(0.7 * large, 1.5 * small) if onward else 0.4 * small
    return run.turn == last.turn and step <= reach


def _is_index(base: Run, last: Run, run: Run) -> bool:
    """A lower index is far from the upper one, but near to the letter that has both."""
    close = run.glyphs[0][1] < last.glyphs[-1][2] + run.size
    return close and (run.size < base.size or _is_stacked(base, run)) and _goes_on(base, run)


def _is_stacked(base: Run, run: Run) -> bool:
    """A drawing's fractions are in full size, half a line above and below their whole number."""
    next_to = abs(run.glyphs[0][1] - base.glyphs[-1][2]) < 0.5 * run.size
    off = abs(run.height - base.height) > 0.25 * run.size
    return next_to and off and all(text.isdigit() for text, _, _ in run.glyphs)


def _words(line: list[Run]) -> list[Word]:
    words: list[Word] = []
    drawn: list[tuple[Glyph, float]] = []  # with its height
    word, spaced, reach = None, False, -math.inf
    for glyphs, height, size, _ in line:
        if word and abs(word.height - height) + abs(word.size - size) > 0.1 * size:
            word = None
        for number, glyph in enumerate(glyphs):
            text, left, right = glyph
            if text == " ":
                spaced = True
                continue
            if left + right < 2 * reach:
                level = [x for x, up in drawn[-_MOST_GLYPHS:] if abs(up - height) < 0.25 * size]
                if _is_repeat(glyphs, number, size, level):
                    spaced = False
                    continue
                if words and _joins_accent(words[-1], glyph):
                    continue
            reach = max(reach, right)
            drawn.append((glyph, height))
            gap = (left - word.right) / (size or 1) if word else math.inf
            if word and (abs(gap) < 0.03 if spaced else -_OVERLAP < gap < SPACE):
                word.letters.append(text)
                word.right = right
            elif word and text and abs(gap) < 1 and unicodedata.category(text[0]) == "Mn":
                word.letters.append(text)
            else:
                words.append(word := Word([text], left, right, height, size, spaced))
            spaced = False
    return words


def _is_repeat(glyphs: list[Glyph], number: int, size: float, drawn: list[Glyph]) -> bool:
    """One glyph may match by chance where a cell runs over the next, so a neighbour must too."""
    glyph = glyphs[number]
    near = [x for x in glyphs[max(0, number - 2) : number + 3] if x is not glyph and x[0] != " "]
    return _is_overprint(glyph, size, drawn[-1:]) or (
        _is_overprint(glyph, size, drawn)
        and (not near or any(_is_overprint(each, size, drawn) for each in near))
    )


def _is_overprint(glyph: Glyph, size: float, drawn: list[Glyph]) -> bool:
    """Bold type and shadows are often the same glyph again, a little to one side."""
    text, left, right = glyph
    near = min(0.4 * (right - left), 0.1 * size)
    return any(x[0] == text and abs(left - x[1]) < near and x is not glyph for x in drawn)


def _joins_accent(word: Word, glyph: Glyph) -> bool:
    """TeX draws an accent and its letter one over the other."""
    text, left, right = glyph
    accent, letter = (text, word.letters[-1]) if text in _ACCENTS else (word.letters[-1], text)
    if accent not in _ACCENTS or not letter.isalpha() or abs(right - word.right) > word.size / 2:
        return False
    word.letters[-1] = unicodedata.normalize("NFC", letter.replace("ı", "i") + _ACCENTS[accent])
    word.left, word.right = min(word.left, left), max(word.right, right)
    return True
