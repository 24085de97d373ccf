"""Marking the columns of a PDF's table where it has blank cells, so that no value changes column.

The text keeps its order. A table is a run of its lines whose wide gaps lie one above another.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from gateway.fetch.extract.pdf.cells import Cell, Row

_WORD = re.compile(r"\w")
_FIGURE = re.compile(r"(?:[A-Z]{3} )?\W*\d[\d\W]*(?:[^\W\d]{1,3})?")  # with its currency or unit
_LABEL = re.compile(r"[^\W\d]{2}(?![.)])")  # not a bullet, or the number of an item
_PITCH = 3  # ems between two rows; the number of a page lies lower
_LEVEL = 0.7  # ems within which two baselines are of one row
_APART = 4  # ems between the lines of two tables
_TALLEST = 8  # lines of one row
_WIDEST = 60  # columns
_PROSE = 40  # characters; columns that are all wider than this are those of a text

_Span = tuple[float, float]


def mark_columns(lines: list[Row]) -> str:
    written: list[str] = []
    for block in _blocks(_rows(lines)):
        written += _as_table(block) or (line for row in block for line in row.lines)
    return "\n".join(written)


def _rows(lines: list[Row]) -> list[Row]:
    """After a cell of several lines, the text goes back up for the next cell of its row."""
    rows: list[Row] = []
    for line in lines:
        beside = max((_beside(cell, line.size, rows) for cell in line.cells[:_WIDEST]), default=0)
        parts = [*rows[len(rows) - beside :], line]
        if beside and sum(len(part.lines) for part in parts) <= _TALLEST * _WIDEST:
            cells = _stacked([cell for part in parts for cell in part.cells])
            said = [each for part in parts for each in part.lines]
            rows[-beside:] = [Row(said, cells, parts[0].height, line.size, line.turn)]
        else:
            rows.append(line)
    return rows


def _beside(cell: Cell, size: float, rows: list[Row]) -> int:
    """How many of the last rows lie to its left, and no higher."""
    count = 0
    for row in reversed(rows[-_TALLEST:]):
        level = row.height < cell.height + _LEVEL * size
        if not (row.cells and level and row.cells[-1].right <= cell.left):
            break
        count += 1
    return count


def _stacked(cells: list[Cell]) -> list[Cell]:
    joined: list[Cell] = []
    for cell in cells:
        while joined and cell.left < joined[-1].right:
            text, left, right, height = joined.pop()
            span = min(left, cell.left), max(right, cell.right)
            cell = Cell(f"{text} {cell.text}", *span, height)
        joined.append(cell)
    return joined


def _blocks(rows: list[Row]) -> Iterator[list[Row]]:
    """Runs of rows that may be one table. A line that spans two of its cells ends one."""
    block: list[Row] = []
    fullest: list[_Span] = []
    for row in rows:
        last = block[-1] if block else row
        near = 0 < last.height - row.height < (_APART + 1.2 * (len(last.lines) - 1)) * row.size
        fits = len(row.cells) > 1 or all(len(_met(cell, fullest)) < 2 for cell in row.cells)
        if not (near and fits and 1 < len(fullest) <= _WIDEST and row.cells):
            yield block
            block, fullest = [], []
        block.append(row)
        if len(row.cells) > len(fullest):
            fullest = [cell[1:3] for cell in row.cells]
    yield block


def _met(cell: Cell, columns: list[_Span]) -> list[int]:
    return [n for n, (left, right) in enumerate(columns) if cell.left < right and left < cell.right]


def _as_table(block: list[Row]) -> list[str] | None:
    """None unless it is a table with a blank cell."""
    worded = any(_WORD.search(cell.text) for row in block for cell in row.cells)
    if not worded or all(map(_is_justified, block)):  # a formula's brackets, or prose
        return None
    if not (columns := _columns(block)):
        return None
    places = [_places(row, columns) for row in block]
    places = _under_headings(places, len(columns))
    used = sorted({n for row in places for n in row})
    grid = [row for row in places if len(row) > 1]
    if len(grid) < max(1, sum(len(row.cells) > 1 for row in block) * 0.7):
        return None
    if len(used) < 3 or len(grid) < 2:
        blank = _has_lone_value(block, places)
    else:  # the last may be the page's number
        indented = any(row[:1] > used[:1] for row in places[:-1])
        blank = indented or any(len(row) < len(used) for row in grid)
    sizes = sorted(len(cell.text) for row in block for cell in row.cells)
    if not blank or max(map(len, grid)) < len(used) - 1 or sizes[len(sizes) // 2] > _PROSE:
        return None
    written = []
    last = max(n for n, row in enumerate(places) if len(row) > 1 or row[:1] > used[:1])
    for number, (row, own) in enumerate(zip(block, places, strict=True)):
        if own and number <= last:
            said = {
                n: cell.text.replace("|", "\\|") for n, cell in zip(own, row.cells, strict=True)
            }
            written.append("| " + " | ".join(said.get(n, "") for n in used) + " |")
        else:
            written += row.lines
    return written


def _has_lone_value(block: list[Row], places: list[list[int]]) -> bool:
    """Whether a value has nothing at its left, and does not just run on as a list's item does."""
    rows = [row.cells for row, own in zip(block, places, strict=True) if own]
    lone = [
        row.cells[0].text
        for (above, row), own in zip(pairwise(block), places[1:], strict=True)
        if len(own) == 1 and own[0] and above.height - row.height < _PITCH * row.size
    ]
    labels = [bool(_LABEL.search(cells[0].text)) for cells in rows if len(cells) > 1]
    if any(map(_FIGURE.fullmatch, lone)):
        return any(labels) and sum(bool(_FIGURE.fullmatch(cells[-1].text)) for cells in rows) > 1
    return bool(lone) and len(labels) > 1 and all(labels) and all(x[:1].isupper() for x in lone)


