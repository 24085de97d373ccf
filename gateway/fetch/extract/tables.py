"""Tables made ready for one line to a row, with each value still under its heading."""

import sys

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.nodes import length, outermost

_PARTS = {"thead", "tbody", "tfoot", "tr", "td", "th", "caption"}
_BLOCKS = "p, div, ul, ol, li, dl, dt, dd, br, h1, h2, h3, h4, h5, h6, blockquote"
_GRIDS = "[role]:is([role=table], [role=grid], [role=treegrid]):not(table, :has(table))"
CELL_ROLES = ("cell", "gridcell", "columnheader", "rowheader")
_CELLS = ", ".join(f"[role={role}]" for role in CELL_ROLES)
_SHORT_CELL = 200  # characters
_WIDEST = 50  # columns in which spans count
_BREAK = LexborHTMLParser("<p></p>")
_Rows = list[list[LexborNode]]


def build_tables(body: LexborNode) -> None:
    """Make a real table of each that is one only by its roles."""
    create = body.parser.create_node
    for grid in outermost(body, body.css(_GRIDS)):
        rows = outermost(grid, grid.css("[role=row]"))
        cells = [outermost(row, row.css(_CELLS)) for row in rows]
        if not rows or sum(length(cell) for row in cells for cell in row) < length(grid):
            continue  # it has text that no cell would hold
        part = create("tbody")
        for given in cells:
            row = create("tr")
            for each in given:
                cell = create("th" if "header" in (each.attrs.get("role") or "") else "td")
                for name in ("colspan", "rowspan"):
                    if span := each.attrs.get(f"aria-{name}"):
                        cell.attrs[name] = span
                cell.insert_child(each)  # a copy, as those below are
                row.insert_child(cell)
            part.insert_child(row)
        (table := create("table")).insert_child(part)
        grid.replace_with(table)


def prepare_tables(region: LexborNode) -> None:
    done: set[int] = set()
    for table in region.css("table"):  # outer ones first
        if table.mem_id in done:
            continue
        rows = _rows(table)
        if table.mem_id != region.mem_id and _is_layout(table, rows):
            _label_cells(rows)
            _dissolve(table)
            continue
        for inner in reversed(table.css("table")[1:]):
            done.add(inner.mem_id)
            _run_in(inner)
        _spread(table, rows)
        for cell in (cell for row in rows for cell in row):
            _one_line(cell)


def unwrap(node: LexborNode, *, block: bool) -> None:
    if block and (gap := _BREAK.css_first("p")):
        node.insert_before(gap)
    node.unwrap(delete_empty=True)


def _parts(table: LexborNode) -> list[LexborNode]:
    parts = [table]
    for part in parts:
        if part.tag not in ("td", "th"):
            parts += [child for child in part.iter() if child.tag in _PARTS]
    return parts


def _rows(table: LexborNode) -> _Rows:
    rows = (part for part in _parts(table) if part.tag == "tr")
    return [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in rows]


def _is_layout(table: LexborNode, rows: _Rows) -> bool:
    """Whether it holds what a Markdown table, with its one line to a row, would ruin."""
    if table.attrs.get("role") == "presentation":
        return True
    if any("\n" in block.text().strip() for block in table.css("pre")):
        return True
    cells = [cell for row in rows for cell in row]
    headed = any(cell.tag == "th" for cell in cells)
    if len(table.css("table")) > 1:
        grid = sum(len(row) > 1 for row in rows) > 1
        longest = _SHORT_CELL * (5 if headed else 1)
        return not grid or any(length(cell) > longest for cell in cells)
    if headed or table.css_first("h1, h2, p + p, pre") is None:
        return False
    grid = sum(len(row) > 1 for row in rows) > 1 and table.css_first("h1, h2, pre") is None
    return not grid or any(length(cell) > _SHORT_CELL for cell in cells)


