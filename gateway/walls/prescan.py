"""The quick look that lets an ordinary page through after its first few kilobytes.

It can only say "this is plainly content". Any other page is read in full.
"""

import re

from gateway.net.codings import decode_html
from gateway.walls.abstracts import LONGEST_ABSTRACT, PAPER_MARKS
from gateway.walls.headlines import read_headline
from gateway.walls.missing import HEAD_START, MARK, declares_missing
from gateway.walls.notices import NOTICES
from gateway.walls.page import plain, unescaped
from gateway.walls.phrases import PLAIN_WORDS, normal, phrasebook
from gateway.walls.shells import UNFILLED
from gateway.walls.stand_ins import MOST_TOLD
from gateway.walls.teasers import DEMANDS, LONGEST_TEASER
from gateway.walls.thresholds import Chars, Links

_ENOUGH_PROSE = 4400  # bytes; more than a notice has, or a teaser with no mark of its own
_ENOUGH_TEXT = 6000  # of any kind, once the main heading has passed
_UNDER_HEADING = 1500  # of that, so that a short teaser has ended
_PLENTY_OF_TEXT = 16000
_SOME_TEXT = 1800  # more than an empty shell may have in its menus
_STANDS_IN = {*PLAIN_WORDS, "lapsed"}
_WITHHOLDING = {*DEMANDS, "badge"}
_NOTICES = {*NOTICES, *_WITHHOLDING}
_PASSWORD = re.compile(rb"""word(?:(?<=type=password)|(?<=type=["']password))""")  # a rarer start
_MISSING = re.compile(MARK.encode())
# From its last letters, which are rare, and only in a name for an element.
_GATE = re.compile(rb"""wall(?<=[pP]aywall|[rR]egwall)[\w -]{0,60}+["'][\s>]""")
_SCRAMBLED = b"<kAm"  # a run that starts with "<p>" in ROT47; see the signature blox-paywall
_ARTICLE = b'="article"'  # Open Graph's type
_PAPER_MARKS = [mark.encode() for mark in PAPER_MARKS]
_STRIDE, _LIGHT_BODY = 4096, 256 * 1024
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
_BLANKS = bytes.maketrans(b"\t\n\v\f\r", b" " * 5)
_SPACES = re.compile(b"  +")
_PARAGRAPH = re.compile(b"<([^<]{%d,}+)" % Chars.PARAGRAPH)
_TAG = re.compile(r"<[^<>]*+>")
_LOCKED = re.compile(rb"""isAccessibleForFree\\?"\s*+:\s*+\\?"?[Ff]alse""")
_TIER = re.compile(rb"""_tier["']\s++content=["']locked""")
_MOST_HEADLINES, _LONGEST_HEADLINE = 4, 1000
_MOST_SKIPPED = 1000  # scripts, icons and comments; this look runs on the event loop
_USUAL_START, _MOST_BRACKETS = 65536, 40_000  # each bracket starts a match
_NOT_BRACKETS = bytes(set(range(256)) - set(b"<>"))


