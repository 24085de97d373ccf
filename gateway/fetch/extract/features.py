"""What the model is told of each block. Train it again after any change here."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy

from gateway.fetch.extract.blocks import HEADINGS, WORD, Block, Layout
from gateway.fetch.extract.forest import Array

Leanings = Mapping[str, Mapping[str, float]]  # how far a name or a word speaks for content
MOST = 0.8  # the names of an element with this much of a page tell nothing apart
_DIGITS = re.compile(r"\d\d*")  # a plain first step lets a search skip ahead
_STOPS = tuple(".!?。！？")
_SCALES = (100, 400, 1600, 6400)  # characters around a block
_TAGS = {"p": -1, "li": -2, "tr": -3, "img": -4, "button": -5, **HEADINGS}
_TOPICS = {  # what is boilerplate on one kind of page is the content of another
    name: number
    for number, names in enumerate(
        (
            "comment comments reply replies",
            "message thread topic forum answer",
            "review reviews testimonial testimonials",
            "product products",
            "faq faqs accordion <details",
            "carousel slider swiper slick slide",
            "<article entry prose",
            "<form <aside <footer <header dialog modal",
        )
    )
    for name in names.split()
}
_PROSE = 80  # characters


class Claims(NamedTuple):
    """What a page's head says of it."""

    title: str = ""
    summary: str = ""
    article: bool = False
    product: bool = False


def openings(blocks: Sequence[Block]) -> list[str]:
    """The start of each block, with every number alike."""
    return _DIGITS.sub("0", "\n".join([each.text[:160] for each in blocks]).lower()).split("\n")


def describe(layout: Layout, claims: Claims, leanings: Leanings) -> Array:
    """A row for each feature, and a column for each block."""
    return _Measures(layout).rows(claims, leanings)


