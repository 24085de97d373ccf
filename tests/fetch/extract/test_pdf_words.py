"""A PDF's words and numbers are those that its page shows, however the file draws them."""

import pytest
from pypdf.generic import ArrayObject, NameObject, NumberObject

from gateway.fetch.extract.document import Unreadable
from tests.fetch.extract.samples import pdf
from tests.fetch.extract.test_extract import read
from tests.fetch.extract.test_faithful import edited, entries
from tests.fetch.extract.test_pdf_tables import HEAD, MARKED, at, lines
from tests.fetch.extract.test_pdf_unseen import SCAN, array, stream


def shown(content):
    return lines(f"BT /F1 10 Tf 20 300 Td {content} ET")


def in_font(content, **font):
    def draw(writer):
        writer.pages[0]["/Resources"]["/Font"][NameObject("/F1")] = entries(**font)
        writer.pages[0].replace_contents(stream(f"BT /F1 10 Tf 20 300 Td {content} ET"))

    return read(edited(pdf(""), draw), "application/pdf").text


def meaning(letters):
    pairs = (f"<{code}> <{text.encode('utf-16-be').hex()}>" for code, text in letters.items())
    return stream(f"begincmap {len(letters)} beginbfchar\n{chr(10).join(pairs)}\nendbfchar endcmap")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("(Due 06/22/2015) Tj ET BT 20 280 Td (03/25/2016) Tj", "Due 06/22/2015\n03/25/2016"),
        ("200 0 Td (29.99) Tj -80 0 Td (5.00) Tj -120 0 Td (Total) Tj", "Total 5.00 29.99"),
        ("30 Tc (0102) Tj", "0 1 0 2"),
        ("2 Tc (2015) Tj", "2015"),
        ("[(of)-160(the)20(m)] TJ", "of them"),
        ("[(1 )278(2)] TJ", "12"),
        ("(2011) Tj .3 0 Td (2011) Tj 0 .3 Td (2011 ends) Tj", "2011 ends"),
        ("[(1)540(11)540(10)540(0)] TJ", "110"),
        ("(No. 12345) Tj 18.4 0 Td (92876) Tj", "No. 12345 92876"),
        (r"[(B\310)450(orse)] TJ", "Börse"),
        ("(in 2019.) Tj /F1 7 Tf 4 Ts (3) Tj", "in 2019.^3"),
        ("(2) Tj /F1 7 Tf 4 Ts (k) Tj", "2^k"),
        ("(2) Tj /F1 7 Tf 4 Ts (nd) Tj", "2nd"),
        ("/F1 7 Tf 4 Ts (1) Tj /F1 10 Tf 0 Ts (250) Tj", "1 250"),
        ("(3) Tj /F1 7 Tf 6 4 Td (1) Tj 0 -7.5 Td (2) Tj ET 26 302.3 3.9 .4 re f BT", "3 1/2"),
        ("(7) Tj 5.6 5 Td (1) Tj 0 -10 Td (2) Tj ET 25.6 303.5 5.5 .4 re f BT", "7 1/2"),
        ("(x) Tj /F1 7 Tf 5 4 Td (2) Tj 0 -7 Td (2) Tj", "x^2_2"),
        ("(Was 29.00 now 9) Tj ET 42 303 25 .5 re f BT", "Was ~~29.00~~ now 9"),
        ("ET .8 G 14 w 20 303 m 45 303 l S BT 20 300 Td (29.00) Tj", "29.00"),
    ],
)
def test_words_are_found_by_where_their_glyphs_lie(content, said):
    assert "\n".join(shown(content)) == said


def test_a_table_may_be_drawn_column_by_column():
    columns = zip(HEAD, ("Fee", "12", ""), ("Fee", "", "12"), ("Tax", "7", "8"), strict=True)
    cells = ((x, y, text) for x, column in enumerate(columns) for y, text in enumerate(column))
    page = "".join(at(20 + 100 * x, 300 - 14 * y, text) for x, y, text in cells if text)
    assert lines(page) == [*MARKED[:3], "| Tax | 7 | 8 |"]


def test_a_figure_goes_into_the_gap_that_was_left_for_it():
    page = at(120, 300, "8-9-22") + at(20, 200, "Thanks") + at(20, 300, "A1") + at(220, 300, "B2")
    assert lines(page) == ["A1 8-9-22 B2", "Thanks"]


