"""Office files and pictures made for the tests."""

import io
import zipfile

from PIL import Image

DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_NAMES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
)


def zipped(parts, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return file.getvalue()


def docx(body, prologue="", **more):
    document = f"{prologue}<w:document {_NAMES}><w:body>{body}</w:body></w:document>"
    others = {f"word/{name}.xml": f"<w:hdr {_NAMES}>{xml}</w:hdr>" for name, xml in more.items()}
    return zipped({"word/document.xml": document, **others})


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def saved(thing, *args, **options):
    thing.save(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def picture(size=(40, 30), kind="PNG", mode="RGB"):
    return saved(Image.new(mode, size), kind)
