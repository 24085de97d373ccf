"""What the learned model may change about the rules' verdict.

Rules know only the wording and the shapes that someone wrote down. The model adds pages that it is
sure of, and withdraws a verdict that the rest of the page belies. It never withdraws a refusal.
"""

from gateway.model.outcome import Outcome, Verdict
from gateway.walls.features import PageFeatures
from gateway.walls.measures import Measures, measure
from gateway.walls.model import scorers
from gateway.walls.notices import NOTICES, describes
from gateway.walls.page import H1, H2
from gateway.walls.phrases import PLAIN_WORDS
from gateway.walls.rules import REASONS, verdict_on
from gateway.walls.shells import MENUS_ONLY
from gateway.walls.thresholds import Chars, Scripts

KINDS = (
    Outcome.WALL,
    Outcome.LOGIN,
    Outcome.NOT_FOUND,
    Outcome.ERROR,
    Outcome.PAYWALL,
    Outcome.NEEDS_JS,
)
_DOUBTFUL = (Outcome.LOGIN, Outcome.NOT_FOUND, Outcome.ERROR)
_TROUBLE = {*NOTICES, *PLAIN_WORDS, "paywall", "apology", "lapsed", "barred", "retry", "suspicion"}
# Odds, as logarithms. They were chosen on pages that neither the rules nor the model had seen.
_UNLIKELY, _LIKELY, _SURE = -2.0, 1.0, 2.5
_SURE_OF_A_WALL = 3.0  # which puts its site on hold
_UNDRESSED = 200  # characters of markup, as in a small program's plain answer


def reviewed(features: PageFeatures, verdict: Verdict | None) -> Verdict | None:
    """The verdict on a whole page that was served as a success. None stands for content."""
    if verdict:
        doubted = verdict.outcome in _DOUBTFUL and _odds(measure(features)) <= _UNLIKELY
        return None if doubted else verdict
    if _is_beyond_guessing(features):
        return None
    odds = _odds(page := measure(features))
    if odds < (_LIKELY if _is_suspect(features) else _SURE):
        return None
    return _guess(features, page, odds)


def _odds(page: Measures) -> float:
    return scorers()["any"].odds(page)


def _is_beyond_guessing(features: PageFeatures) -> bool:
    if features.own > Chars.SITE_FRAME or len(features.page.markup) < _UNDRESSED:
        return True
    return (not features.own and features.hidden > Chars.NOTICE) or describes(features)


def _is_suspect(features: PageFeatures) -> bool:
    """Crawls hold few short pages that are content, so the model alone takes many for notices."""
    if features.page.has_form or features.is_post or features.narrative > Chars.INTRODUCTION:
        return False
    if not features.own and features.linked + features.captions > Chars.TWO_LINES:
        return False  # its content may be a list of links, or sit in a "sidebar"
    headings = (line.block.text for line in features.lines if line.block.place & (H1 | H2))
    if features.subject and any(heading in features.page.title for heading in headings):
        return False
    topics = (topic for name, topic in features.topics.items() if name in _TROUBLE)
    return _may_be_shell(features) or any(topic.hints or topic.evidence() for topic in topics)


def _may_be_shell(features: PageFeatures) -> bool:
    return features.page.scripts >= Scripts.FEW and features.own <= Chars.APOLOGY


def _guess(features: PageFeatures, page: Measures, odds: float) -> Verdict | None:
    """A shell needs scripts, and a notice needs words. A page with neither is only small."""
    scripted, worded = features.page.scripts >= Scripts.FEW, features.own or features.page.title
    kinds = [kind for kind in KINDS if (scripted if kind is Outcome.NEEDS_JS else worded)]
    if not kinds:
        return None
    outcome = max(kinds, key=lambda kind: scorers()[kind.value].odds(page))
    if outcome is Outcome.WALL and odds < _SURE_OF_A_WALL:
        outcome = Outcome.ERROR
    # Fetch renders a shell with this reason, and then believes the browser.
    reason = MENUS_ONLY if outcome is Outcome.NEEDS_JS else REASONS[outcome]
    return verdict_on(features, outcome, reason, "it resembles other pages of this kind")
