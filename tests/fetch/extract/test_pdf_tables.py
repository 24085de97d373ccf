"""A value in a PDF's table stays under its heading."""

import pytest

from tests.fetch.extract.test_pdf_unseen import drawn

HEAD = ("Item", "Out", "In")
ROWS = (HEAD, ("Fee", "12", ""), ("Fee", "", "12"), ("", "7", "8"))
MARKED = ["| Item | Out | In |", "| Fee | 12 |  |", "| Fee |  | 12 |", "|  | 7 | 8 |"]


def at(x, y, text):
    return f"BT /F1 10 Tf {x} {y} Td ({text}) Tj ET "


def grid(rows, lefts=(20, 120, 220), top=300):
    return "".join(
        at(x, top - 14 * n, text)
        for n, row in enumerate(rows)
        for x, text in zip(lefts, row, strict=True)
        if text
    )


def lines(content):
    return drawn(content).text.splitlines()


@pytest.mark.parametrize("turn", ["", "0 1 -1 0 400 0 cm "], ids=["upright", "turned"])
def test_blank_cells_are_marked(turn):
    page = at(20, 320, "Statement") + grid(ROWS) + at(20, 244, "Thanks")
    assert lines(turn + page) == ["Statement", *MARKED, "Thanks"]


def test_a_row_may_be_one_operator():
    rows = "[(Item)-8000(Out)-8000(In)] TJ T* [(Fee)-17900(12)] TJ T* [(T)80(ax)-8300(7)] TJ"
    assert lines(f"BT /F1 10 Tf 14 TL 20 300 Td {rows} ET")[1:] == [MARKED[2], "| Tax | 7 |  |"]


def test_rules_part_cells_that_nearly_touch():
    rules = "41 250 .5 60 re f 60 250 .5 60 re f "
    assert lines(rules + grid(ROWS, (20, 42.5, 61.5))) == MARKED


def test_numbers_at_the_right_belong_to_the_heading_at_the_left():
    assert lines(grid([HEAD]) + grid(ROWS[1:], (20, 190, 290), 286)) == MARKED


def test_a_centred_heading_has_short_cells_and_long_ones():
    rows = grid([("Fee", "1", "2"), ("Dues for May", "", "3")], top=286)
    page = grid([HEAD], (60, 120, 220)) + rows
    assert lines(page) == [MARKED[0], "| Fee | 1 | 2 |", "| Dues for May |  | 3 |"]


def test_a_cell_of_two_lines_stays_in_its_row():
    wrapped = at(20, 286, "Harbour") + at(20, 274, "dues") + at(220, 286, "9")
    assert lines(grid([HEAD]) + wrapped)[1:] == ["| Harbour dues |  | 9 |"]


def test_a_hidden_value_leaves_a_blank():
    page = grid([HEAD, ("Fee", "", "")]) + f"1 g {at(120, 286, 'Obey')} 0 g {at(220, 286, '12')}"
    assert lines(page) == [MARKED[0], MARKED[2]]


def test_a_full_table_and_columns_of_prose_are_left_alone():
    assert lines(grid([HEAD, ("Fee", "1", "2")])) == ["Item Out In", "Fee 1 2"]
    said = [f"line {n} of the story" for n in range(32)]
    page = "".join(at(20 + n // 12 * 120, 300 - n % 12 * 12, x) for n, x in enumerate(said))
    assert lines(page) == said


def test_short_columns_of_prose_are_not_mixed():
    said = [f"line {n} of the story" for n in range(8)]
    page = "".join(at(20 + n // 3 * 120, 300 - n % 3 * 12, x) for n, x in enumerate(said))
    assert lines(page) == said


def test_justified_prose_is_no_table():
    page = grid([("one", "one", "one")], (20, 47, 74)) + grid([("one", "one")], (20, 47), 286)
    assert lines(page) == ["one one one", "one one"]


def test_a_formulas_signs_are_no_table():
    assert "|" not in "".join(lines(grid((("=", "[", "["), ("", "]", "=")))))
    assert "|" in "".join(lines(grid((("a", "[", "["), ("", "]", "=")))))


def test_a_justified_note_under_a_table_does_not_set_its_columns():
    note = grid([("one",) * 9], range(20, 263, 27), 244)
    assert lines(grid(ROWS) + note) == [*MARKED, " ".join(["one"] * 9)]


@pytest.mark.parametrize(
    "rows",
    [
        (("Out", "In"), ("12", ""), ("", "12")),
        (("Fee", "12"), ("Tax", ""), ("", "15.00"), ("Paid", "3")),
        (("Fee", "12"), ("Tax", "3"), ("", "EUR 15")),
        (("Allowed", "Forbidden"), ("Cats", "Dogs"), ("", "Goats")),
    ],
)
def test_a_blank_is_marked_in_two_columns(rows):
    assert lines(grid(rows, (20, 120))) == [f"| {left} | {right} |" for left, right in rows]


@pytest.mark.parametrize(
    "rows",
    [
        (("1.", "Moor at"), ("", "Hull"), ("2.", "Pay")),
        (("Berth", "A place to"), ("", "moor"), ("Dues", "A fee")),
        (("Founded", "in the year"), ("", "1990")),
    ],
)
def test_a_list_whose_items_run_on_is_no_table(rows):
    assert lines(grid(rows, (20, 120))) == [" ".join(row).strip() for row in rows]