def _is_justified(row: Row) -> bool:
    """A narrow column of prose can have wide spaces, but those of a line are all alike."""
    gaps = [(after.left - cell.right) / (row.size or 1) for cell, after in pairwise(row.cells)]
    return not gaps or (max(gaps) < 2 and max(gaps) - min(gaps) < 0.1)


def _columns(block: list[Row]) -> list[_Span]:
    """The fullest rows come first, so that a heading over two columns does not join them."""
    columns: dict[_Span, set[int]] = {}  # with the rows that have a cell in it
    # A justified note under the table may have more gaps than any row.
    order = sorted(enumerate(block), key=lambda each: (_is_justified(each[1]), -len(each[1].cells)))
    for number, row in order:
        if len(row.cells) < 2:  # such as a page's number, or the bracket that ends a listing
            break
        if 0 < len(columns) < len(row.cells) and _is_justified(row):
            continue
        if max(len(columns), len(row.cells)) > _WIDEST:
            return []
        spans = list(columns)
        met = [[spans[n] for n in _met(cell, spans)] for cell in row.cells]
        taken = [span for own in met for span in own]
        if len(set(taken)) < len(taken) or not all(_are_one(own, columns) for own in met):
            continue
        for cell, own in zip(row.cells, met, strict=True):
            rows = max(held := [{number}, *map(columns.pop, own)], key=len)
            rows.update(*(each for each in held if each is not rows))
            lefts, rights = zip(cell[1:3], *own, strict=True)
            columns[min(lefts), max(rights)] = rows
    return sorted(columns)


def _are_one(spans: list[_Span], columns: dict[_Span, set[int]]) -> bool:
    """A centred heading may lie beside its column's short cells, until a long one meets both."""
    if len(spans) != 2:
        return len(spans) < 2
    lone, other = sorted((columns[span] for span in spans), key=len)
    return len(lone) == 1 and lone.isdisjoint(other)


def _places(row: Row, columns: list[_Span]) -> list[int]:
    """Each cell's column, or nothing unless each has one of its own."""
    met = [_met(cell, columns) for cell in row.cells]
    own = [each[0] for each in met if len(each) == 1]
    return own if len(set(own)) == len(met) else []


def _under_headings(places: list[list[int]], count: int) -> list[list[int]]:
    """A heading at the left of a wide column need not lie over the numbers at its right."""
    head = next((row for row in places if row), [])
    body = {n for row in places if row is not head for n in row}
    unheaded, moved = set(range(1, count)) - set(head), {}
    for lone in (n for n in head if n not in body):
        if (beside := next((n for n in (lone + 1, lone - 1) if n in unheaded), None)) is not None:
            unheaded.remove(beside)
            moved[lone] = beside
    return [[moved.get(n, n) for n in row] for row in places]
