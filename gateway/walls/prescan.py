"""The quick look that spares an ordinary page the full reading.

It can only say "this is plainly content": of a page's start, and then of its rest.
Any other page is read in full.
"""

import re

from gateway.walls.abstracts import LONGEST_ABSTRACT
from gateway.walls.missing import HEAD_START, MARK, declares_missing
from gateway.walls.notices import NOTICES
from gateway.walls.page import unescaped
from gateway.walls.phrases import PLAIN_WORDS, normal, phrasebook
from gateway.walls.shells import UNFILLED
from gateway.walls.skim import Skim
from gateway.walls.stand_ins import MOST_TOLD
from gateway.walls.teasers import DEMANDS, LONGEST_TEASER
from gateway.walls.thresholds import Chars, Links

_ENOUGH_PROSE = 4400  # bytes; more than a notice has, or a teaser with no mark of its own
_ENOUGH_TEXT = 6000  # of any kind, once the main heading has passed
_UNDER_HEADING = 1500  # of that, so that a short teaser has ended
_PLENTY_OF_TEXT = 16000
_BOOK = 400_000  # the full reading would not reach the end of so much text either
_SOME_TEXT = 1800  # more than an empty shell may have in its menus
_WITHHOLDING = {*DEMANDS, "badge"}
_NOTICES = {*NOTICES, *_WITHHOLDING}
_PASSWORD = re.compile(rb"""word(?:(?<=type=password)|(?<=type=["']password))""")  # a rarer start
_MISSING = re.compile(MARK.encode())
# From its last letters, which are rare, and only in a name for an element.
_GATE = re.compile(rb"""wall(?<=[pP]aywall|[rR]egwall)[\w -]{0,60}+["'][\s>]""")
_ARTICLE = b'="article"'  # Open Graph's type
_STRIDE, _LONG_STRIDE, _LIGHT_BODY = 4096, 65536, 256 * 1024
_USUAL_START, _MOST_BRACKETS = 65536, 40_000  # each bracket starts a match
_QUICK_BRACKETS, _MOST_SKIPPED_IN_ALL = 8000, 20_000  # for the rest of a page
_NOT_BRACKETS = bytes(set(range(256)) - set(b"<>"))


