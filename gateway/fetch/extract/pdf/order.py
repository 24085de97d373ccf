"""Putting a PDF's lines in the order in which they are read, where the file's plainly is not.

A page is cut along its white space: into sections from the top, or else into columns. No cut is
made where the file's order shows that the text runs on, and what is not cut keeps that order.
"""

import math
from bisect import bisect
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from gateway.fetch.extract.pdf.areas import Area, around
from gateway.fetch.extract.pdf.cells import Row

_DEEPEST = 4  # cuts within cuts
_LONGEST = 50  # paragraphs of a column that are looked back at
_LEADING = 1.5  # ems between the lines of a paragraph
_LABEL, _CELL, _TICK = 4, 7, 12  # ems up to the next of a chart's labels, a row's cells, a scale


class _Paragraph(NamedTuple):
    area: Area
    rows: list[Row]


def in_reading_order(rows: list[Row]) -> list[Row]:
    turns = Counter(row.turn for row in rows for _ in row.lines[0])
    main = max(turns, key=turns.__getitem__, default=0)
    if main == 180:  # it may be mirrored, and then its lines run the other way
        return rows
    found: list[_Paragraph] = []
    held: list[Row] = []
    for row in rows:
        held.append(row)
        if row.turn == main:
            edges = (x for cell in row.cells for x in (cell.left, cell.right))
            area = around([(x, row.height + up * row.size) for x in edges for up in (-0.1, 0.7)])
            last = found[-1].area if found else area
            under = area.left < last.right and last.left < area.right
            if under and 0 < last.bottom - area.bottom < _LEADING * row.size:
                area = around([area[:2], area[2:], last[:2], last[2:]])
                found[-1] = _Paragraph(area, found[-1].rows)
            else:
                found.append(_Paragraph(area, []))
        # A turned line goes with the paragraph before it, but not with a footer drawn first.
        if row.turn == main or len(found) > 1:
            found[-1].rows.extend(held)
            held = []
    return _ordered(found, _DEEPEST) + held


def _ordered(found: list[_Paragraph], depth: int) -> list[Row]:
    for cut in (_sections, _columns) if depth and len(found) > 1 else ():
        if len(parts := cut(found)) > 1:
            groups = ([found[n] for n in sorted(part)] for part in parts)
            return [row for group in groups for row in _ordered(group, depth - 1)]
    return [row for each in found for row in each.rows]


def _apart(spans: list[tuple[float, float]]) -> tuple[list[list[int]], dict[int, int]]:
    """The numbers of the spans in groups that a gap parts, and the group of each."""
    groups: list[list[int]] = []
    reach = -math.inf
    for n in sorted(range(len(spans)), key=spans.__getitem__):
        if not groups or spans[n][0] > reach:
            groups.append([])
        groups[-1].append(n)
        reach = max(reach, spans[n][1])
    return groups, {n: place for place, group in enumerate(groups) for n in group}


def _sections(found: list[_Paragraph]) -> list[list[int]]:
    """Bands are one section where the file goes down a column before it draws what is beside it."""
    bands, place = _apart([(-area.top, -area.bottom) for area, _ in found])
    sections: list[tuple[int, int, int]] = []  # its top band, and its first and last paragraph
    for here, band in enumerate(bands):
        start, first, last, untested = here, min(band), max(band), list(band)
        while untested:
            n, top = untested.pop(), start
            if (above := place.get(n - 1, here)) < start:
                ends = sections[bisect(sections, (above + 1,)) - 1][2] < n
                top = start if ends and n == first else above
            if (above := place.get(n + 1, here)) < top:
                beside = len(bands[place[n]]) > 1, len(bands[above]) > 1
                top = above if _climbs(found[max(0, n - _LONGEST) : n + 2], *beside) else top
            while start > top:
                start, low, high = sections.pop()
                untested += low, first
                first, last = min(first, low), max(last, high)
        sections.append((start, first, last))
    starts = [*(section[0] for section in sections), len(bands)]
    return [[n for band in bands[a:b] for n in band] for a, b in pairwise(starts)]


def _climbs(drawn: list[_Paragraph], beside_low: bool, beside_high: bool) -> bool:
    """Whether the last is read on upwards: in the next column or cell, or along a chart's side."""
    low, high = drawn[-2:]
    column = [each for each in drawn[:-1] if each.area.top <= high.area.top]
    one, other = low.rows[0], high.rows[0]
    size = max(one.size, other.size)
    step = high.area.top - low.area.bottom
    if high.area.left > low.area.right - size:
        clear = beside_high or all(area.right < high.area.left for area, _ in column)
        lines = sum(len(rows) for _, rows in column)  # one alone is a footer
        if step < _CELL * size or (clear and lines > 1):
            return True
    if not any(map(str.isalpha, one.lines[0] + other.lines[0])):
        return step < _TICK * size
    return (beside_low or beside_high) and step < _LABEL * size


def _columns(found: list[_Paragraph]) -> list[list[int]]:
    """Nothing if the file steps down into another, as in a table, or rises on, as in a chart."""
    columns, place = _apart([(area.left, area.right) for area, _ in found])
    tops = enumerate(pairwise(area.top for area, _ in found))
    steps = [(b - a, place[n] == place[n + 1]) for n, (a, b) in tops]
    rises = pairwise(up > 0 and within for up, within in steps)
    if any(up < 0 and not within for up, within in steps) or any(map(all, rises)):
        return []
    widths = [max(found[n].area.right for n in own) - found[own[0]].area.left for own in columns]
    return columns if 2 * min(widths) > max(widths) else sorted(columns, key=min)  # margin notes
