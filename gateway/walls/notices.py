"""Weighing a page that tells the visitor something in place of showing content.

Such a page says so, and says little else. Its phrases earn points by where they stand, signs of
real content take points away, and the total sets how much text the page may have.
"""

from gateway.model.outcome import Outcome
from gateway.walls.features import PageFeatures
from gateway.walls.phrases import normal

# By topic, the outcome and reason, in the order in which they win a tie.
NOTICES = {
    "challenge": (Outcome.WALL, "challenge"),
    "queue": (Outcome.WALL, "waiting_room"),
    "rate": (Outcome.RATE_LIMITED, "too_many_requests"),
    "sign_in": (Outcome.LOGIN, "sign_in"),
    "blocked": (Outcome.WALL, "blocked"),
    "region": (Outcome.WALL, "blocked"),
    "missing": (Outcome.NOT_FOUND, "missing_page"),
    "failure": (Outcome.ERROR, "error_page"),
}
_ROOM = (-1, -1, -1, 170, 400, 650, 950, 1300, 1800, 2400, 3000)  # own text, by points
_FIRM = 6
_DATED = ('"datepublished"', "article:published_time", "<time datetime")


def notice_of(reading: PageFeatures) -> str | None:
    """The topic on which the page is a notice, if it is one."""
    if describes(reading):
        return None
    scores = {name: points(reading, name) for name in NOTICES}
    fitting = {name: score for name, score in scores.items() if _fits(reading, name, score)}
    if not fitting:
        return None
    # A demand for proof is a wall, whatever cause the page gives for it.
    if "challenge" in fitting and reading.topics["challenge"].says:
        return "challenge"
    # Servers head every kind of refusal "Error", and say "blocked" of every kind of refusal.
    exact = any(reading.topics[name].emphatic for name in fitting if name != "failure")
    exact |= "blocked" in fitting and bool(reading.topics["blocked"].says)
    if len(fitting) > 1 and (exact or not reading.topics["failure"].emphatic):
        fitting.pop("failure", None)
    for name in ("sign_in", "rate"):
        if name in fitting and "blocked" in fitting and reading.topics[name].headline:
            return name
    if any(name in fitting and reading.topics[name].says for name in ("blocked", "region")):
        fitting.pop("missing", None)  # "this page is not available in your region"
    return max(fitting, key=fitting.__getitem__)


def notice_so_far(reading: PageFeatures) -> str | None:
    """The same for the start of a page, whose shortness proves nothing."""
    name = notice_of(reading)
    if name and reading.topics[name].says and not reading.subject:
        return name if points(reading, name) >= _FIRM else None
    return None


def describes(reading: PageFeatures) -> bool:
    """Whether the page reads like a piece about its phrases."""
    if reading.topics["defining"].says:
        return True
    turns = len(set(reading.topics["editorial"].says))
    signs = turns + 3 * reading.editorial + reading.subject + (reading.page.listings > 0)
    signs += turns > 0 and reading.page.listings > 0
    signs += 3 * (reading.subtitled and reading.narrative >= 300)
    headed = [name for name in NOTICES if name != "failure" and reading.topics[name].heading]
    signs += 3 * (len(headed) >= 3)  # a catalogue of errors
    return reading.own > (60 if reading.editorial and not reading.titled else 150) and signs >= 3


def is_dated(reading: PageFeatures) -> bool:
    return any(mark in reading.page.markup for mark in _DATED)


def points(reading: PageFeatures, name: str) -> int:
    topic, page = reading.topics[name], reading.page
    label, mention = ("", "") if name == "sign_in" else (topic.label, topic.mention)
    # With no frame around it and no subject, a page is known by its words in any order.
    bare = name in ("blocked", "challenge") and page.links <= 12 and not reading.subject
    support = reading.topics["support"].hints
    hints = topic.hints - {topic.title, topic.heading, label, mention}
    loose = bare and not page.fields and bool(topic.word and support)
    loose = loose and len(support) + len(hints) >= 4
    if not (topic.headline or topic.says or label or mention or loose):
        return 0
    if name == "challenge" and not topic.title:  # a form may have a CAPTCHA on it
        form = page.fields >= 2 or page.passwords or (page.asks_email and not topic.heading)
        if form and len(topic.says) < 2:
            return 0
    if name in ("challenge", "queue") and not (topic.headline or topic.says or hints):
        return 0
    score = 3 + topic.emphatic if topic.headline else 2 if label else bool(mention)
    if topic.says:
        prominent = topic.leads + topic.notice
        score += 2 + prominent + (len(topic.says) > 1 and prominent > 0)
        score += 2 * (len(set(topic.says)) >= 3 and len(support) >= 2)  # as in several languages
        if name == "blocked" and bare:  # it gives its cause
            score += bool(reading.topics["grounds"].hints)
            score += any(reading.topics[other].says for other in ("challenge", "rate", "region"))
        if name == "region":  # it apologises, or says it twice
            score += bool(reading.topics["courtesy"].hints) + (len(topic.says) > 1)
        score += min(len(hints), 1 if reading.subject else 2) + min(len(support), 3)
    else:
        courteous = bool(reading.topics["courtesy"].hints)
        score += min(len(hints), 1 + bool(support) + loose) + min(len(support) + courteous, 3)
        all_it_says = reading.own <= (len(label) + 1 if label and label == topic.word else 0)
        if " " not in mention and not label:  # "Shop blocked" says it, and "Banned books" does not
            title = normal(page.title)
            all_it_says &= title.endswith(f"{mention} ") or f"{mention} by " in title
        score += 2 * (bare and name == "blocked" and all_it_says and not page.empty_mount)
    told = topic.leads and (topic.opens or (topic.notice and reading.own <= 170))
    if topic.says and not (topic.headline or topic.opens or topic.notice) and reading.own > 400:
        score -= 2
    if reading.subject and name not in reading.titled:
        score -= 4 if not told else 1 if reading.own <= 170 else 2
    if not topic.headline:  # pages keep messages ready in their markup, and style sheets hide them
        score -= name == "sign_in" and page.links > 150
        score -= (page.links > 40) + (page.fields >= 2) + 2 * (page.passwords > 0)
    if name == "challenge" and not (topic.title or topic.says) and page.scripts > 15:
        score -= 2  # an application asks for a moment too
    if not topic.title and page.links > 100 and page.media > 20:  # a front page's spare message
        score -= 3
    if name not in ("missing", "failure"):  # only these two come in a site's usual frame
        score -= 2 * (page.links > 40) + 3 * is_dated(reading)
    score -= len(set(reading.topics["editorial"].says)) + 2 * reading.editorial
    return score - min(reading.narrative // 300, 3)


def _fits(reading: PageFeatures, name: str, score: int) -> bool:
    topic = reading.topics[name]
    if name == "missing" and topic.title and (topic.emphatic or " " in topic.title or topic.says):
        # A site dresses its "not found" in the whole of its usual frame.
        room = 2500 if topic.heading or topic.says else 700
        return reading.prose <= (400 if reading.subject else room)
    if topic.title and topic.emphatic and reading.page.links <= 12 and not reading.subject:
        score += 2 * (reading.prose <= 300)  # tables of codes and contacts
        return reading.prose <= _ROOM[max(0, min(score, 10))] and reading.own <= 3000
    return reading.own <= _ROOM[max(0, min(score, 10))]
