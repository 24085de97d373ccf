"""A PDF's text layer, with the values of its form."""

import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError, PyPdfError
from pypdf.generic import BooleanObject, is_null_or_none

from gateway.fetch.extract.document import Document, Job, Unreadable
from gateway.fetch.extract.links import one_line, with_links
from gateway.fetch.extract.pdf.canvas import WRONG, Canvas
from gateway.fetch.extract.pdf.cells import Row, rows_of
from gateway.fetch.extract.pdf.fonts import GAP, Fonts
from gateway.fetch.extract.pdf.order import in_reading_order
from gateway.fetch.extract.pdf.strays import gathered
from gateway.fetch.extract.pdf.tables import mark_columns
from gateway.fetch.extract.pdf.unseen import is_pictured, unseen
from gateway.fetch.extract.pdf.words import Run, lines_of
from gateway.util.invisible import without_invisible

_UNMAPPED = "[Text not readable: its font does not say which letters it draws]"
_GAPS = re.compile(rf"{GAP}(?:\s*{GAP}){{2,}}")  # fewer are signs or bullets
_PRIVATE = re.compile("[\ue000-\uf8ff](?: ?[\ue000-\uf8ff]){3,}")  # fewer are bullets or icons
_LOST = "[This page is damaged and not included]"
_PARTLY_LOST = "[Part of this page is damaged and not included]"
_DAMAGE = (PyPdfError, NotImplementedError, RecursionError, AssertionError, *WRONG)
_MOST_FILES = 50
_NOTES = ("/FreeText", "/Text", "/Highlight", "/StrikeOut", "/Caret")
_STAMPS = ("/Stamp", "/Watermark")
_HIDDEN = 0b100010  # an annotation's flags Hidden and NoView (ISO 32000-1, 12.5.3)
_PASSWORD, _PUSH_BUTTON = 1 << 13, 1 << 16  # a field's flags (12.7.4)


def read_pdf(job: Job, body: bytes) -> Document:
    # pypdf would salvage the first pages of a cut file, and they would pass for all of it.
    if body.startswith(b"%PDF-") and b"%%EOF" not in body.rstrip(b"\0\r\n ")[-1024:]:
        raise Unreadable("cut_off", "The PDF ends before its end-of-file mark.")
    try:
        reader = PdfReader(io.BytesIO(body))
        if _inherited(reader.root_object, "/NeedsRendering") == BooleanObject(True):
            detail = "The PDF is an XFA form. Its pages hold only a notice for other viewers."
            raise Unreadable("unsupported_type", detail, "Download it through the proxy.")
        fonts = Fonts()
        read = [_page_text(page, fonts) for page in reader.pages]
    except FileNotDecryptedError:
        raise Unreadable("encrypted_pdf", "The PDF needs a password.") from None
    pages, hidden = [text for text, _ in read], sum(more for _, more in read)
    if _LOST in pages and set(pages) <= {_LOST, ""}:
        raise Unreadable("unreadable", "The PDF is damaged, and none of its text can be read.")
    if hidden and not any(pages):
        raise Unreadable("empty", "All the text of the PDF is hidden from people.")
    if not any(pages):
        raise Unreadable("empty", "The PDF has no text layer; it may be a scan.")
    whole = "".join("".join(pages).split())
    if whole.count(GAP) > len(whole) * 0.9:
        detail = "The PDF's fonts do not say which letters they draw, so it has no readable text."
        raise Unreadable("unreadable", detail)
    pages = [_GAPS.sub(_UNMAPPED, page).replace(GAP, "\ufffd") for page in pages]
    marked = (
        f"[Page {n}]\n\n{text or '[No text on this page]'}" for n, text in enumerate(pages, 1)
    )
    document = Document("\n\n".join(marked) if len(pages) > 1 else pages[0], "text")
    count = _inherited(reader.root_object["/Pages"], "/Count")
    if isinstance(count, int) and count > len(pages):
        document.text += f"\n\n[Only {len(pages)} of the PDF's {count} pages were found]"
    with suppress(*_DAMAGE):  # a broken list of them
        for file in itertools.islice(reader.attachment_list, _MOST_FILES):
            document.text += f"\n\n[Attached file not included: {one_line(file.name)[:80]}]"
    with_links(document, _links(reader), job)
    document.hidden_chars = hidden
    with suppress(*_DAMAGE):
        _describe(document, reader)
    return document