def test_a_charts_scale_stays_out_of_the_prose_beside_it():
    said = ["one line of a long story"] * 3 + ["30", "20", "10"]
    page = "".join(at(20 + n // 3 * 200, 300 - n % 3 * 12, x) for n, x in enumerate(said))
    assert "story 30" not in "\n".join(lines(page))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("(ba 1,250.50 dc) Tj", "גד 1,250.50 אב"),
        ("60 0 Td (dc) Tj -30 0 Td (12/05) Tj -30 0 Td (ba) Tj", "גד 12/05 אב"),
        ("(ba \\(12\\) dc) Tj", "גד (12) אב"),
        ("(THE WORD dc ba IS 12) Tj", "THE WORD אב גד IS 12"),
    ],
)
def test_leftward_text_keeps_its_numbers(content, said):
    hebrew = meaning({"61": "א", "62": "ב", "63": "ג", "64": "ד"})
    widths = {"FirstChar": 0, "Widths": array(*[500] * 128)}
    assert in_font(content, Subtype="/TrueType", ToUnicode=hebrew, **widths) == said


def test_fonts_of_signs():
    assert in_font("(20m) Tj", Subtype="/Type1", BaseFont="/Symbol") in ("20µ", "20μ")
    private = meaning({"2d": "\uf02d", "fc": "\uf0fc"})
    assert in_font("(-5) Tj", Subtype="/TrueType", BaseFont="/SymbolMT", ToUnicode=private) == "−5"
    assert in_font("<fc> Tj", Subtype="/TrueType", BaseFont="/Wingdings", ToUnicode=private) == "✓"


def test_a_glyph_is_known_by_its_name_or_marked():
    names = entries(Differences=array(65, "/f_i", "/g12"))
    assert in_font("(Ave 2B5) Tj", Subtype="/Type1", Encoding=names) == "five 2\ufffd5"


def test_a_compact_font_has_its_own_encoding():
    def index(item):
        return bytes([0, 1, 1, 1, len(item) + 1]) + item

    start = b"\1\0\4\1" + index(b"F") + index(bytes([139 + 30, 16, 139 + 34, 15])) + index(b"minus")
    program = stream("")
    encoding, charset = b"\0\2:!", b"\0\0\x0f\1\x87"
    program.set_data(start.ljust(30) + encoding + charset)
    descriptor = entries(FontFile3=program)
    assert in_font("(!0:5) Tj", Subtype="/Type1", FontDescriptor=descriptor) == "−0.5"


def test_a_font_may_have_a_code_table_of_its_own():
    table = stream("1 begincidrange <41> <42> 7 endcidrange")
    inner = entries(Subtype="/CIDFontType2", W=array(7, ArrayObject([NumberObject(500)] * 2)))
    font = {"Encoding": table, "DescendantFonts": array(inner)}
    letters = meaning({"41": "4", "42": "2"})
    assert in_font("(A) Tj 5 0 Td (B) Tj", Subtype="/Type0", ToUnicode=letters, **font) == "42"


def composite(content, widths=(), **font):
    inner = array(entries(Subtype="/CIDFontType2", W=array(*widths)))
    font = {"Encoding": "/Identity-H", "DescendantFonts": inner, **font}
    return in_font(content, Subtype="/Type0", **font)


def test_a_fonts_codes_may_be_its_letters():
    assert composite("<015900340032> Tj", ToUnicode="/Identity-H") == "ř42"


@pytest.mark.parametrize(
    "font",
    [
        {"widths": (0, 2**31, 500)},
        {"ToUnicode": stream("begincmap 1 beginbfrange <00000000> <7fffffff> <0041> endbfrange")},
        {"Encoding": stream(f"begincidrange {'<0000> <ffff> 0 ' * 50_000} endcidrange")},
    ],
)
def test_huge_ranges_of_codes_are_not_spelt_out(font):
    with pytest.raises(Unreadable, match="which letters"):
        composite("<0041> Tj", **font)


def test_a_euro_sign_has_a_width_in_a_standard_font():
    font = {"Subtype": "/Type1", "BaseFont": "/Times-Roman", "Encoding": "/WinAnsiEncoding"}
    assert in_font(r"(\2002) Tj 10 0 Td (5,90) Tj", **font) == "€25,90"


def test_a_white_number_is_seen_on_a_drawn_disc():
    content, disc = "(o) Tj 1 g 1 0 Td /F1 6 Tf (3) Tj", meaning({"6f": "●"})
    assert "3" in in_font(content, Subtype="/TrueType", ToUnicode=disc)


def test_a_scans_numbers_are_stretched_to_fit_its_picture():
    scan = f"{SCAN} BT 3 Tr /F1 10 Tf 20 300 Td 3 Tc (No 70) Tj 4.5 Tc ( 1) Tj 0 Tc (5) Tj ET"
    assert lines(scan) == ["No 70 15"]


def test_a_space_in_a_glyphs_meaning_does_not_split_a_number():
    assert in_font("(62.6) Tj", Subtype="/TrueType", ToUnicode=meaning({"2e": " ."})) == "62.6"
