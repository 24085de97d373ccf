"""A worker's whole job: the text, what the page says of itself, and the part that was asked for."""

import json

from gateway.fetch.extract import passages, sections
from gateway.fetch.extract.document import Document, Job
from gateway.fetch.extract.formats import extract
from gateway.fetch.extract.meta import read_meta


def answer(job: Job, body: bytes) -> Document:
    focus = job.focus
    if query := focus.get("query"):
        from gateway.fetch.extract.discovery import discover

        return Document(json.dumps(discover(job, query, body)), "json")
    document = extract(job, body)
    if document.html:
        document.meta = read_meta(document.html, job.url)
    if not focus or document.empty:
        return document
    headings, start = sections.headings(document), focus["offset"]
    if fragment := focus.get("fragment"):
        document.start = sections.start_of(fragment, document, headings)
    if question := focus.get("find"):
        document.passages = passages.best(question, document.text, headings, start, focus["room"])
    if focus.get("outline"):
        document.outline, room = [], focus["room"]
        for section in sections.outline(
            [h for h in headings if h.offset >= start], len(document.text)
        ):
            if room <= 0:
                document.outline_next = section["offset"]
                break
            document.outline.append(section)
            room -= len(section["heading"]) + 30  # with its numbers
    return document
