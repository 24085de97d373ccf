"""A worker's whole job: the text, what the page says of itself, and the part that was asked for."""

import json
from collections.abc import Iterator
from dataclasses import replace

from gateway.fetch.extract import sections
from gateway.fetch.extract.document import Document, Job, Section
from gateway.fetch.extract.formats import extract
from gateway.fetch.extract.passages import Searched, best
from gateway.fetch.extract.sections import Heading


def answer(job: Job, body: bytes) -> Document:
    focus = job.focus
    if query := focus.get("query"):
        from gateway.fetch.extract.discovery import discover

        return Document(json.dumps(discover(job, query, body)), "json")
    document = extract(job, body)
    if not focus or document.empty or document.wanted_sheets:
        return document
    headings, start = sections.headings(document), focus["offset"]
    if fragment := focus.get("fragment"):
        document.start = sections.start_of(fragment, document, headings)
        document.routed = document.start is None and sections.is_for_scripts(fragment, document)
    sources = searched(document, headings, start)
    if question := focus.get("find"):
        # A search from an offset goes on from one that has covered what was cut.
        document.passages = best(question, sources[:1] if start else sources, focus["room"])
    if focus.get("outline"):
        document.outline, room = [], focus["room"]
        for section in (section for source in sources for section in _sections(source)):
            if room <= 0:
                document.outline_next = None if section["whole_page"] else section["offset"]
                break
            document.outline.append(section)
            room -= len(section["heading"]) + 30  # with its numbers
    return document


def searched(document: Document, headings: list[Heading], start: int = 0) -> list[Searched]:
    """The text from `start` on, and what was cut from it."""
    sources = [Searched(document.text, headings, [range(start, len(document.text))])]
    if whole := document.whole:
        cut = sections.cut_from(whole, document.text)
        sources.append(Searched(whole, sections.headings(replace(document, text=whole)), cut, True))
    return sources


def _sections(source: Searched) -> Iterator[Section]:
    parts = source.parts[::-1]
    for each in sections.outline(source.headings, len(source.text), whole_page=source.whole_page):
        while parts and parts[-1].stop <= each["offset"]:
            parts.pop()
        if parts and each["offset"] in parts[-1]:
            yield each
