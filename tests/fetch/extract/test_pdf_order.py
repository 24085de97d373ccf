"""A PDF's text comes in the order in which a person reads its page."""

import random

import pytest

from gateway.fetch.extract.pdf.cells import Cell, Row
from gateway.fetch.extract.pdf.order import in_reading_order
from tests.fetch.extract.test_pdf_tables import MARKED, ROWS, at, grid, lines


def story(name, left, top, count=10):
    """A paragraph's lines, and what draws them."""
    said = [f"line {n} of story {name}" for n in range(count)]
    return said, "".join(at(left, top - 12 * n, text) for n, text in enumerate(said))


@pytest.mark.parametrize("turn", ["", "0 1 -1 0 400 0 cm "], ids=["upright", "turned"])
@pytest.mark.parametrize("first", [True, False])
def test_headings_go_to_their_tables(turn, first):
    tables, headings = grid(ROWS) + grid(ROWS, top=180), at(110, 320, "May") + at(110, 200, "June")
    page = headings + tables if first else tables + headings
    assert lines(turn + page) == ["May", *MARKED, "June", *MARKED]


def test_lines_that_are_drawn_from_the_bottom():
    said = ["Ann Lee", "Dock Road", "Hull"]
    assert lines("".join(at(20, 300 - 12 * n, said[n]) for n in (2, 1, 0))) == said


def test_a_title_and_a_footer_do_not_come_between_columns():
    (one, left), (two, right) = story("A", 20, 300), story("B", 220, 300)
    page = at(20, 20, "Footer") + left + right + at(220, 330, "Title")
    assert lines(page) == ["Title", *one, *two, "Footer"]


def test_a_heading_goes_into_its_own_column():
    (a, one), (b, two) = story("A", 20, 380), story("B", 20, 230)
    (c, three), (d, four) = story("C", 220, 380), story("D", 220, 230)
    assert lines(one + two + three + four) == [*a, *b, *c, *d]
    assert lines(one + two + three + four + at(20, 250, "Next")) == [*a, "Next", *b, *c, *d]


def test_text_boxes_are_read_from_the_left_and_the_top():
    (a, one), (b, two), (c, three) = story("A", 20, 380), story("B", 220, 380), story("C", 20, 150)
    assert lines(two + one) == [*a, *b]
    assert lines(three + one + two) == [*a, *b, *c]


def test_notes_in_the_margin_and_mirrored_lines_keep_their_place():
    said, page = story("A", 120, 300)
    assert lines(page + at(20, 300, "Note")) == [*said, "Note"]
    assert lines("-1 0 0 1 400 0 cm " + page) == said


def test_turned_headings_stay_with_their_table():
    heading = "BT /F1 10 Tf 0 1 -1 0 130 315 Tm (Votes) Tj ET "
    page = at(20, 20, "Footer") + heading + at(20, 300, "Hull") + at(120, 300, "12")
    assert lines(page) == ["Votes", "Hull 12", "Footer"]


def test_a_charts_scale_is_not_mixed_with_its_labels():
    scale = "".join(at(20, 200 + 30 * n, n * 10) for n in range(3))
    assert lines(scale + at(200, 245, "Sales")) == ["0", "10", "20", "Sales"]


def test_a_charts_labels_keep_the_order_of_its_values():
    labels = "".join(at(20, 200 + 30 * n, x) for n, x in enumerate(("Hull", "Oslo", "Kiel")))
    values = "".join(at(120, 203 + 30 * n, n) for n in range(3))
    assert lines(values + labels) == ["0", "1", "2", "Hull", "Oslo", "Kiel"]


def test_columns_in_the_right_order_keep_it_wherever_their_gaps_are():
    for seed in range(300):
        chance, rows, top = random.Random(seed), [], 800
        for count in chance.choices((1, 2, 3), k=3):
            ends, width = [], 480 / count
            for left in (width * n for n in range(count)):
                height = top - chance.choice((0, 0, 12, 60))
                for _ in range(chance.randint(2, 15)):
                    cell = Cell("text", left, left + width * chance.choice((0.3, 0.9)), height)
                    rows.append(Row(["text"], [cell], height, 10, 0))
                    height -= chance.choice((12, 12, 24, 48))
                ends.append(height)
            top = min(ends) - 24
        assert in_reading_order(rows) == rows, seed


@pytest.mark.parametrize("blank", ["", " " + "_" * 20])
def test_filled_in_values_go_to_their_labels(blank):
    form = "".join(at(20, 300 - 20 * n, x + blank) for n, x in enumerate(("From:", "Via:", "To:")))
    page = form + at(20, 220, "Sign below") + at(70, 303, "Hull") + at(70, 263, "Oslo")
    said = [f"From:{blank} Hull", f"Via:{blank}", f"To:{blank} Oslo", "Sign below"]
    assert lines(page) == said


def test_values_on_one_line_go_to_a_label_each():
    page = at(20, 300, "From:") + at(20, 360, "Trip") + at(220, 300, "To:") + at(20, 200, "End")
    said = lines(page + at(70, 300, "Hull") + at(270, 300, "Oslo"))
    assert set(said) == {"Trip", "From: Hull", "To: Oslo", "End"}


def test_a_colon_takes_nothing_from_the_next_column():
    (one, left), (two, right) = story("A", 20, 300), story("B", 130, 300, 12)
    assert lines(left + at(20, 180, "as follows:") + right) == [*one, "as follows:", *two]
