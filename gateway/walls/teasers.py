"""The start of an article, then a demand to pay or to sign up for the rest.

Many sites send the whole article along with the demand, or keep the demand ready on every page.
So each sign that the text is withheld lets the teaser be longer, and none is enough alone.
A text that is plainly cut at a firm demand may be of any length.
"""

import re
from itertools import takewhile
from typing import NamedTuple

from gateway.model.outcome import Outcome
from gateway.walls.cuts import (
    counts_unread,
    has_dots_beneath,
    is_summary,
    stops_mid_sentence,
    trails_off,
)
from gateway.walls.features import Line, PageFeatures
from gateway.walls.headlines import read_headline
from gateway.walls.notices import describes, explains, is_dated
from gateway.walls.page import GATE, H1, H2
from gateway.walls.phrases import Found, normal, phrasebook
from gateway.walls.thresholds import Chars

# The most prose beside a paywall's notice, and more if it is said twice, by signs in the markup.
_ROOM, _REPEATED_ROOM = (900, 2800, 4000), (0, 700, 1500)
LONGEST_TEASER = _ROOM[-1] + _REPEATED_ROOM[-1]
# The longest teaser that ends at a demand, by points: one for each sign, two if it is in words.
_LEAD_ROOM = (0, 0, 1500, 2800, 4000)
_UNCUT_LEAD = 1500  # at most, if nothing says or shows that the text was cut
_LOOSE_LEAD = 2200  # whole articles of 3,000 characters end in a loosely worded demand too
_SHORTEST = 100
_NEAR = 8  # lines between a teaser's last paragraph and the demand
_BUTTONS = 2
_BY_HEADLINE = 4  # lines
_AFTER = 900  # prose after the demand that may be offers and other stories; more is the article
_LETTERS_A_WORD, _SHOWN_SHARE = 6, 0.4
FREE = r"""isaccessibleforfree\\?"\s*+:\s*+\\?"?(true|false)"""
TIER = r"""_tier(?<=content_tier)["']\s++content=["'](locked|free)"""  # a rarer start
_FREE, _TIER = re.compile(FREE), re.compile(TIER)
_GATE = re.compile(rf"""(?:class|id|data-testid)=(?:["'][^"'<>]{{0,99}}?)?(?:{GATE})""")
_WORD_COUNT = re.compile(r""""wordcount"\s*+:\s*+"?([0-9]{1,6})""")
_NOT_TEXT = re.compile("videoobject|audioobject|imagegallery|<video|<audio")
_DECLARED, _NAMED = "the page declares that it is not free", "an element is named as a paywall"
_BREAKS_OFF, _SHORTENED = "the text breaks off", "it declares many more words than it shows"
_FEW_LINES, _COUNTED = "it shows only a few lines", "it says how much is left to read"
_FIRM, _LOOSE = ("paywall", "meter", "sign_up"), ("pay_to_read", "join_to_read")
DEMANDS = (*_FIRM, *_LOOSE)
_BADGES = 3  # a phrase that a page repeats so often marks other stories


class Withheld(NamedTuple):
    """What would open the rest of the page, and how that is known."""

    outcome: Outcome
    evidence: list[str]


class Lead(NamedTuple):
    """The text before a demand."""

    size: int = 0
    cut: bool = False  # it trails off
    last: int = 0  # its last line of any length


def withheld_in(features: PageFeatures) -> Withheld | None:
    long = features.prose > LONGEST_TEASER + _AFTER
    firm = _first_said(features.lines, *_FIRM)
    if (long and not firm) or not _may_withhold(features):
        return None
    delivered = _is_delivered(features)
    if delivered and not firm:
        return None
    free, locked = declared_access(features.page.markup)
    if delivered:  # or that element holds the teaser too
        return _by_ending(features, locked, free, delivered=True)
    return (
        _by_notice(features, locked)
        or _by_ending(features, locked, free)
        or _by_badge(features, locked)
        or (_by_declaration(features) if locked else None)
    )


