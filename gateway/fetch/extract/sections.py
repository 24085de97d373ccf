"""Where a text's sections begin: its headings, and the place that a URL's fragment names."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.document import Document, Section
from gateway.fetch.extract.links import one_line
from gateway.fetch.extract.parsing import parse
from gateway.fetch.extract.words import letters, unmarked

_LINE = re.compile(r"[^\n]+")
_FENCE = re.compile(r"[ >]*(?:[-*+] +|\d{1,9}[.)] +)?(`{3,}(?!.*`)|~{3,})")
_ATX = re.compile(r" {0,3}(?:(?:>|[-*+]|\d{1,9}[.)]) +){0,3}(#{1,6})[ \t]+(.*)")
_UNDERLINE = re.compile(r"\n(=|-)\1{2,}[ \t]*\r?$", re.MULTILINE)
_OWN_ID = re.compile(r"\{ ?#([^\s{}]{1,200}) ?\}")
_PAGE = re.compile(r"\[(Page \d+)\]")
_TAG = re.compile(r"<h([1-6])[\s>]", re.IGNORECASE)
_HEADINGS = "h1, h2, h3, h4, h5, h6"
_PROBES = (200, 80, 30, 12)  # letters; a long one tells a section from its line in the contents


class Heading(NamedTuple):
    """A heading, and where its line starts in the text."""

    level: int
    title: str
    offset: int


def headings(document: Document) -> list[Heading]:
    if document.format == "html":
        found = _in_markup(document.text)
    elif document.format == "text" and document.html:
        found = _in_plain(document.text, parse(document.html)[0])
    elif document.format in ("markdown", "text"):
        found = _in_markdown(document.text)
    else:
        return []
    return [heading for heading in found if heading.title]


def outline(found: list[Heading], total: int, *, whole_page: bool = False) -> list[Section]:
    """Each section runs to the next heading that is not below it."""
    sections: list[Section] = []
    ends = [total] * 7  # by level
    for level, title, offset in reversed(found):
        size = ends[level] - offset
        sections.append(
            Section(level=level, heading=title, offset=offset, chars=size, whole_page=whole_page)
        )
        ends[level:] = [offset] * (7 - level)
    return sections[::-1]


def cut_from(whole: str, kept: str) -> list[range]:
    """Where the whole page's text has runs of lines that the `kept` text lacks."""
    known = {line.strip() for line in kept.split("\n")}
    runs: list[range] = []
    goes_on = False
    for line in _LINE.finditer(whole):
        if said := line[0].strip():
            if said not in known:
                runs.append(range(runs.pop().start if goes_on else line.start(), line.end()))
            goes_on = said not in known
    return runs


def _in_markdown(text: str) -> Iterator[Heading]:
    fence = ""
    front = text.find("\n---", 3, 10_000) if text.startswith("---") else 0
    for line in _LINE.finditer(text, front + 4 if front > 0 else 0):
        start = line[0][:2000].rstrip()
        if mark := _FENCE.match(start):
            if not fence:
                fence = mark[1]
            elif mark[1].startswith(fence) and mark.end() == len(start):
                fence = ""
        elif fence:
            continue
        elif atx := _ATX.match(start):
            yield Heading(len(atx[1]), _title(atx[2].removesuffix(f" {atx[1]}")), line.start())
        elif page := _PAGE.fullmatch(start):
            yield Heading(1, page[1], line.start())
        elif (rule := _UNDERLINE.match(text, line.end())) and start[:1].isalnum():
            yield Heading(1 if rule[1] == "=" else 2, _title(start), line.start())


def _title(markdown: str) -> str:
    return one_line(unmarked(_OWN_ID.sub("", markdown)))


def _in_markup(html: str) -> Iterator[Heading]:
    for tag in _TAG.finditer(html):
        node = LexborHTMLParser(html[tag.start() : tag.start() + 2000]).css_first(_HEADINGS)
        yield Heading(int(tag[1]), one_line(node.text()) if node else "", tag.start())


def _in_plain(text: str, tree: LexborHTMLParser) -> Iterator[Heading]:
    """Plain text does not mark its headings, so they are the lines that the markup calls one."""
    levels = {letters(node.text()): int((node.tag or "h1")[1]) for node in tree.css(_HEADINGS)}
    levels.pop("", None)
    for line in _LINE.finditer(text):
        alone = not text[max(0, line.start() - 2) : line.start()].strip()
        if alone and line[0][:2] != "- " and (level := levels.get(letters(line[0][:400]))):
            yield Heading(level, one_line(line[0]), line.start())


