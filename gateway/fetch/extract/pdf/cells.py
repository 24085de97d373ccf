"""The text of a PDF's lines, cut where their words lie far apart. Formatting is spelt out."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from gateway.fetch.extract.pdf.words import LEFTWARD, SPACE, Line, Word

_GAP = 0.7  # ems between two cells that no rule parts
_MOST_RULES = 200  # that are tested for one gap or one line
# A sign may come from a font of its own.
_EXPONENT = re.compile(r"[-+\u2212\u2013]?\d|[-+\u2212\u2013]$")
_ORDINAL = re.compile(r"(?:st|nd|rd|th|er|re|ère|ème)\b", re.IGNORECASE)
_WIDE = re.compile("[\u3000-\u9fff\uff00-\uff60]")  # scripts that are spread out, without spaces
_RIGHTWARD = re.compile(r"[^\W\d_\u0590-\u08ff]")
# What keeps its order within leftward text, given a letter for each glyph's kind.
_ISLAND = re.compile(r"L(?:[^R]*[L0])?%?|%?0+(?:\.0+)*%?|.")
_MIRRORED = str.maketrans("()[]", ")(][")


class Cell(NamedTuple):
    text: str
    left: float
    right: float
    height: float


class Row(NamedTuple):
    lines: list[str]
    cells: list[Cell]
    height: float
    size: float
    turn: int


Rule = tuple[float, float, float]  # a thin line's place, and where it starts and ends


class Rules(NamedTuple):
    """A page's thin lines, sorted, as they lie for a reader of one turn."""

    level: list[Rule]
    upright: list[Rule]


def rows_of(lines: list[Line], rules: dict[int, Rules]) -> Iterator[Row]:
    """A page that is read from the right is mirrored, so that its first column comes first."""
    whole = "".join(x for line in lines for word in line.words for x in word.letters)
    leftward = _is_leftward(whole)
    for words, turn in lines:
        level, upright = rules.get(turn, Rules([], []))
        _strike(words, level)
        words = _with_fractions(words, level)
        cells = [_cell(each, leftward) for each in _parted(words, upright)]
        if leftward:
            cells = [Cell(text, -right, -left, up) for text, left, right, up in reversed(cells)]
        main = max(words[:2], key=lambda word: word.size)
        yield Row([" ".join(cell.text for cell in cells)], cells, main.height, main.size, turn)


def _parted(words: list[Word], rules: list[Rule]) -> Iterator[list[Word]]:
    cell = words[:1]
    for last, word in pairwise(words):
        between = _between(rules, last.right, word.left)
        wide = word.left - last.right > _GAP * max(word.size, last.size)
        if wide or any(bottom <= word.height <= top for _, bottom, top in between):
            yield cell
            cell = []
        cell.append(word)
    yield cell


def _between(rules: list[Rule], start: float, end: float) -> list[Rule]:
    first = bisect_left(rules, (start,))
    return rules[first : min(bisect_left(rules, (end,)), first + _MOST_RULES)]


def _strike(words: list[Word], rules: list[Rule]) -> None:
    """Marks the words that a line passes through, if it starts and ends with them."""
    height, size = words[0].height, max(word.size for word in words)
    for place, left, right in _between(rules, height, height + size):
        own = [word for word in words if left < (word.left + word.right) / 2 < right]
        if own and 0.15 < (place - own[0].height) / (own[0].size or 1) < 0.45:
            fits = max(abs(own[0].left - left), abs(own[-1].right - right)) < 0.6 * own[0].size
            if (
                fits
                and own[0].letters[0] != "~~"
                and any(map(str.isalnum, own[0].letters + own[-1].letters))
            ):
                own[0].letters.insert(0, "~~")
                own[-1].letters.append("~~")


def _with_fractions(words: list[Word], rules: list[Rule]) -> list[Word]:
    """A word over a short line and one under it become one."""
    joined = words[:1]
    for under in words[1:]:
        over, middle = joined[-1], (under.left + under.right) / 2
        if over.left < middle < over.right and any(
            abs(left + right - 2 * middle) < 1
            and right - left < over.size + max(x.right - x.left for x in (over, under))
            for _, left, right in _between(rules, under.height + under.size / 2, over.height)
        ):
            over.letters += ["/", *under.letters]
            over.height, over.spaced = (over.height + under.height) / 2, True
        else:
            joined.append(under)
    return joined


def _cell(words: list[Word], leftward: bool) -> Cell:
    letters, base = list(words[0].letters), words[0]
    for last, word in pairwise(words):
        joint = _joint(base, last, word)
        letters += [joint, *word.letters] if joint else word.letters
        if joint == " " or word.size > 0.9 * base.size:
            base = word
    text = "".join(letters)
    if LEFTWARD.search(text):
        text = _as_read(letters, leftward or _is_leftward(text))
    left, right = min(word.left for word in words), max(word.right for word in words)
    return Cell(text, left, right, words[0].height)


def _joint(base: Word, last: Word, word: Word) -> str:
    """What goes between two words. `base` is the last that was not raised or lowered."""
    size = max(last.size, word.size) or 1
    gap, step = (word.left - last.right) / size, (word.height - last.height) / size
    before, text = last.letters[-1][-1:], "".join(word.letters)
    spread = _WIDE.match(before) and _WIDE.match(text)
    if abs(step) > 0.5 and gap < 0 and word.size < 0.9 * base.size:  # one index over another
        return "^" if step > 0 else "_"
    if word.spaced or gap >= (0.5 if spread else SPACE) or gap < -0.8:
        return " "
    digits = before.isdigit() and text[:1].isdigit()
    if abs(step) > 0.1 and word.size < 0.9 * base.size:
        raised = word.height > base.height
        if before.isdigit() and text[:1].isalnum() and not _ORDINAL.match(text):
            return "^" if raised else "_"
        if raised and _EXPONENT.match(text):
            return "^"
    if digits and step > 0.25 and word.size < 1.1 * last.size:
        return "^"
    return " " if gap < -0.3 or (digits and abs(step) > 0.1) else ""


def _is_leftward(text: str) -> bool:
    count = len(LEFTWARD.findall(text))
    return bool(count) and count > len(_RIGHTWARD.findall(text))


def _as_read(letters: list[str], leftward: bool) -> str:
    """Glyphs as they lie from the left, into the order in which Arabic or Hebrew is read."""
    kinds = "".join(map(_kind, letters))

    def turned(start: int, end: int) -> str:
        islands = reversed(list(_ISLAND.finditer(kinds, start, end)))
        text = "".join("".join(letters[each.start() : each.end()]) for each in islands)
        # Some files name a bracket by its shape, and some by its meaning.
        return text.translate(_MIRRORED) if re.match(r"[^()\[\]]*[)\]].*[(\[]", text) else text

    if leftward:
        return turned(0, len(letters))
    parts = re.finditer("(R(?:[^L]*R)?)|.", kinds)
    return "".join(turned(*each.span()) if each[1] else letters[each.start()] for each in parts)


def _kind(letter: str) -> str:
    if LEFTWARD.search(letter):
        return "R"
    if letter.isalnum():
        return "0" if letter.isdigit() else "L"
    return "." if letter in ".,:/-^\u066b\u066c" else "%" if letter in "%$€£₪\u066a" else " "
