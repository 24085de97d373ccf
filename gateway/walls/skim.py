"""A rough reading of a body as it arrives: its text, and what its tags give away."""

import re
from functools import cached_property

from w3lib.encoding import html_body_declared_encoding

from gateway.net.codings import decode_html
from gateway.walls.abstracts import PAPER_MARKS
from gateway.walls.headlines import read_headline
from gateway.walls.page import plain
from gateway.walls.phrases import PLAIN_WORDS, normal, phrasebook
from gateway.walls.teasers import FREE, TIER
from gateway.walls.thresholds import Chars

_STANDS_IN = {*PLAIN_WORDS, "lapsed"}
_SCRAMBLED = b"\nkAm"  # a run that starts with "<p>" in ROT47; see the signature blox-paywall
_PAPER_MARKS = [mark.encode() for mark in PAPER_MARKS]
_OPENS = re.compile(  # two letters rule out most other tags
    rb"<(?=[sthSTH!][ctvieCTVIE1-])((?i:s(?:cript|tyle|vg)|t(?:itle|emplate)|h1|!--))"
)
_CLOSES = {
    name: re.compile(b"-->" if name == b"!--" else b"</" + name, re.IGNORECASE)
    for name in (b"script", b"style", b"title", b"svg", b"template", b"h1", b"!--")
}
_SHORTEST_TEXT = len(b"t>")  # with only this between two scripts, there is none
_LONGEST_CLOSE = len(b"</template")
_TEXT = re.compile(rb">\s*+([^<]++)")
_BLANKS = bytes.maketrans(b"<\t\n\v\f\r", b"\n" + b" " * 5)
_SPACES = re.compile(b"   *")  # with two to start, it passes over single ones quickly
_TAG = re.compile(r"<[^<>]*+>")
_FREE, _TIER = (re.compile(pattern.encode()) for pattern in (FREE, TIER))
_MOST_HEADLINES, _LONGEST_HEADLINE = 4, 1000
_MOST_SKIPPED = 1000  # scripts, icons and comments; a start is read on the event loop
_DECLARES_CHARSET = 4096  # bytes


class Skim:
    """A running count of the text in a body. Amounts are in bytes."""

    def __init__(self, content_type: str | None) -> None:
        self.body = bytearray()
        self._content_type = content_type
        self.runs: list[bytes] = []  # each scan's text, with a new line where a tag stood
        self.at = 0  # how far it has read
        self.prose = self.prose_under = self.text = 0  # under the main heading, if it has passed
        self.lengthy = 0  # of the prose, in runs that are surely longer than a notice
        self.heading = False  # the main heading has passed
        self.heading_at = self.above = self.first_under = 0  # the bytes, text and runs before it
        self.doubt = False  # only a full reading can tell
        self.locked = False  # its structured data says that it is not free
        self.paper = False  # it is a journal's page
        self._read: set[str] = set()  # headlines
        self._searched = 0  # for the end of what is left open
        self._headlines = self._skipped = 0

    @property
    def under(self) -> list[bytes]:
        return self.runs[self.first_under :]

    def has_paid_tier(self) -> bool:
        return b"locked" in _TIER.findall(self.body, 0, self.heading_at or self.at)

    def decoded(self, text: bytes) -> str:
        return decode_html(text, self._type)

    @cached_property
    def _type(self) -> str | None:
        """A piece of the text has no <meta> to name its character set."""
        if "charset" in (self._content_type or "").lower():
            return self._content_type
        declared = html_body_declared_encoding(bytes(self.body[:_DECLARES_CHARSET]))
        return f"text/html; charset={declared}" if declared else self._content_type

    def scan(self, most_skipped: int = _MOST_SKIPPED) -> None:
        """Read what has been added to `body`."""
        body, at, visible = self.body, self.at, list[bytearray]()
        while opens := _OPENS.search(body, at):
            start, end = opens.span()
            if start > at + _SHORTEST_TEXT:
                visible.append(body[at : start + 1])
            at, name = start, opens[1].lower()
            closes = _CLOSES[name].search(body, end if end > self._searched else self._searched)
            self._skipped += 1
            if not closes or self._skipped > most_skipped:
                self.doubt |= self._skipped > most_skipped
                self._searched = len(body) - _LONGEST_CLOSE
                break
            stop, end = closes.span()
            if name == b"script":
                if body.find(b"ld+json", at, at + 200) > 0:
                    self.locked |= b"false" in _FREE.findall(body[at:stop].lower())
            elif name in (b"title", b"h1"):
                if name == b"h1" and not self.heading:
                    self._count(visible)
                    visible = []
                    self.paper = any(body.find(mark, 0, at) >= 0 for mark in _PAPER_MARKS)
                    self.heading, self.heading_at = True, at
                    self.above, self.first_under, self.prose_under = self.text, len(self.runs), 0
                self._headline(at, stop)
                if self.doubt:
                    break
            at = end - 1
        else:
            end = max(body.rfind(b"<", at), at)
            visible.append(body[at : end + 1])
            at = end
        self.at = at
        self._count(visible)

    def _count(self, visible: list[bytearray]) -> None:
        runs = _TEXT.findall(b"".join(visible))
        text = b"<".join(runs)
        if b">" in text:  # it stood in an attribute, and the tag went on
            text = b"<".join([run.rpartition(b">")[2] for run in runs])
        if not text:  # a stretch of scripts and styles
            return
        text = _SPACES.sub(b" ", text.translate(_BLANKS).strip(b" "))
        self.doubt |= _SCRAMBLED in b"\n" + text
        self.runs.append(text)
        self.text += len(text) - len(runs) + 1
        for run in text.split(b"\n"):
            if (size := len(run)) >= Chars.PARAGRAPH:
                self.prose += size
                self.prose_under += size
                if size > Chars.NOTICE and run.isascii() and b"&" not in run:
                    self.lengthy += size

    def _headline(self, start: int, end: int) -> None:
        self._headlines += 1
        if self._headlines > _MOST_HEADLINES or end - start > _LONGEST_HEADLINE:
            return
        text = plain(_TAG.sub("", self.decoded(bytes(self.body[start:end]))))
        if text in self._read:  # a main heading often repeats the title
            return
        self._read.add(text)
        found = phrasebook().find(normal(text)) if len(text) <= Chars.CAPTION else []
        if any(one.topic in _STANDS_IN for one, _, _ in found):
            self.doubt = True
        elif "editorial" not in (meanings := read_headline(text)):
            self.doubt |= any(meaning.whole for meaning in meanings.values())
