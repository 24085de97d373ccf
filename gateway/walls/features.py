"""What a page's text says, and how much of it there is beside that."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gateway.walls.headlines import has_subtitle, names_something, read_headline, unquoted
from gateway.walls.page import (
    BANNER,
    CHROME,
    CONTROL,
    H1,
    H2,
    HIDDEN,
    NOSCRIPT,
    Block,
    VisiblePage,
    size_of,
)
from gateway.walls.phrases import Found, Phrase, normal, phrasebook
from gateway.walls.thresholds import Chars

_LONGEST_SEARCHED = 1500  # a longer block is not searched for phrases
_MOST_SEARCHED = 60_000  # characters of one page
_MOST_PROSE = 7000  # past either limit, only a demand can change a rule's verdict
_MOST_HEADLINES = 30
_EARLY_PROSE = 500
# How far into its block a statement may start: to open it, to open a short one, to lead the page.
_OPENS, _OPENS_SHORT, _LEADS = 20, 35, 100
_CONDITION = 25  # a statement that starts within this much of "If" is part of the condition
_BESIDE_NOTICE = 110  # other text in a block that a statement has to itself
_VAGUE_PHRASE, _SITE_NAME = 9, 15  # no longer than this, a phrase or a heading tells little
_QUOTED = 40  # letters of a post that its title repeats
_WAITING_WORDS = 4  # "Loading your jobs…"
_ADDRESSED = ("challenge", "queue", "rate", "blocked", "region")
_IN_BANNERS = ("consent", "accept", "challenge", "blocked")
_ASKS_FOR_ACCOUNT = ("sign_in", "paywall", "pay_to_read", "join_to_read", "the_rest")
_ENDS_TEASER = {*_ASKS_FOR_ACCOUNT, "meter", "sign_up", "offer"} - {"sign_in"}
# In any language, a short <noscript> that names it asks for it.
_PLEA = (Phrase("scripts", "says", "javascript"), 0, 0)
_WORD = re.compile(r"\w")


@dataclass(slots=True)
class Topic:
    """The phrases of one topic that a page holds."""

    title: str = ""  # the phrase that the title, or one part of it, amounts to
    heading: str = ""
    label: str = ""  # like those two, but a word that real pages are named by too
    mention: str = ""  # any of these in a short headline that has other words as well
    says: list[str] = field(default_factory=list)  # one for each separate statement
    notice: bool = False  # a statement has a short block to itself
    opens: bool = False  # a statement begins its block
    leads: bool = False  # a statement comes before any other prose
    emphatic: bool = False  # a headline says it in so many words, or twice over
    word: str = ""  # a telling word anywhere in its text
    hints: set[str] = field(default_factory=set)
    size: int = 0  # of the page's own blocks that hold any of these

    @property
    def headline(self) -> str:
        return self.title or self.heading

    def evidence(self) -> list[str]:
        found = [("title", self.title), ("heading", self.heading)]
        found += [] if self.headline else [("headline", self.label or self.mention)]
        found += [("text", phrase) for phrase in list(dict.fromkeys(self.says or [self.word]))[:3]]
        return [f'{where} says "{phrase}"' for where, phrase in found if phrase]


class Line(NamedTuple):
    """A visible block outside menus and banners, with the phrases in it."""

    block: Block
    found: list[Found]
    narrates: bool  # it is a paragraph that does not address the visitor

    def says(self, *topics: str) -> Found | None:
        return next((f for f in self.found if f[0].kind == "says" and f[0].topic in topics), None)

    def hints(self, topic: str) -> str:
        return next((one.text for one, _, _ in self.found if one.topic == topic), "")


class PageFeatures:
    """The measures of one page that the rules decide by."""

    def __init__(self, page: VisiblePage) -> None:
        self.page = page
        self.topics: defaultdict[str, Topic] = defaultdict(Topic)
        self.own = 0  # text that is not a link, menu, footer, banner or notice about scripts
        self.prose = 0  # the part of that in paragraphs
        self.narrative = 0  # and the part of that which does not address the visitor
        self.around = 0  # links, menus and footers
        self.linked = 0  # the part of that outside menus and footers
        self.captions = 0  # the part of that in menus and footers which is not links
        self.hidden = 0
        self.fallback = 0  # own text in <noscript>
        self.editorial = False  # its title or main heading announces a piece about something
        self.subject = False  # its main heading names something other than a notice
        self.subtitled = False  # its main heading goes on to something else
        self.bars = False  # early on, a paragraph speaks of barring and of access
        self.waits = False  # a line says only that something is loading
        self.opening: set[str] | None = None  # the topics of its first plain line
        self.buttons: set[str] = set()  # the topics of its buttons
        self.titled: set[str] = set()  # the topics that its title or main heading amounts to
        self.in_title: set[str] = set()  # those of its title alone
        self._spoken: list[str] = []
        self.lines: list[Line] = []
        self._room = _MOST_SEARCHED
        self._headlines = 0
        self._headline(page.title, "title")
        self.in_title |= self.titled
        for block in page.blocks:
            self._read(block)
        if self.own <= Chars.NOTICE:  # a bare notice needs no heading tag
            for block in [b for b in page.blocks if b.size and not b.place & ~NOSCRIPT][:3]:
                self._headline(block.spoken, "line")

    @cached_property
    def speech(self) -> str:
        """Its text in normal form, without code and quotations."""
        return normal(" ".join(map(unquoted, self._spoken)))

    @cached_property
    def is_post(self) -> bool:
        """Whether its title quotes its text, as for a short post with no heading."""
        return any(
            len(start := line.block.text[:_QUOTED]) == _QUOTED
            and start in self.page.title[1:]
            and line.block.size
            and not line.hints("failure")
            for line in self.lines
        )

    def _read(self, block: Block) -> None:
        place = block.place
        found = self._search(block)
        if place & NOSCRIPT and block.size <= Chars.NOTICE and "javascript" in block.text.lower():
            found = found if any(one[0].topic == "scripts" for one in found) else [*found, _PLEA]
        if place & HIDDEN:
            self.hidden += block.size or len(block.text)
            return
        if place & CHROME or not block.size:
            self.around += len(block.text)
            self.linked += 0 if place & CHROME else len(block.text)
            self.captions += block.size
            if found and block.size:
                self._note([one for one in found if one[0].topic == "paywall"], block, 0)
            if block.gated or not place & (CHROME | BANNER):
                self.lines.append(Line(block, found, False))
            return
        if place & BANNER:
            found = [one for one in found if one[0].topic in _IN_BANNERS]
        said = {phrase.topic for phrase, _, _ in found if phrase.kind == "says"}
        named = {phrase.topic for phrase, _, _ in found}
        waiting = "loading" in named and block.size <= Chars.CAPTION and _is_waiting(block.text)
        self.waits |= waiting
        aside = place & BANNER or ("scripts" in said and block.size <= Chars.NOTICE) or waiting
        size = 0 if aside or not _WORD.search(block.text) else block.size
        self._note(found, block, size)
        self.bars |= self.prose <= _EARLY_PROSE and {"barred", "access"} <= named
        if place & CONTROL:
            self.buttons |= named
        if size and not place and self.opening is None:
            self.opening = named
        if place & (H1 | H2) and not place & BANNER and self.prose <= Chars.INTRODUCTION:
            had_subject = self.subject
            self._headline(block.spoken, "h1" if place & H1 else "h2")
            if any(map(_opens_to_visitor, found)) and not self.subtitled:
                self.subject = had_subject
        self.own += size
        self.fallback += size if place & NOSCRIPT else 0
        narrates = False
        if size >= Chars.PARAGRAPH:
            self.prose += size
            narrates = not (said - {"editorial"} or named & {"support", "courtesy"})
            self.narrative += size * narrates
        if size:
            self.lines.append(Line(block, found, narrates))

    def _search(self, block: Block) -> list[Found]:
        self._room -= min(len(block.spoken), _LONGEST_SEARCHED) + 10
        if self._room >= 0:
            self._spoken.append(block.spoken[:_MOST_SEARCHED])
        if block.place & HIDDEN:
            return []
        if self._room >= 0 and self.prose <= _MOST_PROSE:
            return self._phrases(block)
        if block.size > Chars.NOTICE or (block.place & CHROME and not block.gated):
            return []
        return [one for one in self._phrases(block) if one[0].topic in _ENDS_TEASER]

    def _phrases(self, block: Block) -> list[Found]:
        # A link is the page's own word only where it may stand for the rest of an article.
        ends_text = not block.place & CHROME and self.lines and self.lines[-1].narrates
        if not (block.size or block.gated or ends_text) or len(block.spoken) > _LONGEST_SEARCHED:
            return []
        spoken = unquoted(block.spoken)
        found = phrasebook().find(normal(spoken))
        if found and any(one[0].topic == "taking_part" for one in found):  # "Log in to comment"
            found = [one for one in found if one[0].topic not in _ASKS_FOR_ACCOUNT]
        if spoken.startswith(("If ", "When ")):  # "If you send too many requests" tells of none
            return [one for one in found if one[0].kind != "says" or one[1] > _CONDITION]
        return found

    def _note(self, found: list[Found], block: Block, size: int) -> None:
        ends: dict[str, int] = {}
        spans = []  # a word inside a statement is no further support for it
        for (name, kind, text), start, end in found:
            if kind != "says":
                continue
            topic = self.topics[name]
            if block.place & CONTROL:
                topic.hints.add(text)
            elif start + 1 >= ends.get(name, 0):
                ends[name] = end
                spans += [(start, end)] * (name in _ADDRESSED)
                topic.opens |= start <= (_OPENS_SHORT if block.size < Chars.PARAGRAPH else _OPENS)
                topic.says.append(text)
                early = not self.narrative and self.prose <= Chars.NOTICE
                topic.leads |= early and start <= _LEADS
                topic.notice |= block.size <= _BESIDE_NOTICE + end - start
        touched = set(ends)
        for phrase, start, end in found:
            if phrase.kind != "says" and not any(a <= start and end <= b for a, b in spans[:9]):
                topic = self.topics[phrase.topic]
                topic.hints.add(phrase.text)
                topic.word = phrase.text if phrase.kind in ("titles", "words") else topic.word
                touched.add(phrase.topic)
        for name in touched:
            self.topics[name].size += size

    def _headline(self, text: str, where: str) -> None:
        self._headlines += 1
        if self._headlines > _MOST_HEADLINES and where != "line":
            return
        meanings = read_headline(text)
        if "sign_in" in meanings and "taking_part" in _topics_in(text):  # "Log in to comment"
            return
        if "editorial" in meanings:
            self.editorial |= where in ("title", "h1")
            return
        self.subtitled |= where == "h1" and has_subtitle(text)
        as_title = where == "h2" and len(text) > _SITE_NAME and text in self.page.title
        if (where == "h1" or as_title) and "courtesy" not in meanings and names_something(text):
            self.subject |= not any(meaning.whole for meaning in meanings.values())
        for name, (phrase, kind, whole, emphatic) in meanings.items():
            topic = self.topics[name]
            if whole and where in ("title", "h1"):
                self.titled.add(name)
            if not whole:
                telling = kind == "words" or (kind != "labels" and size_of(phrase) > _VAGUE_PHRASE)
                if where in ("title", "h1") and (telling or name == "sign_in"):
                    topic.mention = phrase
            elif kind in ("labels", "words"):
                topic.label = topic.label or phrase
            elif where != "line" or kind == "titles":
                topic.title = phrase if where == "title" else topic.title
                topic.heading = topic.heading or ("" if where == "title" else phrase)
                topic.emphatic |= emphatic


def _topics_in(text: str) -> set[str]:
    return {phrase.topic for phrase, _, _ in phrasebook().find(normal(text))}


def _opens_to_visitor(found: Found) -> bool:
    """A heading that starts so is a notice, however long it goes on."""
    phrase, start, _ = found
    return start <= 1 and phrase.kind == "says" and phrase.topic in _ADDRESSED


def _is_waiting(text: str) -> bool:
    meaning = read_headline(text).get("loading")
    trails_off = text.endswith(("...", "…")) and len(text.split()) <= _WAITING_WORDS
    return trails_off or (meaning is not None and meaning.whole)
