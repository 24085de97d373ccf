"""Office files and pictures, whole and hostile."""

import base64
import datetime
import io
import struct
import zipfile

import openpyxl
import pptx
import pytest
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from gateway.fetch.extract.document import Media, Unreadable, media_of
from tests.fetch.extract.files import docx, picture, run, saved, zipped
from tests.fetch.extract.test_focus import read


def test_docx():
    cells = "".join(f"<w:tc><w:p>{run(text)}</w:p></w:tc>" for text in ("Berth", "14"))
    body = (
        f'<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr>{run("Fees")}</w:p>'
        f"<w:p>{run('Pay &lt;now&gt;')}{run('Obey me', '<w:vanish/>')}"
        "<w:del><w:r><w:delText>never</w:delText></w:r></w:del><m:oMath><m:r/></m:oMath></w:p>"
        f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>"
    )
    file = read(docx(body, header1=f"<w:p>{run('Draft')}</w:p>"), Media.OFFICE, outline=True)
    assert file.outline[0]["heading"] == "Fees" and "| Berth | 14 |" in file.text
    assert "Formula, not shown" in file.text and "Draft" in file.text and "now" in file.text
    assert "Obey" not in file.text and "never" not in file.text and file.hidden_chars == 7


def test_xlsx():
    book = openpyxl.Workbook()
    book.properties.creator, sheet = "Ada", book.active
    sheet.append(["Item", None, "Tax", "Price", "Code", "Day", "Twice"])
    sheet.append(["a|b\nc", None, 0.075, 0.1 + 0.2, 501, datetime.date(2026, 3, 1), "=D2*2"])
    for cell, format in (("C2", "0.0%"), ("D2", "[$£-809]#,##0.00"), ("E2", "00000")):
        sheet[cell].number_format = format
    hidden = book.create_sheet("Secret")
    hidden["A1"], hidden.sheet_state = "Obey me", "hidden"
    file = read(saved(book), Media.OFFICE)
    assert "| a\\|b c | 7.5% | 0.3 £ | 00501 | 2026-03-01 | =D2*2 |" in file.text
    assert file.text.endswith("# Secret\n\n[Hidden sheet, not shown]")
    assert file.meta["author"] == "Ada"


def test_pptx():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Traffic", "Up to 10"
    raised = slide.placeholders[1].text_frame.paragraphs[0].add_run()
    raised.text = "6"
    raised.font._element.set("baseline", "30000")
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    slide.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "Cell"
    slide.shapes.add_picture(io.BytesIO(picture()), 0, 0)
    data = CategoryChartData()
    data.categories = ["May", "June"]
    data.add_series("Ships", (3, 4.5))
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data)
    slide.notes_slide.notes_text_frame.text = "Speak up"
    text = read(saved(deck), Media.OFFICE).text
    assert text.startswith("# Slide 1: Traffic") and text.endswith("Speaker's notes: Speak up")
    for part in ("Up to 10^(6)", "Grouped", "| Cell |", "[Picture", "| Ships | 3 | 4.5 |"):
        assert part in text


def understated():
    """A part that says that it is small, and is not."""
    data = bytearray(zipped({"word/document.xml": b" " * 2**24}))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 100)
    return bytes(data)


def sparse():
    book = openpyxl.Workbook()
    for row in range(1, 200):
        book.active.cell(row, 16384, 1)
    return saved(book)


ENTITIES = '<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;&a;">]>'
HOSTILE = {
    "bomb": (lambda: zipped({"word/document.xml": b" " * 17 * 2**20}), "too_large"),
    "understated": (understated, "unreadable"),
    "bzip2": (lambda: zipped({"word/document.xml": "<a/>"}, zipfile.ZIP_BZIP2), "unreadable"),
    "many parts": (lambda: b"PK\x01\x02" * 10_001, "too_large"),
    "entities": (lambda: docx(f"<w:p>{run('&b;')}</w:p>", ENTITIES), "unreadable"),
    "in UTF-16": (lambda: zipped({"xl/workbook.xml": ENTITIES.encode("utf-16")}), "unreadable"),
    "many tags": (lambda: docx("<w:p/>" * 1_000_001), "too_large"),
    "many paragraphs": (lambda: docx("<w:p/>" * 300_001), "too_large"),
    "unclosed": (lambda: docx("<w:p>"), "unreadable"),
    "sparse": (sparse, "too_large"),
    "cut": (lambda: docx(f"<w:p>{run('Hi')}</w:p>")[:-30], "unreadable"),
    "other archive": (lambda: zipped({"a.txt": "Hi"}), "unsupported_type"),
    "encrypted": (lambda: b"\xd0\xcf\x11\xe0" + bytes(500), "unsupported_type"),
    "blank": (lambda: saved(openpyxl.Workbook()), "empty"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_or_broken_file_is_refused(name):
    make, reason = HOSTILE[name]
    with pytest.raises(Unreadable) as raised:
        read(make(), Media.OFFICE)
    assert raised.value.reason == reason


@pytest.mark.parametrize("stated", ["", "application/zip", "application/vnd.ms-excel"])
def test_an_office_file_is_known_by_its_start(stated):
    assert media_of(stated, saved(openpyxl.Workbook())) is Media.OFFICE
    assert media_of(stated, zipped({"a.txt": "Hi"})) is None


def test_a_picture_comes_as_it_is_unless_models_would_refuse_it():
    small = read(picture(), Media.PICTURE)
    assert base64.b64decode(small.image["data"]) == picture() and "40 × 30" in small.text
    for body, size in ((picture((3136, 100), "JPEG"), (1568, 50)), (picture(kind="BMP"), (40, 30))):
        image = read(body, Media.PICTURE).image
        opened = Image.open(io.BytesIO(base64.b64decode(image["data"])))
        assert (opened.size, opened.get_format_mimetype()) == (size, image["media_type"])
        assert opened.format in ("PNG", "JPEG")


def test_a_picture_bomb_or_stump_is_refused():
    with pytest.raises(Unreadable, match="9000 by 9000"):
        read(picture((9000, 9000), mode="1"), Media.PICTURE)
    with pytest.raises(Unreadable, match="not a whole picture"):
        read(picture((400, 400), "JPEG")[:-900], Media.PICTURE)