class _Measures:
    """A layout as arrays, so that a sum over every box or stretch of blocks is one step."""

    def __init__(self, layout: Layout) -> None:
        self._blocks, self._boxes = blocks, boxes = layout.blocks, layout.boxes
        numbers = {box: n for n, box in enumerate(boxes)}
        self._box, self._size, self._linked, self._tag = numpy.array(
            [(numbers[b.box], b.size, b.linked, _TAGS.get(b.box.tag, 0)) for b in blocks]
        ).T
        self._parent, self._first, self._end, self._series, self._bulk = numpy.array(
            [(numbers[b.parent or b], b.first, b.end, b.series, b.size) for b in boxes]
        ).T
        self._at = at = numpy.arange(len(blocks))
        self._starts = numpy.concatenate(([0], self._size.cumsum()))
        self._total = int(self._starts[-1])
        heads = numpy.flatnonzero(self._tag > 0)
        section = heads.searchsorted(at, "right")
        self._heading = numpy.concatenate(([0], heads))[section]
        around = [self._nearest(self._bulk >= scale)[self._box] for scale in _SCALES]
        around.append(self._nearest(self._series >= 3)[self._box])
        self._around = numpy.array(around)
        # Stretches of blocks about each one: those boxes, its section, and those on each side.
        after = numpy.append(heads, len(at))[section]
        ends = numpy.minimum(at + 6, len(at))
        self._from = numpy.array([*self._first[self._around], self._heading, (at - 5).clip(0), at])
        self._to = numpy.array([*self._end[self._around], after, at + 1, ends])
        self._spanned = self._starts[self._to] - self._starts[self._from]
        paths = [0]
        for box in boxes[1:]:
            paths.append(hash((paths[numbers[box.parent or box]], box.kind)))
        self._kin = _groups([paths[n] for n in self._box.tolist()])  # blocks in like markup
        self._kin_size = numpy.bincount(self._kin, self._size)

    def rows(self, claims: Claims, leanings: Leanings) -> Array:
        blocks, size, total, at, tag = self._blocks, self._size, self._total, self._at, self._tag
        starts = openings(blocks)
        terms = list(map(WORD.findall, starts))
        title, summary = (set(WORD.findall(_DIGITS.sub("0", x.lower()))) for x in claims[:2])
        alike = Counter(shapes := [start[:60] for start in starts])
        words, titled, summed, copies, earlier, commas, stops, ends, *more = numpy.array(
            [
                (
                    len(said),
                    len(title.intersection(said)),
                    len(summary.intersection(said)),
                    alike[shape],
                    block.earlier,
                    block.text.count(","),
                    block.text.count(". "),
                    block.text.endswith(_STOPS),
                    shape.count("0"),
                    len(block.parts),
                    block.leads,
                    block.echoed,
                )
                for block, said, shape in zip(blocks, terms, shapes, strict=True)
            ]
        ).T
        linked = self._linked / size
        prose = (size - self._linked >= _PROSE) * (1 - linked) * (stops + commas + ends > 0)
        spoken = _spread(terms, leanings["words"])
        headings = [terms[n] if b.box.tag in HEADINGS else () for n, b in enumerate(blocks)]
        headed = _spread(headings, leanings["headings"])
        top = int((tag == 1).argmax()) if (tag == 1).any() else -1
        offset = self._starts[:-1]
        page = [total, len(at), claims.article, claims.product]
        page += [self._linked.sum() / total, (prose * size).sum() / total]
        return _stacked(
            *numpy.outer(page, numpy.ones(len(at))),
            *(size, linked, tag, copies, earlier, commas, stops, ends, *more),
            *(titled / words.clip(1), summed / words.clip(1), summed / (len(summary) or 1)),
            *(offset / total, total - offset - size, (offset - offset[top]) * (top >= 0)),
            *spoken,
            *_spread([(" ".join(said[:2]),) for said in terms], leanings["starts"])[1:2],
            *(spoken[1][(at - 1).clip(0)], spoken[1][numpy.minimum(at + 1, len(at) - 1)]),
            *_spread([b.box.names + b.names[:40] for b in blocks], leanings["names"]),
            *(offset - offset[self._heading], tag[self._heading], *headed[:, self._heading]),
            *(linked[self._heading], at - self._heading),
            *self._inherited(leanings, headed[1]),
            *(self._spanned[:-2] / total),
            *(self._spanned / (self._to - self._from)),
            *self._about(linked),
            *self._about(spoken[1]),
            *self._about(earlier > 0)[1:5],
            *self._about(prose),
            *self._reach(prose),
            *self._topics(),
            numpy.bincount(self._kin)[self._kin],
            self._kin_size[self._kin] / total,
        )

    def _about(self, values: Array) -> Array:
        """Their mean by size in each stretch about a block, and in its kin."""
        weighed = values * self._size
        sums = numpy.concatenate(([0], weighed.cumsum()))
        kin = numpy.bincount(self._kin, weighed) / self._kin_size
        return numpy.vstack(((sums[self._to] - sums[self._from]) / self._spanned, kin[self._kin]))

    def _reach(self, shares: Array) -> list[Array]:
        """Where a block lies from the text that `shares` counts, and from the box with most."""
        weighed = shares * self._size
        sums = numpy.concatenate(([0], weighed.cumsum()))
        held = (sums[self._end] - sums[self._first]) / (sums[-1] or 1)
        heart = numpy.flatnonzero(held > 0.6)[-1] if sums[-1] else 0
        first, end, offset = self._first[heart], self._end[heart], self._starts[:-1]
        return [
            *(sums[:-1] / (sums[-1] or 1), sums[-1] - sums[1:], *held[self._around[2:4]]),
            *(offset - self._starts[first], offset - self._starts[end]),
        ]

    def _inherited(self, leanings: Leanings, headed: Array) -> Array:
        """What a block has from the boxes above it."""
        telling = self._bulk < self._total * MOST
        low, mean, high = _spread([box.names for box in self._boxes], leanings["names"]) * telling
        opening = headed[self._first] * (self._end - self._first > 2) * telling
        least = numpy.array([low, -high, opening, -self._series * telling])
        added = numpy.array([mean, telling])
        above = self._parent
        while above.any():  # each round doubles the reach
            least = numpy.minimum(least, least[:, above])
            added, above = added + added[:, above], above[above]
        series = self._bulk[self._parent[self._around[-1]]] / self._total
        return numpy.vstack((least[:, self._box], added[:, self._box], series))

    def _topics(self) -> Array:
        """Whether a block is within each kind of element, and how much of the page is."""
        inside = numpy.zeros((len(set(_TOPICS.values())), len(self._at)))
        for box in self._boxes:
            if box.size < self._total * MOST:
                for name in _TOPICS.keys() & box.names:
                    inside[_TOPICS[name], box.span] = 1
        shares = (inside * self._size).sum(axis=1, keepdims=True) / self._total
        return numpy.vstack((inside, shares.repeat(len(self._at), axis=1)))

    def _nearest(self, fits: Array) -> Array:
        """For each box, the first from it upwards that fits, or else the region."""
        found: Array = numpy.where(fits, numpy.arange(len(fits)), self._parent)
        while ((further := found[found]) != found).any():
            found = further
        return found


def _stacked(*rows: Any) -> Array:
    return numpy.array(rows, "f4")


def _groups(keys: Iterable[Hashable]) -> Array:
    numbers: dict[Hashable, int] = {}
    return numpy.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _spread(lists: Sequence[Sequence[str]], leanings: Mapping[str, float]) -> Array:
    """The least, the mean and the most of the leanings in each list, or 0."""
    counts = numpy.fromiter(map(len, lists), int)
    found = map(leanings.get, chain.from_iterable(lists), repeat(numpy.nan))
    values = numpy.fromiter(found, float)
    known = ~numpy.isnan(values)
    values, owners = values[known], numpy.arange(len(lists)).repeat(counts)[known]
    counts = numpy.bincount(owners, minlength=len(lists))
    some = counts.nonzero()[0]
    starts = (counts.cumsum() - counts)[some]
    spread = numpy.zeros((3, len(lists)))
    spread[:, some] = (
        numpy.minimum.reduceat(values, starts),
        numpy.add.reduceat(values, starts) / counts[some],
        numpy.maximum.reduceat(values, starts),
    )
    return spread
