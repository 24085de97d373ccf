"""Refusals in a site's own words, which no list of sentences could hold.

They are known by their parts, in any order: something is barred or doubted, it is the visitor's
access, and there is a cause. Each part alone is common, so the page must say little else.
"""

import re

from gateway.walls.features import PageFeatures
from gateway.walls.notices import describes, is_dated
from gateway.walls.thresholds import Chars, Links, Pictures, Scripts

_ENOUGH_PARTS = 3  # one more is needed where the page may be about something else
_WORDY, _LONGEST_STOP = 350, 450  # own text
WIDGET = re.compile(
    r"g-recaptcha|h-captcha|cf-turnstile|frc-captcha|smart-?captcha|geetest|funcaptcha|arkoselabs"
    r"|altcha-widget|mtcaptcha|tcaptcha|nc_1_|yidun|recaptcha/api2/anchor"
    r"|<(?:img|input|form|iframe) [^<>]{0,200}?captcha"
)
_BLOCK_PICTURE = re.compile(
    r"<(?:img|iframe|frame) [^<>]{0,300}?"
    r"(?:blocked|block[-_]?page|access.?denied|forbidden\.|/(?:block|blokir|banned|403)\.[a-z])"
)


def refusal_in(features: PageFeatures) -> str | None:
    """The evidence, if the page is a refusal."""
    page = features.page
    if page.has_form or page.passwords or page.asks_email or features.own > Chars.LONGEST_NOTICE:
        return None
    if features.editorial or features.topics["editorial"].says or is_dated(features):
        return None
    if describes(features):
        return None
    return _suspects(features) or _bars(features) or _stops(features) or _wordless(features)


def _suspects(features: PageFeatures) -> str | None:
    """The visitor is taken for a program."""
    page, topics = features.page, features.topics
    causes = topics["suspicion"].hints
    acts = topics["barred"].hints | topics["doubt"].hints
    visit = topics["visitor"].hints
    if not acts or features.own > Chars.LONG_NOTICE or page.media > Pictures.MANY:
        return None
    widget = not page.fields and bool(WIDGET.search(page.markup))
    if not ((causes and visit) or (widget and topics["challenge"].says)):
        return None
    score = min(len(causes), 2) + min(len(acts), 2) + 2 * widget + min(len(visit), 2)
    score += min(len(topics["support"].hints), 2) + bool(topics["courtesy"].hints)
    score += bool(topics["challenge"].says or topics["blocked"].says)
    score -= features.subject + (page.links > Links.FOOTER) + (features.own > _WORDY)
    if score >= _ENOUGH_PARTS + (features.subject or features.own > Chars.TWO_LINES):
        return f'text says "{min(causes or topics["challenge"].says)}" and "{min(acts)}"'
    return None


def _bars(features: PageFeatures) -> str | None:
    """A law or a rule bars the page, as a network's filter would say."""
    page, grounds = features.page, features.topics["grounds"].hints
    if page.links > Links.FOOTER or page.scripts > Scripts.MANY or page.fields or features.subject:
        return None
    if features.bars and grounds and (len(grounds) > 1 or features.own <= Chars.TEASER):
        return f'text says "{min(features.topics["barred"].hints)}" and "{min(grounds)}"'
    return None


def _stops(features: PageFeatures) -> str | None:
    """A few lines and no site around them, which need only touch on enough of a gate's parts."""
    page, topics = features.page, features.topics
    framed = page.links > Links.BARE_PAGE or page.media > Pictures.FEW
    if framed or page.fields or features.own > _LONGEST_STOP:
        return None
    suspicion, test = topics["suspicion"].hints - {"user agent"}, topics["test"].hints
    stated = topics["challenge"].says + topics["blocked"].says
    acts = topics["barred"].hints | topics["doubt"].hints
    visit, steps = topics["visitor"].hints, topics["step"].hints
    named = any(
        topics[name].headline or topics[name].label or topics[name].mention
        for name in ("challenge", "blocked")
    )
    if not (stated or test or (suspicion and (acts or named))):
        return None
    if not (visit or steps or (stated and test)):
        return None
    counted = acts | visit | steps  # the lists overlap, and a phrase is one part only
    support = [one for one in topics["support"].hints if not any(two in one for two in counted)]
    parts = (stated, suspicion, test, acts, visit, steps, support, named)
    found = sum(map(bool, parts)) + bool(WIDGET.search(page.markup))
    if found < _ENOUGH_PARTS + (features.subject and not (stated or test)):
        return None
    return f'a bare page addresses the visitor and says "{min(stated or test or suspicion)}"'


def _wordless(features: PageFeatures) -> str | None:
    """The notice is a picture or a script's work, and only its name gives it away."""
    page = features.page
    if features.own or page.links > Links.STRAY or page.media > Pictures.LOGOS or page.fields:
        return None
    if _BLOCK_PICTURE.search(page.markup):
        return "a picture named as a block, and no text"
    blocked, challenge = features.topics["blocked"], features.topics["challenge"]
    if page.empty_mount or "<canvas" in page.markup or page.scripts > Scripts.SOME:
        # An application may be called "Verify", but hardly "Security verification".
        name = challenge.label if " " in challenge.label or "captcha" in challenge.label else ""
    else:
        name = challenge.label or (blocked.mention if " " in blocked.mention else "")
    return f'no text, under a title that says "{name}"' if name else None