def declared_access(markup: str) -> tuple[bool, bool]:
    """Whether the page tells search engines that it is free, and whether that it is not."""
    access = {*_FREE.findall(markup), *_TIER.findall(markup)}
    locked = bool(access & {"false", "locked"})
    return bool(access) and not locked, locked


def first_heading(lines: list[Line]) -> int:
    headings = (n for level in (H1, H2) for n, line in enumerate(lines) if line.block.place & level)
    return next(headings, 0)


def _may_withhold(features: PageFeatures) -> bool:
    """What each way needs first. It spares most pages a search of their markup."""
    paywall, asks = features.topics["paywall"], (*DEMANDS, "offer", "the_rest", "badge")
    if paywall.title or paywall.says or (features.subject and features.prose >= _SHORTEST):
        return True
    said = (one.topic for line in features.lines for one, _, _ in line.found)
    return bool(features.topics["meter"].says) or any(topic in asks for topic in said)


def _is_delivered(features: PageFeatures) -> bool:
    """Whether the element that is named as a paywall holds the article, and not an offer."""
    paid = [line for line in features.lines if line.block.gated and line.narrates]
    return sum(line.block.size for line in paid if not line.hints("offer")) > Chars.TEASER


def _by_notice(features: PageFeatures, locked: bool) -> Withheld | None:
    """A paywall's notice, anywhere on a page with little prose."""
    topic, meter = features.topics["paywall"], features.topics["meter"]
    markup = features.page.markup
    if topic.title and features.narrative <= Chars.TEASER and not describes(features):
        return Withheld(Outcome.PAYWALL, topic.evidence())
    sign_up = features.topics["sign_up"]
    if sign_up.notice and features.own <= Chars.NOTICE and not describes(features):
        return Withheld(Outcome.LOGIN, sign_up.evidence())
    teases = (
        _hints_after_heading(features)
        and features.subject
        and _SHORTEST <= features.prose <= Chars.TEASER
    )
    if not (topic.says or meter.says or (teases and _GATE.search(markup))):
        return None
    signs = [_DECLARED] * locked + [_NAMED] * bool(_GATE.search(markup))
    if not (signs or topic.size or meter.says or features.prose):  # a menu's "Subscribers only"
        return None
    unsaid = Chars.TEASER if teases and signs else Chars.INTRODUCTION
    room = _ROOM[len(signs)] if topic.notice else unsaid
    room += _REPEATED_ROOM[len(signs)] * (len(set(topic.says)) > 1)
    if features.prose <= room and (signs or not describes(features)):
        return Withheld(Outcome.PAYWALL, topic.evidence() + meter.evidence() + signs)
    return None


def _hints_after_heading(features: PageFeatures) -> bool:
    """Above it, "Already a subscriber?" belongs to a dialog that every page keeps ready."""
    if not features.topics["paywall"].hints:
        return False
    above = takewhile(lambda line: not line.block.place & H1, features.lines)
    return not any(line.hints("paywall") for line in above)


def _by_ending(
    features: PageFeatures, locked: bool, free: bool, *, delivered: bool = False
) -> Withheld | None:
    """The text under the main heading stops at a demand, whatever else is on the page."""
    lines = features.lines
    start = first_heading(lines)
    if explains(features):
        return None
    lead, left = Lead(last=start), sum(line.block.size * line.narrates for line in lines[start:])
    for n, line in enumerate(lines[start + 1 :], start + 1):
        left -= line.block.size * line.narrates
        if _heads_buttons(line):
            line = _with_its_buttons(lines[n : n + 1 + _BUTTONS])
        if not _is_demand(line, locked or _invites(features, lead)):
            if line.block.size >= Chars.LINE or trails_off(line):
                cut = trails_off(line) or (lead.cut and not line.narrates)  # small print
                lead = Lead(lead.size + line.block.size, cut, n)
        elif lead.size >= Chars.LINE and n - lead.last <= _NEAR:
            demand = [line, *lines[n + 1 : n + _NEAR]]
            if left > _AFTER and (delivered or not _is_final(demand, lead)):
                continue
            if free and not (line.block.gated and line.says(*DEMANDS)):
                return None
            cuts = _plain_cuts(features, lead, n)
            return _weigh(features, demand, lead, locked, cuts) if cuts or not delivered else None
    return None


