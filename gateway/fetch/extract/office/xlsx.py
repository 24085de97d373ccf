"""An Excel workbook: a table for each sheet, with the values that Excel last worked out."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from openpyxl import load_workbook

from gateway.fetch.extract.document import Document, Job, Unreadable
from gateway.fetch.extract.office.package import Package
from gateway.fetch.extract.office.tables import table

_MOST_CELLS = 2_000_000  # with the empty ones, of which a few bytes can name billions
_UNSOLVED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_LITERAL = re.compile(r'"([^"]*)"|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|\\(.)|([$£€¥₹₩])')


def read(job: Job, package: Package) -> Document:
    book = load_workbook(package.file(), read_only=True, data_only=True, keep_links=False)
    # A file that a program wrote may hold formulas that nothing has worked out yet.
    unsolved = any(map(_UNSOLVED.search, package.parts.values()))
    formulas = load_workbook(package.file(), read_only=True, keep_links=False) if unsolved else None
    parts, room, empty = [], _MOST_CELLS, True
    for sheet in book.worksheets:
        parts.append(f"# {' '.join(sheet.title.split())}")
        if sheet.sheet_state != "visible":
            parts.append("[Hidden sheet, not shown]")
            continue
        rows = []
        for cells in _rows(sheet, formulas and formulas[sheet.title]):
            if (room := room - len(cells) - 1) < 0:
                detail = f"The workbook spans more than {_MOST_CELLS} cells."
                raise Unreadable("too_large", detail, "Download it through the proxy.")
            if any(cells):
                rows.append(cells)
        parts.append(table(rows) or "[No cells with values]")
        empty &= not rows
    return Document("\n\n".join(parts), "markdown", empty=empty)


def _rows(sheet: Any, formulas: Any) -> Iterator[list[str]]:
    for each in filter(None, (sheet, formulas)):
        each.reset_dimensions()  # which files often state wrongly
    written = formulas.iter_rows(values_only=True) if formulas else None
    for row in sheet.iter_rows():
        cells = [
            "" if cell.value is None else _shown(cell.value, cell.number_format) for cell in row
        ]
        for n, formula in enumerate(next(written) if written else ()):
            if row[n].value is None and row[n].data_type == "n" and formula is not None:
                cells[n] = str(getattr(formula, "text", formula))
        yield cells


def _shown(value: object, format: str) -> str:
    """A number keeps all its digits, and takes from its format what changes its meaning."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if not isinstance(value, int | float):
        return str(value)
    if format == "General":
        return f"{value:.15g}"
    format = format.partition(";")[0]
    pattern = _LITERAL.sub("", format)
    if "%" in pattern:
        return f"{value * 100:.15g}%"
    if pattern and not pattern.strip("0") and pattern == format:  # a code, such as 00501
        return f"{value:0{len(pattern)}.15g}"
    unit = "".join(map("".join, _LITERAL.findall(format))).strip(" ()-")
    # A comma at the end divides by 1,000, and the unit then speaks of the divided number.
    return f"{value:.15g}" if pattern.rstrip().endswith(",") else f"{value:.15g} {unit}".strip()
