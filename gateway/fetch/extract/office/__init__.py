"""Word, Excel and PowerPoint files, as Markdown. Each library is imported on first use."""

from gateway.fetch.extract.document import Document, Job, Unreadable
from gateway.fetch.extract.office.package import Package


def read_office(job: Job, body: bytes) -> Document:
    """By what the file holds, since sites give these files one another's types."""
    package = Package(body)
    if package.kind == "word":
        from gateway.fetch.extract.office.docx import read
    elif package.kind == "xl":
        from gateway.fetch.extract.office.xlsx import read
    else:
        from gateway.fetch.extract.office.pptx import read
    document = read(job, package)
    if document.empty:
        raise Unreadable("empty", "The file has no text.")
    document.title = package.property("title") or document.title
    stated = {"author": "creator", "published": "created", "modified": "modified"}
    document.meta = {name: package.property(key) or None for name, key in stated.items()}
    return document
