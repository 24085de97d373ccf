"""A PDF's broken page is named in its place, and the others are read."""

import re
import zlib

import pytest

from gateway.fetch.extract.document import Unreadable
from tests.fetch.extract.samples import pdf
from tests.fetch.extract.test_extract import read
from tests.fetch.extract.test_faithful import edited, entries
from tests.fetch.extract.test_pdf_unseen import TIDES, array, stream

LOST = "[This page is damaged and not included]"
PARTLY = "[Part of this page is damaged and not included]"


def packed(data):
    made = stream("", Filter="/FlateDecode")
    made.set_data(data)
    return made


def with_page_two(**broken):
    def change(writer):
        writer.pages[1].update(entries(**{key: make(writer) for key, make in broken.items()}))

    return read(edited(pdf("One", "Two", "Three"), change), "application/pdf").text


def around(middle):
    return f"[Page 1]\n\nOne\n\n[Page 2]\n\n{middle}\n\n[Page 3]\n\nThree"


@pytest.mark.parametrize(
    "content",
    [
        stream("BT (open"),
        stream("BI /W 1 ID"),
        stream("[" * 5000),
        stream(TIDES, Filter="/Unknown"),
        packed(b"not packed at all"),
        entries(Length=1),
    ],
    ids=["string", "picture", "nesting", "filter", "packing", "no stream"],
)
def test_a_broken_page_is_named(content):
    assert with_page_two(Contents=lambda writer: writer._add_object(content)) == around(LOST)


@pytest.mark.parametrize(
    ("before", "said"),
    [
        (rb"/Contents \d+ 0 R.*?/Contents", around(LOST)),
        (
            rb"/Kids \[ \d+ 0 R",
            "[Page 1]\n\nOne\n\n[Page 2]\n\nThree\n\n[Only 2 of the PDF's 3 pages were found]",
        ),
    ],
    ids=["content", "page"],
)
def test_so_is_one_that_is_not_in_the_file(before, said):
    data, count = re.subn(
        rb"(?s)(%s) (\d+) 0 R" % before,
        lambda found: b"%s %s9 0 R" % (found[1], found[2]),
        pdf("One", "Two", "Three"),
        count=1,
    )
    assert count and read(data, "application/pdf").text == said


def test_what_is_left_of_a_page_is_read():
    packer = zlib.compressobj()
    data = packer.compress(f"{TIDES} ".encode()) + packer.flush(zlib.Z_FULL_FLUSH) + b"\xff" * 30
    text = with_page_two(Contents=lambda writer: writer._add_object(packed(data)))
    assert text == around(f"Tides\n{PARTLY}")


def test_broken_notes_leave_the_pages_text():
    notes = array(entries(Subtype="/Text", F="/Odd"))
    assert with_page_two(Annots=lambda _: notes) == around(f"Two\n\n{PARTLY}")


def test_a_file_with_no_readable_page_is_refused():
    with pytest.raises(Unreadable, match="none of its text") as refused:
        read(pdf("(open", ""), "application/pdf")
    assert refused.value.reason == "unreadable"