def _plain_cuts(features: PageFeatures, lead: Lead, demand_at: int) -> list[str]:
    """The signs of a cut that no whole article shows, however long it is."""
    lines, last, breaks_off = features.lines, lead.last, lead.cut
    if breaks_off and lead.size > LONGEST_TEASER:
        ended = max(n for n in range(last + 1) if trails_off(lines[n]))
        breaks_off = not is_summary(lines, ended)
    elif not breaks_off and demand_at == last + 1:
        dotted = has_dots_beneath(features.page.blocks, lines[last].block)
        breaks_off = dotted or stops_mid_sentence(lines, last)
    signs = {
        _BREAKS_OFF: breaks_off,
        _SHORTENED: _is_shortened(features),
        _COUNTED: any(map(counts_unread, lines[last : demand_at + _NEAR])),
    }
    return [sign for sign, holds in signs.items() if holds]


def _stands_for_the_rest(features: PageFeatures, demand: Line, lead: Lead) -> bool:
    """Whether a demand that names the article stands where its next paragraph would."""
    last, following = features.lines[lead.last : lead.last + 2]
    names_it = demand.hints("the_rest") or demand.says("pay_to_read")
    adjoins = last.narrates and following.block is demand.block
    return bool(adjoins and names_it and demand.says("paywall", "sign_up"))


def _invites(features: PageFeatures, lead: Lead) -> bool:
    """Whether some paragraphs trail off on a page that asks "Want to read more?" or the like."""
    return lead.cut and lead.size >= Chars.SHORT_NOTICE and bool(features.topics["paywall"].hints)


def _is_final(demand: list[Line], lead: Lead) -> bool:
    """Whether the article ends here, so that the prose further on is comments or other stories."""
    cut = demand[0].block.gated or lead.cut or lead.size <= Chars.TEASER
    resumes = any(line.narrates and not line.hints("offer") for line in demand[1:])
    return bool(cut and demand[0].says("paywall")) and not resumes


def _heads_buttons(line: Line) -> bool:
    if line.hints("the_rest"):
        return line.block.size <= Chars.LINE
    return line.block.size <= Chars.BUTTON and bool(line.hints("offer"))


def _with_its_buttons(lines: list[Line]) -> Line:
    """ "To read the full story", and beneath it "Subscribe", make one demand."""
    text = " ".join(line.block.text[: Chars.LINE] for line in lines)
    said = [one for one in phrasebook().find(normal(text)) if one[0].topic in DEMANDS]
    own = [one for one in said if one[1] < len(lines[0].block.text)]
    return lines[0]._replace(found=lines[0].found + own)


def _is_demand(line: Line, expected: bool) -> bool:
    if line.block.size > Chars.NOTICE or not line.found:
        return False
    if not (line.block.size or line.block.gated or line.hints("offer") or line.says(*_LOOSE)):
        return False  # another story's link
    offers = (line.block.gated or expected) and not line.narrates and line.hints("offer")
    return bool(offers or line.hints("paywall") or line.says(*DEMANDS))


def _first_said(lines: list[Line], *topics: str) -> Found | None:
    return next(filter(None, (line.says(*topics) for line in lines)), None)


