"""Refusals in a site's own words, which no list of sentences could hold.

They are known by their parts, in any order: something is barred or doubted, it is the visitor's
access, and there is a cause. Each part alone is common, so the page must say little else.
"""

import re

from gateway.walls.features import PageFeatures
from gateway.walls.notices import describes, is_dated

WIDGET = re.compile(
    r"g-recaptcha|h-captcha|cf-turnstile|frc-captcha|smart-?captcha|geetest|funcaptcha|arkoselabs"
    r"|altcha-widget|mtcaptcha|tcaptcha|nc_1_|yidun|recaptcha/api2/anchor"
    r"|<(?:img|input|form|iframe) [^<>]{0,200}?captcha"
)
_BLOCK_PICTURE = re.compile(
    r"<(?:img|iframe|frame) [^<>]{0,300}?"
    r"(?:blocked|block[-_]?page|access.?denied|forbidden\.|/(?:block|blokir|banned|403)\.[a-z])"
)


def refusal_in(reading: PageFeatures) -> str | None:
    """The evidence, if the page is a refusal."""
    page = reading.page
    if page.fields >= 2 or page.passwords or page.asks_email or reading.own > 3000:
        return None
    if reading.editorial or reading.topics["editorial"].says or is_dated(reading):
        return None
    if describes(reading):
        return None
    return _suspects(reading) or _bars(reading) or _stops(reading) or _wordless(reading)


def _suspects(reading: PageFeatures) -> str | None:
    """The visitor is taken for a program."""
    page, topics = reading.page, reading.topics
    causes = topics["suspicion"].hints
    acts = topics["barred"].hints | topics["doubt"].hints
    visit = topics["visitor"].hints
    if not (acts and (visit or topics["challenge"].says)) or reading.own > 700 or page.media > 12:
        return None
    widget = not page.fields and bool(WIDGET.search(page.markup))
    if not ((causes and visit) or (widget and topics["challenge"].says)):
        return None
    score = min(len(causes), 2) + min(len(acts), 2) + 2 * widget + min(len(visit), 2)
    score += min(len(topics["support"].hints), 2) + bool(topics["courtesy"].hints)
    score += bool(topics["challenge"].says or topics["blocked"].says)
    score -= reading.subject + (page.links > 15) + (reading.own > 350)
    if score >= (4 if reading.subject or reading.own > 150 else 3):
        return f'text says "{min(causes or topics["challenge"].says)}" and "{min(acts)}"'
    return None


def _bars(reading: PageFeatures) -> str | None:
    """A law or a rule bars the page, as a network's filter would say."""
    page, grounds = reading.page, reading.topics["grounds"].hints
    if page.links > 15 or page.scripts > 8 or page.fields or reading.subject:
        return None
    if reading.bars and grounds and (len(grounds) > 1 or reading.own <= 1200):
        return f'text says "{min(reading.topics["barred"].hints)}" and "{min(grounds)}"'
    return None


def _stops(reading: PageFeatures) -> str | None:
    """A few lines and no site around them, which need only touch on enough of a gate's parts."""
    page, topics = reading.page, reading.topics
    if page.links > 12 or page.media > 5 or page.fields or reading.own > 450:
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
    parts = (
        stated,
        suspicion,
        test,
        acts,
        visit,
        steps,
        support,
        named,
        WIDGET.search(page.markup),
    )
    if sum(map(bool, parts)) < 3 + (reading.subject and not (stated or test)):
        return None
    return f'a bare page addresses the visitor and says "{min(stated or test or suspicion)}"'


def _wordless(reading: PageFeatures) -> str | None:
    """The notice is a picture or a script's work, and only its name gives it away."""
    page = reading.page
    if reading.own or page.links > 2 or page.media > 2 or page.fields:
        return None
    if _BLOCK_PICTURE.search(page.markup):
        return "a picture named as a block, and no text"
    blocked, challenge = reading.topics["blocked"], reading.topics["challenge"]
    if page.empty_mount or "<canvas" in page.markup or page.scripts > 6:
        # An application may be called "Verify", but hardly "Security verification".
        name = challenge.label if " " in challenge.label or "captcha" in challenge.label else ""
    else:
        name = challenge.label or (blocked.mention if " " in blocked.mention else "")
    return f'no text, under a title that says "{name}"' if name else None