def _describe(document: Document, reader: PdfReader) -> None:
    if stated := reader.metadata:
        document.title = one_line(str(stated.title or ""))
        document.meta["author"] = one_line(str(stated.author or "")) or None
        for name, key in (("published", "creation_date"), ("modified", "modification_date")):
            with suppress(ValueError, TypeError, AttributeError):  # absent, or not a date
                document.meta[name] = getattr(stated, key).isoformat()


def _page_text(page: PageObject, fonts: Fonts) -> tuple[str, int]:
    text, hidden, typed = _LOST, 0, _PARTLY_LOST
    with suppress(*_DAMAGE):
        text, hidden = _seen_text(page, fonts)
    with suppress(*_DAMAGE):
        typed = _filled_in(page)
    text = f"{text}\n\n{typed}".strip()
    if text and not text.replace(_LOST, "").replace(_PARTLY_LOST, "").strip():
        return _LOST, hidden
    return text, hidden


def _seen_text(page: PageObject, fonts: Fonts) -> tuple[str, int]:
    """The text that a reader sees, and how many characters more the page holds."""
    stamps = []
    with suppress(*_DAMAGE):  # it is marked when the notes are read
        stamps = [note for note in _annotations(page) if note.get("/Subtype") in _STAMPS]
    canvas = Canvas(page, fonts, stamps)
    lost, rules = unseen(canvas), canvas.rules()

    def rows(runs: list[Run]) -> list[Row]:
        return list(rows_of(gathered(list(lines_of(runs))), rules))

    def length(lines: list[Row]) -> int:
        return len(" ".join(row.lines[0] for row in lines))

    seen = rows([run for number, run in enumerate(canvas.runs) if number not in lost])
    hidden = max(0, length(rows(canvas.runs)) - length(seen)) if lost else 0
    text = mark_columns(in_reading_order(seen))
    text = _PRIVATE.sub(lambda run: GAP * len(run[0]), text).strip()
    if canvas.damaged:
        text += f"\n{_PARTLY_LOST}"
    if text.replace(GAP, "").strip() and is_pictured(canvas):
        text += "\n[Picture not included: any text in it is not read]"
    return text, hidden


def _annotations(page: PageObject) -> Iterator[Any]:
    for reference in page.annotations or ():
        note = reference.get_object()
        if isinstance(note, dict) and not int(_inherited(note, "/F") or 0) & _HIDDEN:
            yield note


def _links(reader: PdfReader) -> Iterator[tuple[str, str]]:
    for page in reader.pages:
        with suppress(*_DAMAGE):
            for note in _annotations(page):
                if isinstance(address := _inherited(_inherited(note, "/A"), "/URI"), str):
                    yield without_invisible(address).strip().encode(errors="replace").decode(), ""


def _filled_in(page: PageObject) -> str:
    """What was typed on the page, which lies over its text layer and not in it."""
    lines: dict[str, None] = {}
    for note in _annotations(page):
        if note.get("/Subtype") in _NOTES and _inherited(note, "/Contents"):
            lines[f"Note: {note['/Contents']}"] = None
        elif note.get("/Subtype") == "/Widget" and (value := _value(note)):
            name = _inherited(note, "/TU") or _inherited(note, "/T") or "Field"
            lines[f"{one_line(str(name))}: {value}"] = None
    return "\n".join(["[Filled in on this page]", *lines]) if lines else ""


def _value(widget: Any) -> str:
    kind, value = _inherited(widget, "/FT"), _inherited(widget, "/V")
    if kind == "/Sig" or int(_inherited(widget, "/Ff") or 0) & (_PASSWORD | _PUSH_BUTTON):
        return "signed" if kind == "/Sig" and value else ""
    if kind == "/Btn":
        state = str(value or widget.get("/AS") or "/Off").lstrip("/")
        return "not ticked" if state == "Off" else f"ticked ({state})"
    options = (each.get_object() for each in _inherited(widget, "/Opt") or ())
    shown = {str(each[0]): str(each[-1]) for each in options if isinstance(each, list) and each}
    values = value if isinstance(value, list) else [value]
    return ", ".join(shown.get(each, each) for each in values if isinstance(each, str)).strip()


def _inherited(field: Any, key: str) -> Any:
    for _ in range(20):  # parents can form a loop
        if not isinstance(field, dict):
            break
        if key in field and not is_null_or_none(field[key]):
            return field[key]
        field = field.get("/Parent") and field["/Parent"]
    return None