def _weigh(
    features: PageFeatures, demand: list[Line], lead: Lead, locked: bool, cuts: list[str]
) -> Withheld | None:
    firm = _first_said(demand, *_FIRM)
    said = firm or _first_said(demand, "pay_to_read") or _first_said(demand, "join_to_read")
    gated = any(line.block.gated for line in demand)
    if said and not (locked or gated) and _is_badge(features, said[0].text):
        return None
    evidence = [_DECLARED] * locked + [_NAMED] * gated + cuts
    # A bare offer to subscribe follows whole articles too. "Already a subscriber?" seldom does.
    pointed = gated or any(line.hints("paywall") for line in demand)
    pointed = pointed or _invites(features, lead)
    points = len(evidence) + (2 if said else pointed)
    room = _LEAD_ROOM[min(points, len(_LEAD_ROOM) - 1)]
    any_length = bool(firm and cuts)
    # A metered site sends whole articles that are declared not free, each with its paywall ready.
    if not cuts and said and not (locked or gated):  # so it is not kept ready, but was put here
        room = _LEAD_ROOM[-1] if firm else _LOOSE_LEAD
        any_length = _stands_for_the_rest(features, demand[0], lead)
    elif not (cuts or firm):
        room = min(room, _UNCUT_LEAD if evidence else Chars.TEASER)
    if lead.size > room and not any_length:
        return None
    phrase = said[0].text if said else demand[0].hints("paywall") or demand[0].hints("offer")
    free = said and (said[0].topic == "sign_up" or (said[0].topic == "join_to_read" and not gated))
    outcome = Outcome.LOGIN if free else Outcome.PAYWALL
    return Withheld(outcome, [f'after {lead.size} characters, text says "{phrase}"', *evidence])


def _by_badge(features: PageFeatures, locked: bool) -> Withheld | None:
    """A short article is labelled as the subscribers', and something else bears that out."""
    badge, lines = features.topics["badge"], features.lines
    if not badge.hints or not _SHORTEST <= features.narrative <= Chars.SITE_FRAME:
        return None
    at = next((n for n, line in enumerate(lines) if line.block.place & H1), 0)
    byline = takewhile(lambda line: not line.narrates, lines[at + 1 + _BY_HEADLINE :][:_NEAR])
    beside = [*lines[max(at - _BY_HEADLINE, 0) : at + 1 + _BY_HEADLINE], *byline]
    labels = (read_headline(line.block.text).get("badge") for line in beside if line.block.size)
    if not (label := next((one for one in labels if one and one.whole), None)):
        return None
    gated = locked and features.narrative <= _ROOM[0] and _GATE.search(features.page.markup)
    signs = [_DECLARED, _NAMED] if gated else []
    signs += [_FEW_LINES] * (features.narrative <= Chars.TEASER and features.own <= _UNCUT_LEAD)
    paragraphs = (line for line in lines[at:] if line.block.size >= Chars.PARAGRAPH)
    signs += [_BREAKS_OFF] * any(map(trails_off, paragraphs))
    signs += features.topics["paywall"].evidence()
    said = f'its headline is labelled "{label.phrase}"'
    return Withheld(Outcome.PAYWALL, [said, *signs]) if signs else None


def _by_declaration(features: PageFeatures) -> Withheld | None:
    """An article that says that it is not free and is plainly cut. A script adds the demand."""
    markup, prose = features.page.markup, features.prose
    if not (_SHORTEST <= prose <= Chars.SITE_FRAME and features.subject):
        return None
    paragraphs = [line for line in features.lines if line.block.size >= Chars.PARAGRAPH]
    if _is_shortened(features):
        return Withheld(Outcome.PAYWALL, [_DECLARED, _SHORTENED])
    if [line for line in paragraphs if trails_off(line)] == paragraphs[-1:]:
        return Withheld(Outcome.PAYWALL, [_DECLARED, _BREAKS_OFF])
    if features.own > Chars.SITE_FRAME or not is_dated(features):
        return None
    named = prose <= _ROOM[0] and _GATE.search(markup)
    if named or (prose <= Chars.INTRODUCTION and not _NOT_TEXT.search(markup)):
        return Withheld(Outcome.PAYWALL, [_DECLARED, _FEW_LINES])
    return None


def _is_shortened(features: PageFeatures) -> bool:
    count = _WORD_COUNT.search(features.page.markup)
    return bool(count and features.own < int(count[1]) * _LETTERS_A_WORD * _SHOWN_SHARE)


def _is_badge(features: PageFeatures, phrase: str) -> bool:
    return features.topics["paywall"].says.count(phrase) >= _BADGES
