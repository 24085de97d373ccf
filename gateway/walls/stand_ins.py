"""A few lines that stand in for a page that is missing, broken or kept for members.

Sites word these as they like, so they are known by their parts: a line near the top says what is
the matter, and the lines around it apologise or advise. Signs of real content count against that.
"""

import re
from typing import NamedTuple

from gateway.walls.features import Line, PageFeatures
from gateway.walls.missing import has_own_subject
from gateway.walls.notices import describes, is_dated
from gateway.walls.page import CONTROL, H1, H2, NOSCRIPT
from gateway.walls.phrases import Phrase, normal, phrasebook
from gateway.walls.thresholds import Chars, Links, Pictures

MOST_TOLD = Chars.INTRODUCTION  # prose, on the whole page
_ENOUGH = 4  # points
_BEFORE, _AFTER = 1, 3  # lines that belong to the one that tells
_MOST_TRIED = 4  # lines of one page
_NAMED = r"""(?:class|id|src)=["'][^"'<>]{0,100}?(?<![a-z0-9])(?:%s)(?![a-z0-9])"""


class Kind(NamedTuple):
    """The topics that one kind of stand-in is made of."""

    notice: str
    plain: str  # what is the matter, in plain words
    vague: str  # the same, in words that content uses too
    advice: str
    named: re.Pattern[str]  # an element or a picture


class StandIn(NamedTuple):
    """The topic of the notice that a page amounts to, and how that is known."""

    topic: str
    evidence: str


_KINDS = (
    Kind("missing", "absent", "lapsed", "way_back", re.compile(_NAMED % "404|not[-_]?found")),
    Kind("failure", "fault", "failure", "retry", re.compile(_NAMED % "maintenance|error-?page")),
    Kind("sign_in", "reserved", "", "sign_in", re.compile(_NAMED % "(?:auth|login)-?wall")),
)


def stand_in_for(features: PageFeatures) -> StandIn | None:
    topics = features.topics
    own = features.own - topics["consent"].size
    if own > Chars.FORM_HELP or features.narrative > MOST_TOLD:
        return None
    kinds = [kind for kind in _KINDS if topics[kind.plain].hints or topics[kind.vague].hints]
    if not kinds or features.editorial or features.is_post or describes(features):
        return None
    best, most = None, _ENOUGH - 1
    for kind in kinds:
        for n in _telling(features.lines, kind)[:_MOST_TRIED]:
            line = features.lines[n]
            points = _for(features, kind, n, own) - _against(features, kind, line, own)
            if points > most:
                phrase = line.hints(kind.plain) or line.hints(kind.vague)
                best, most = (
                    StandIn(kind.notice, f'in place of content, it says "{phrase}"'),
                    points,
                )
    return best


def _telling(lines: list[Line], kind: Kind) -> list[int]:
    """The short lines that say what is the matter, before the page has told of anything else."""
    telling = []
    for n, line in enumerate(lines):
        shown = 0 < line.block.size <= Chars.SHORT_NOTICE
        if shown and (line.hints(kind.plain) or line.hints(kind.vague)):
            aside = line.block.place & (CONTROL | NOSCRIPT) or line.hints("results")
            telling += [] if aside else [n]
        elif line.narrates:
            break
    return telling


def _phrases(text: str) -> list[Phrase]:
    return [phrase for phrase, _, _ in phrasebook().find(normal(text[: Chars.TEASER]))]


def _main_headings(features: PageFeatures) -> list[Line]:
    return [line for line in features.lines if line.block.place & H1]


def _for(features: PageFeatures, kind: Kind, n: int, own: int) -> int:
    page, line = features.page, features.lines[n]
    near = features.lines[max(n - _BEFORE, 0) : n + 1 + _AFTER]
    around = _phrases(" ".join(one.block.spoken for one in near))  # its links too
    titled = any(one.topic in (kind.plain, kind.notice) for one in _phrases(page.title))
    ways = {one.text for one in around if one.topic in (kind.plain, kind.vague)}
    # One of these shows that the line speaks to a visitor, and not of a walker who was not found.
    addressed = (
        line.hints("item"),
        any(one.topic == "apology" for one in around),
        any(one.topic == kind.advice for one in around),
        kind.named.search(page.markup),
        line.block.size == features.own and page.links <= Links.STRAY and not page.media,
    )
    prominent = (
        line.hints(kind.plain),
        kind.notice == "missing" and (line.says(kind.notice) or len(ways) > 1),
        line.block.place & (H1 | H2),
        titled,
        all(addressed[:2]) and _main_headings(features) == [line],
        own <= Chars.APOLOGY and page.exhibits <= 1 and features.linked <= Chars.NOTICE,
    )
    return 1 + sum(map(bool, addressed + prominent)) if any(addressed) else 0


def _against(features: PageFeatures, kind: Kind, line: Line, own: int) -> int:
    page = features.page
    headings = _main_headings(features)
    notices = [one for one in headings if any(map(one.hints, ("apology", kind.plain, kind.vague)))]
    signs = (
        own > Chars.NOTICE,
        is_dated(features),
        page.exhibits > Pictures.FEW,
        page.has_form,  # forms keep their messages ready
        not line.hints(kind.plain),
    )
    firm = (
        features.subject and not notices,
        has_own_subject(features, [line, *notices]),
        page.links > Links.FRONT_PAGE and page.exhibits > Pictures.MANY and not notices,  # a banner
        features.fallback > Chars.LINE,  # the content is in <noscript>, and this is a spare message
    )
    return sum(signs) + 2 * sum(firm)
