"""Putting back into its line what a PDF draws apart from it, such as a column of amounts."""

import re
from bisect import bisect_left, insort
from itertools import filterfalse, groupby, pairwise

from gateway.fetch.extract.pdf.words import Line, Word, are_clear

_LEVEL = 0.2  # ems within which two baselines are one
_MOST_LINES = 30  # on one baseline
_MOST_WORDS = 60  # of a line that takes others in
_PROSE = 5  # words in a row
_TYPED = 0.5  # ems by which a filled-in value may miss its baseline
_FIELD = 15  # ems from a label to its value
_BLANK = re.compile(r"(?:_{3}|\.{4})$")
_WRAPPED = 8  # lines that a label may take before the next cell of its row is drawn


def gathered(lines: list[Line]) -> list[Line]:
    page = _Page(lines)
    for figures, group in groupby(range(len(lines)), key=page.figures.__getitem__):
        if figures:
            page.take_column(numbers := list(group))
            for number in numbers:
                page.fill_gap(number)
    starts = [n for n in range(len(lines)) if not (n and _heads(*lines[n - 1 : n + 1]))]
    for start, end in pairwise([*starts, len(lines)]):
        page.fill_in([n for n in range(start, end) if n not in page.moved])
    return [line for number, line in enumerate(lines) if number not in page.moved]


class _Page:
    """Lines by their numbers. Those without a letter are figures, and the rest are labels."""

    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        self.figures = [
            not any(x.isalpha() for word in words for x in word.letters) for words, _ in lines
        ]
        self._levels = sorted(
            (x.turn, _main(x).height, n) for n, x in enumerate(lines) if not self.figures[n]
        )
        self.moved: set[int] = set()

    def take_column(self, numbers: list[int]) -> None:
        """Figures go to their labels, and so does the heading that is drawn before them."""
        labels = {n: label for n in numbers if (label := self._label(n)) is not None}
        own, head = set(labels.values()), numbers[0] - 1
        prose = sum(_is_prose(self._lines[n].words) for n in own)
        if 2 * prose >= len(own) or 2 * len(labels) < len(numbers):
            return
        if head >= 0 and head not in own and len(own) > 1 and _heads(*self._lines[head : head + 2]):
            labels |= {} if (label := self._label(head)) is None else {head: label}
        if len(own) > 2 or head in labels or not 0 <= head - min(own) < _WRAPPED:
            for number, label in labels.items():
                self._join(label, number)

    def fill_gap(self, number: int) -> None:
        """Figures go into a gap that a line has left for them."""
        if number not in self.moved and (label := self._label(number)) is not None:
            own, other = self._lines[number].words[-1], self._lines[label].words[-1]
            if own.right < other.right:
                self._join(label, number)

    def fill_in(self, numbers: list[int]) -> None:
        """A form's values go to their labels. Of a column of prose, few lines would have one."""
        labels = {n: own for n in numbers if (own := self._prompts(n))}
        for number, own in labels.items() if 2 * len(labels) > len(numbers) else ():
            self.moved.add(number)
            for word, label in zip(self._lines[number].words, own, strict=True):
                insort(self._lines[label].words, word, key=lambda each: each.left)

    def _prompts(self, number: int) -> list[int]:
        """For each word, the line whose colon or blank is the last thing before it."""
        value = self._lines[number].words
        beside = [(x, n) for n in self._beside(number, _TYPED) for x in self._lines[n].words]
        beside.sort(key=lambda each: each[0].left)
        places = [bisect_left(beside, x.left, key=lambda each: each[0].left) for x in value]
        if not all(places) or any(map(_is_prompt, value)):
            return []
        words, labels = zip(*(beside[place - 1] for place in places), strict=True)
        near = value[0].left < words[0].right + _FIELD * words[0].size
        return list(labels) if near and all(map(_is_prompt, words)) else []

    def _label(self, number: int) -> int | None:
        """The nearest that starts to its left."""
        left = self._lines[number].words[0].left
        lefts = {n: self._lines[n].words[0].left for n in self._beside(number)}
        return max((n for n in lefts if lefts[n] < left), key=lefts.__getitem__, default=None)

    def _beside(self, number: int, level: float = _LEVEL) -> list[int]:
        """The labels on its baseline that have room for it."""
        line, found = self._lines[number], []
        main = _main(line)
        first, last = (
            bisect_left(self._levels, (line.turn, main.height + step * main.size))
            for step in (-level, level)
        )
        for *_, other in self._levels[first : min(last, first + _MOST_LINES)]:
            words = self._lines[other].words + line.words
            if (
                other != number
                and other not in self.moved
                and len(words) <= _MOST_WORDS
                and are_clear(sorted(filterfalse(_is_blank, words), key=lambda word: word.left))
            ):
                found.append(other)
        return found

    def _join(self, host: int, number: int) -> None:
        self.moved.add(number)
        for word in self._lines[number].words:
            insort(self._lines[host].words, word, key=lambda each: each.left)


def _main(line: Line) -> Word:
    return max(line.words, key=lambda word: word.size)


def _is_blank(word: Word) -> bool:
    return bool(_BLANK.search("".join(word.letters[-4:])))


def _is_prompt(word: Word) -> bool:
    return word.letters[-1] in (":", "\uff1a") or _is_blank(word)


def _is_prose(words: list[Word]) -> bool:
    last = words[-_PROSE:]
    filled = sum(word.right - word.left + 0.5 * word.size for word in last)
    return len(last) == _PROSE and last[-1].right - last[0].left < filled


def _heads(above: Line, line: Line) -> bool:
    main = _main(line)
    over = above.words[0].left < line.words[-1].right and line.words[0].left < above.words[-1].right
    return over and 0 < _main(above).height - main.height < 3 * main.size