def start_of(fragment: str, document: Document, found: list[Heading]) -> int | None:
    """The offset of what `fragment` names, if the text has it."""
    name, _, quoted = fragment.partition(":~:text=")
    name, text = unquote(name), document.text
    if document.format == "html":
        named = re.search(rf"\s(?:id|name)=[\"']?{re.escape(name)}[\"'\s>]", text)
        return max(0, text.rfind("<", 0, named.start())) if named else None
    if quoted:  # a text fragment: [prefix-,]start[,end][,-suffix]
        parts = [part for part in quoted.partition("&")[0].split(",") if not part.endswith("-")]
        if parts and (at := _Letters(text).find(letters(unquote(parts[0])))) is not None:
            return at
    if name and document.html and (at := _of_element(name, document, found)) is not None:
        return at
    for own in _OWN_ID.finditer(text):
        if own[1] == name:
            return text.rfind("\n", 0, own.start()) + 1
    # Sites make an id from a heading's words, and number the repeats. A PDF's is `page=3`.
    stem, _, repeat = name.rpartition("-")
    wanted = [(name.partition("&")[0], 0)]
    if repeat.isdecimal() and len(repeat) < 5:
        wanted.append((stem, int(repeat)))
    for slug, rank in wanted:
        key = letters(slug)
        alike = [each for each in found if letters(each.title) == key]
        if key and rank < len(alike):
            return alike[rank].offset
    return None


def is_for_scripts(fragment: str, document: Document) -> bool:
    """Whether no element has that name, though the page links to it or its scripts look for it."""
    name, html = re.escape(unquote(fragment)), document.html
    if not document.scripted or ":~:" in fragment:
        return False
    if re.search(rf"\s(?:id|name)=[\"']?{name}[\"'\s>]", html):
        return False
    return bool(re.search(rf"location\.hash|hashchange|href=[\"']?#{name}[\"'\s>]", html))


def _of_element(name: str, document: Document, found: list[Heading]) -> int | None:
    """Extraction keeps no ids, so look in the text for the words that follow the element."""
    tree, _ = parse(document.html)
    tree.strip_tags(["script", "style", "template"])
    names = (name, f"user-content-{name}")  # as GitHub writes them
    pieces: list[str] = []
    mark: int | None = None
    first: LexborNode | None = None
    for node in tree.body.traverse(include_text=True) if tree.body else ():
        if node.is_text_node and (piece := letters(node.text_content or "")):
            pieces.append(piece)
            first = node if mark is not None and first is None else first
        elif mark is None and node.is_element_node:
            named = node.id in names or (node.tag == "a" and node.attrs.get("name") in names)
            mark = len(pieces) if named else None
    if first is None:
        return None
    above = first.parent
    while above is not None and above.tag not in _HEADINGS.split(", "):
        above = above.parent
    title = letters(above.text()) if above else ""
    alike = [each.offset for each in found if title and letters(each.title) == title]
    if len(alike) == 1:
        return alike[0]
    before, after = "".join(pieces[:mark]), "".join(pieces[mark:])
    searched = _Letters(document.text)
    for probe in (after[:size] for size in _PROBES):
        # If the page repeats the words, the text must repeat them as often for the count to hold.
        rank, times = before.count(probe), searched.count(probe)
        if times and times == rank + after.count(probe):
            return searched.find(probe, rank)
        if times == 1 and len(probe) > _PROBES[2]:
            return searched.find(probe)
    twins = [node for node in tree.css(_HEADINGS) if alike and letters(node.text()) == title]
    ids = [node.mem_id for node in twins]
    return alike[ids.index(above.mem_id)] if above and alike and len(ids) == len(alike) else None


class _Letters:
    """A text's letters alone, and the way back from them to its lines."""

    def __init__(self, text: str) -> None:
        lines = list(_LINE.finditer(text))
        pieces = [letters(line[0]) for line in lines]
        self._starts = [line.start() for line in lines]
        self._ends, self._all = list(accumulate(map(len, pieces))), "".join(pieces)
        self.count = self._all.count

    def find(self, probe: str, skipped: int = 0) -> int | None:
        """The offset of the line in which a match begins."""
        at = self._all.find(probe) if probe else -1
        for _ in range(skipped):
            at = self._all.find(probe, at + len(probe))
        return None if at < 0 else self._starts[bisect_right(self._ends, at)]