class Prescan:
    """A running count of the text in a body's first bytes."""

    def __init__(self, content_type: str | None, at_least: int = 0) -> None:
        self.body = bytearray()
        self._content_type = content_type
        self._at_least = at_least
        self._runs: list[bytes] = []
        self._read: set[str] = set()  # headlines
        self._at = self._searched = 0  # the latter for the end of what is left open
        self._due = _STRIDE
        self._prose = self._text = self._headlines = self._skipped = 0
        self._brackets = self._uncounted = 0  # the latter is of bytes
        self._above = self._first_under = 0  # the text, and the runs, before the main heading
        self._heading_at = 0
        self._heading = self._doubt = False
        self._paid = False  # it says so at its start, and may be cut off anywhere

    def add(self, piece: bytes) -> bool:
        """Take the next piece of the decompressed body. True once it is plainly content."""
        self.body += piece
        if len(self.body) > _USUAL_START and not self._doubt:
            self._uncounted += len(piece)
            if self._brackets + self._uncounted > _MOST_BRACKETS:
                self._brackets += len(self.body[-self._uncounted :].translate(None, _NOT_BRACKETS))
                self._uncounted, self._doubt = 0, self._brackets > _MOST_BRACKETS
        if self._doubt or self._paid or len(self.body) < self._due:
            return False
        self._scan()
        # What is left open is scanned again only when it has doubled, which keeps this linear.
        self._due = len(self.body) + max(_STRIDE, len(self.body) - self._at)
        enough = _ENOUGH_TEXT if self._heading else _PLENTY_OF_TEXT
        plenty = self._prose >= _ENOUGH_PROSE or self._text >= enough
        if not plenty or self._doubt or self._prose < self._at_least:
            return False
        self._paid = self._paid or bool(_TIER.search(self.body, 0, self._heading_at or self._at))
        return not (self._paid or self._may_tease())

    def is_whole_article(self, page: bytes) -> bool:
        """Take all of a page at once. True if it is content, and no part of it is withheld."""
        if self.add(page) and self._is_longer(_ENOUGH_PROSE):
            return not self._may_withhold()
        return self._prose >= Chars.SITE_FRAME and self.has_no_notice()

    def _is_longer(self, prose: int) -> bool:
        return self._heading and sum(map(_prose_in, self._runs[self._first_under :])) >= prose

    def _may_withhold(self) -> bool:
        return self._has_gate() or not self._stated(self._runs).isdisjoint(_WITHHOLDING)

    def _may_tease(self) -> bool:
        """Whether menus or comments may have made up the amount, around a teaser."""
        long = self._prose >= _ENOUGH_PROSE
        if not long and self._awaits_article():
            return True
        under = self._runs[self._first_under :]
        if not (prose := sum(map(_prose_in, under))):
            return False
        if long and not self._has_gate():  # only a firm demand counts, and only so far in
            text = b" ".join(under)
            start = text[: len(text) - max(prose - _ENOUGH_PROSE, 0)]
            self._doubt = "paywall" in self._stated([start])
        else:
            self._doubt = not self._stated(under).isdisjoint(_WITHHOLDING)
        return self._doubt

    def _awaits_article(self) -> bool:
        begun = self._heading and self._text - self._above >= _UNDER_HEADING
        return not begun and self.body.find(_ARTICLE, 0, self._heading_at or _USUAL_START) >= 0

    def _stated(self, runs: list[bytes]) -> set[str]:
        text = unescaped(decode_html(b" ".join(runs), self._content_type))
        return phrasebook().topics_stated(normal(text))

    @property
    def is_light(self) -> bool:
        """Whether what `has_no_notice` has left to read is little enough for the event loop."""
        unread = len(self.body) - self._at
        return len(self.body) <= _LIGHT_BODY and self._text + unread <= _PLENTY_OF_TEXT

    def has_no_notice(self) -> bool:
        """At the end of a paid page, or one of menus or tiles: whether it has no notice."""
        if not self._doubt and len(self.body) >= _SOME_TEXT:
            self._scan()
        if self._paid and not self._doubt:
            return self._is_longer(max(self._at_least, LONGEST_TEASER)) and not self._may_withhold()
        if self._doubt or self._at_least or self._text < _SOME_TEXT:
            return False
        if self.body.count(b"<a ") < Links.MENU:
            return False
        if self._prose < Chars.TEASER and _PASSWORD.search(self.body):
            return False
        if self._may_be_shell() or self._is_marked():
            return False
        stated = self._stated(self._runs)
        may_stand_in = self._prose <= MOST_TOLD and not stated.isdisjoint(PLAIN_WORDS)
        return stated.isdisjoint(_NOTICES) and not may_stand_in

    def _may_be_shell(self) -> bool:
        if self._heading or self._prose > Chars.INTRODUCTION:
            return False
        if sum(run.count(b"{{") for run in self._runs) >= UNFILLED:
            return True
        return not self._prose

    def _is_marked(self) -> bool:
        """Whether its template names it as a missing page, or it may end at a paywall."""
        start = max(self.body.find(b"<body"), 0)
        if _MISSING.match(self.body, start):
            return True
        if declares_missing(self.body[:HEAD_START].decode("latin-1")):
            return True
        return bool(self._prose) and self._has_gate()

    def _has_gate(self) -> bool:
        return self._heading and bool(_GATE.search(self.body, self._heading_at))

    def _scan(self) -> None:
        body, at, visible = self.body, self._at, list[bytearray]()
        while opens := _OPENS.search(body, at):
            start, end = opens.span()
            if start > at + _SHORTEST_TEXT:
                visible.append(body[at : start + 1])
            at, name = start, opens[1].lower()
            closes = _CLOSES[name].search(body, end if end > self._searched else self._searched)
            self._skipped += 1
            if not closes or self._skipped > _MOST_SKIPPED:
                self._doubt |= self._skipped > _MOST_SKIPPED
                self._searched = len(body) - _LONGEST_CLOSE
                break
            stop, end = closes.span()
            if name == b"script":
                if body.find(b"ld+json", at, at + 200) > 0 and _LOCKED.search(body, at, stop):
                    self._paid = True
            elif name in (b"title", b"h1"):
                if name == b"h1" and not self._heading:
                    self._count(visible)
                    visible = []
                    if any(body.find(mark, 0, at) >= 0 for mark in _PAPER_MARKS):
                        self._at_least = max(self._at_least, LONGEST_ABSTRACT)
                    self._heading, self._heading_at = True, at
                    self._above, self._first_under = self._text, len(self._runs)
                self._headline(at, stop)
                if self._doubt:
                    break
            at = end - 1
        else:
            end = max(body.rfind(b"<", at), at)
            visible.append(body[at : end + 1])
            at = end
        self._at = at
        self._count(visible)

    def _count(self, visible: list[bytearray]) -> None:
        runs = _TEXT.findall(b"".join(visible))
        text = b"<".join(runs)
        if b">" in text:  # it stood in an attribute, and the tag went on
            text = b"<".join([run.rpartition(b">")[2] for run in runs])
        if not text:  # a stretch of scripts and styles
            return
        text = _SPACES.sub(b" ", text.translate(_BLANKS).strip())
        self._doubt |= _SCRAMBLED in b"<" + text
        self._runs.append(text)
        self._text += len(text) - text.count(b"<")
        self._prose += _prose_in(text)

    def _headline(self, start: int, end: int) -> None:
        self._headlines += 1
        if self._headlines > _MOST_HEADLINES or end - start > _LONGEST_HEADLINE:
            return
        text = plain(_TAG.sub("", decode_html(bytes(self.body[start:end]), self._content_type)))
        if text in self._read:  # a main heading often repeats the title
            return
        self._read.add(text)
        found = phrasebook().find(normal(text)) if len(text) <= Chars.CAPTION else []
        if any(one.topic in _STANDS_IN for one, _, _ in found):
            self._doubt = True
        elif "editorial" not in (meanings := read_headline(text)):
            self._doubt |= any(meaning.whole for meaning in meanings.values())


def _prose_in(runs: bytes) -> int:
    return sum(map(len, _PARAGRAPH.findall(b"<" + runs)))