class Prescan:
    """Whether the text of a body, so far, leaves any doubt."""

    def __init__(self, content_type: str | None, at_least: int = 0) -> None:
        self._skim = Skim(content_type)
        self.body = self._skim.body
        self._wanted = at_least
        self._due = _STRIDE
        self._brackets = self._uncounted = 0  # the latter is of bytes
        self._tiered = False
        self._told: set[str] = set()  # the topics of the text that has been searched
        self._searched = (0, 0)  # the run where that text starts, and its length

    @property
    def _paid(self) -> bool:
        """It says so, and may be cut off anywhere."""
        return self._skim.locked or self._tiered

    @property
    def _at_least(self) -> int:
        return max(self._wanted, LONGEST_ABSTRACT * self._skim.paper)

    def add(self, piece: bytes) -> bool:
        """Take the next piece of the decompressed body. True once it is plainly content."""
        skim = self._skim
        self.body += piece
        if len(self.body) > _USUAL_START and not skim.doubt:
            self._uncounted += len(piece)
            if self._brackets + self._uncounted > _MOST_BRACKETS:
                self._brackets += _brackets_in(self.body[-self._uncounted :])
                self._uncounted, skim.doubt = 0, self._brackets > _MOST_BRACKETS
        if skim.doubt or self._paid or len(self.body) < self._due:
            return False
        skim.scan()
        # What is left open is scanned again only when it has doubled, which keeps this linear.
        self._due = len(self.body) + max(_STRIDE, len(self.body) - skim.at)
        enough = _ENOUGH_TEXT if skim.heading else _PLENTY_OF_TEXT
        plenty = skim.prose >= _ENOUGH_PROSE or skim.text >= enough
        if not plenty or skim.doubt or skim.prose < self._at_least:
            return False
        self._tiered = skim.has_paid_tier()
        return not (self._paid or self._may_tease())

    def read_on(self, rest: bytes | bytearray) -> None:
        """Take all that follows a start that is plainly content."""
        for at in range(0, len(rest), _LONG_STRIDE):  # no one search may hold the GIL for long
            self.body += rest[at : at + _LONG_STRIDE]
            if not self._skim.doubt and self._skim.text <= _BOOK:
                self._skim.scan(_MOST_SKIPPED_IN_ALL)

    @property
    def is_long_article(self) -> bool:
        return self._is_longer(max(self._at_least, _ENOUGH_PROSE))

    def ends_as_content(self) -> bool:
        """After `read_on`: whether the whole page bears out its start."""
        skim = self._skim
        if skim.text > _BOOK:
            return True
        if skim.doubt or skim.prose < self._at_least or self._may_withhold():
            return False
        if self.is_long_article:
            return True
        # Links and hidden text may have made up the amount, around a form or an empty frame.
        if self._paid or (skim.prose <= Chars.INTRODUCTION and self._is_called_article()):
            return False
        return not ("sign_in" in self._told and _PASSWORD.search(self.body))

    def is_whole_article(self, page: bytes) -> bool:
        """Take all of a page at once. True if it is content, and no part of it is withheld."""
        if self.add(page) and self.is_long_article:
            return not self._may_withhold()
        return self._skim.prose >= Chars.SITE_FRAME and self.has_no_notice()

    def _is_longer(self, prose: int) -> bool:
        return self._skim.heading and self._skim.prose_under >= prose

    def _may_withhold(self) -> bool:
        return self._has_gate() or not self._all_stated().isdisjoint(_WITHHOLDING)

    def _may_tease(self) -> bool:
        """Whether menus or comments may have made up the amount, around a teaser."""
        skim = self._skim
        long = skim.prose >= _ENOUGH_PROSE
        if not long and self._awaits_article():
            return True
        if not (prose := skim.prose_under):
            return False
        text, telling = b"\n".join(skim.under), _WITHHOLDING
        if long and not self._has_gate():  # only a firm demand counts, and only so far in
            text, telling = text[: len(text) - max(prose - _ENOUGH_PROSE, 0)], {"paywall"}
        self._told, self._searched = self._stated(text), (skim.first_under, len(text))
        skim.doubt = not self._told.isdisjoint(telling)
        return skim.doubt

    def _awaits_article(self) -> bool:
        skim = self._skim
        begun = skim.heading and skim.text - skim.above >= _UNDER_HEADING
        return not begun and self._is_called_article()

    def _is_called_article(self) -> bool:
        return self.body.find(_ARTICLE, 0, self._skim.heading_at or _USUAL_START) >= 0

    def _all_stated(self) -> set[str]:
        """The topics of all of the text. What `_may_tease` searched is not searched again."""
        runs, (first, length) = self._skim.runs, self._searched
        under = b"\n".join(runs[first:])
        # A statement may lie across the seam, and no character may be split.
        resume = under.rfind(b" ", 0, max(length - Chars.NOTICE, 0)) + 1
        self._told |= self._stated(b"\n".join([*runs[:first], under[resume:]]))
        return self._told

    def _stated(self, text: bytes) -> set[str]:
        words = unescaped(self._skim.decoded(text))
        if self._skim.prose > LONGEST_TEASER:  # after so much, a demand has a short block to itself
            words = " ".join([run for run in words.split("\n") if len(run) <= Chars.NOTICE])
        return phrasebook().topics_stated(normal(words))

    @property
    def is_light(self) -> bool:
        """Whether what is left to read and to search is little enough for the event loop."""
        skim = self._skim
        spared = max(self._searched[1], skim.lengthy * (skim.prose > LONGEST_TEASER))
        left = skim.text - spared + len(self.body) - skim.at
        return len(self.body) <= _LIGHT_BODY and left <= _PLENTY_OF_TEXT

    def has_no_notice(self) -> bool:
        """At the end of a paid page, or one of menus or tiles: whether it has no notice."""
        skim = self._skim
        if not skim.doubt and len(self.body) >= _SOME_TEXT:
            skim.scan()
        if self._paid and not skim.doubt:
            return self._is_longer(max(self._at_least, LONGEST_TEASER)) and not self._may_withhold()
        if skim.doubt or self._at_least or skim.text < _SOME_TEXT:
            return False
        if self.body.count(b"<a ") < Links.MENU:
            return False
        if skim.prose < Chars.TEASER and _PASSWORD.search(self.body):
            return False
        if self._may_be_shell() or self._is_marked():
            return False
        stated = self._all_stated()
        may_stand_in = skim.prose <= MOST_TOLD and not stated.isdisjoint(PLAIN_WORDS)
        return stated.isdisjoint(_NOTICES) and not may_stand_in

    def _may_be_shell(self) -> bool:
        skim = self._skim
        if skim.heading or skim.prose > Chars.INTRODUCTION:
            return False
        if sum(run.count(b"{{") for run in skim.runs) >= UNFILLED:
            return True
        return not skim.prose

    def _is_marked(self) -> bool:
        """Whether its template names it as a missing page, or it may end at a paywall."""
        start = max(self.body.find(b"<body"), 0)
        if _MISSING.match(self.body, start):
            return True
        if declares_missing(self.body[:HEAD_START].decode("latin-1")):
            return True
        return bool(self._skim.prose) and self._has_gate()

    def _has_gate(self) -> bool:
        return self._skim.heading and bool(_GATE.search(self.body, self._skim.heading_at))


def is_quick_to_skim(rest: bytes | bytearray) -> bool:
    """Whether `read_on` may take it on the event loop."""
    return len(rest) <= _LIGHT_BODY // 2 and _brackets_in(rest) <= _QUICK_BRACKETS


def _brackets_in(markup: bytes | bytearray) -> int:
    return len(markup.translate(None, _NOT_BRACKETS))