def _label_cells(rows: _Rows) -> None:
    """Without its columns, a value needs its heading beside it."""
    if len(rows) < 2 or len(rows[0]) < 2 or any(cell.tag != "th" for cell in rows[0]):
        return
    headings = [" ".join(cell.text().split())[:80] for cell in rows[0]]
    for row in (row for row in rows[1:] if len(row) == len(headings)):
        for heading, cell in zip(headings, row, strict=True):
            if heading and cell.first_child and length(cell):
                cell.first_child.insert_before(f"{heading}: ")


def _dissolve(table: LexborNode) -> None:
    for part in _parts(table):
        unwrap(part, block=True)


def _run_in(table: LexborNode) -> None:
    """A table inside a cell becomes `a, b; c, d`."""
    for number, row in enumerate(_rows(table)):
        for column, cell in enumerate(row):
            cell.insert_before(", " if column else "; " if number else " ")
    table.insert_after(" ")
    for part in _parts(table):
        part.unwrap(delete_empty=True)


def _one_line(cell: LexborNode) -> None:
    """Semicolons part a cell's items, and two numbers that would read as one."""
    if not (blocks := cell.css(_BLOCKS)):
        return
    for block in blocks:
        block.insert_before("\x1e" if block.tag == "li" else "\x1f")
        block.insert_after("\x1f")
        block.unwrap(delete_empty=True)
    last, parted, item = "", False, False
    for node in list(cell.traverse(include_text=True)):
        text = (node.text_content or "") if node.is_text_node else ""
        if text in ("\x1e", "\x1f"):
            parted, item = True, item or text == "\x1e"
            node.replace_with(" ")
        elif text.strip():
            if (item and last) or (parted and last[-1:].isdigit() and text.strip()[0].isdigit()):
                node.insert_before("; ")
            last, parted, item = text.strip(), False, False


def _spread(table: LexborNode, rows: _Rows) -> None:
    """Give each row a cell for each column. A cell that spans rows is repeated in them."""
    if table.css_first("[rowspan], [colspan]") is None:
        return
    spare = 1000 + 10 * sum(map(len, rows))  # cells that may be added
    above: dict[int, tuple[int, str]] = {}  # by column: the last row that it covers, and its text
    group = None
    for number, row in enumerate(rows):
        if (own := _group(row) or group) != group:  # a span ends with its head or its body
            above, group = {}, own
        column = 0
        for cell in [*row, None] if row else ():
            while column in above and above[column][0] >= number and spare > 0:
                filler = _cell(table, above[column][1])
                if cell:
                    cell.insert_before(filler)
                elif row[0].parent:
                    row[0].parent.insert_child(filler)
                column, spare = column + 1, spare - 1
            if cell is None:
                break
            across, down = min(_span(cell, "colspan"), _WIDEST), _span(cell, "rowspan")
            if spare <= 0 or column > _WIDEST:
                continue
            text = " ".join(cell.text(separator=" ").split()) if across * down > 1 else ""
            text = text if len(text) < _SHORT_CELL / 2 else ""
            # A cell across the whole row is a caption, and is said once.
            repeated = text if len(row) > 1 else ""
            for step in range(across):
                above[column + step] = (number + down - 1, text)
                if step:
                    cell.insert_after(_cell(table, repeated))
            column, spare = column + across, spare - across + 1


def _group(row: list[LexborNode]) -> int | None:
    part = row[0].parent.parent if row and row[0].parent else None
    return part.mem_id if part else None


def _span(cell: LexborNode, name: str) -> int:
    if name not in cell.attrs:
        return 1
    given = (cell.attrs.get(name) or "").strip()
    del cell.attrs[name]
    if (name, given) == ("rowspan", "0"):  # to the end
        return sys.maxsize
    return max(1, int(given[:5])) if given.isdecimal() else 1


def _cell(table: LexborNode, text: str) -> LexborNode:
    cell = table.parser.create_node("td")
    if text:
        cell.insert_child(text)
    return cell
