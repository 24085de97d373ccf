"""Rows of text as a Markdown table."""

from bisect import bisect_left
from collections.abc import Sequence


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the head. Rows may be short, and columns with nothing in them go."""
    used = sorted({n for row in rows for n, cell in enumerate(row) if cell})
    if not used:
        return ""
    head = [rows[0][n] if n < len(rows[0]) else "" for n in used]
    body = ([row[n] for n in used[: bisect_left(used, len(row))]] for row in rows[1:])
    return "\n".join(map(_line, (head, ["---"] * len(used), *body)))


def _line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
