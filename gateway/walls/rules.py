"""General rules for pages that no signature knows. Sizes are in Latin letters."""

import re
from collections.abc import Iterator

from gateway.model.outcome import Outcome, Verdict, verdict_of_status
from gateway.walls.features import PageFeatures
from gateway.walls.notices import NOTICES, describes, notice_of, notice_so_far
from gateway.walls.refusals import WIDGET, refusal_in

LONGEST_TEASER = 5500
_TEST_WORDS = (
    r"(?:(?<!re)captcha|anti-?bot|bot-?(?:check|detect)|challenge(?!-platform)|security-check)"
)
_LOADS_TEST = re.compile(rf"""(?:src=|action=|url=|href = )["']?[^"'<>\s]{{0,120}}?{_TEST_WORDS}""")
_SETS_COOKIE = re.compile(
    r"""document(?:\.cookie|\[["']cookie["']\])\s*+=[^=]|cookies\.set\(|set_?cookie\("""
)
_GUARD = re.compile(r"""src=["']?[^"'<>\s]{0,120}?(?:anti-?bot|bot-?(?:check|detect|guard))""")
_PROBES = re.compile(r"navigator\.webdriver|proof.?of.?work|\bpow_(?:challenge|difficulty)")
_HASHES = re.compile("sha-?256")
_NAMES_WORK = re.compile("difficulty|(?<!code_)(?<!code)challenge")  # not OAuth's code_challenge
_RELOADS = re.compile(r"location\.reload\(|location(?:\.href)?\s*+=\s*+(?:\w++\.)?location\b")
_RELOADS_SOON = re.compile(r"""http-equiv=["']?refresh["']?\s++content=["']?[0-5]["'\s>]""")
_LOCKED = re.compile(
    r"""isaccessibleforfree\\?"\s*+:\s*+\\?"?false|content_tier["']\s++content=["']locked"""
)
_HEADED_BY_STATUS = re.compile(r"(?i)(?:http(?: error| status)?|error):? ([45][0-5][0-9])\b")
_REASONS = dict(NOTICES.values())
_BUNDLE = re.compile(r"""type=["']?module|[./-](?:bundle|chunk)[.-]""")
_GATE = re.compile(r"""(?:class|id|data-testid)=(?:["'][^"'<>]{0,99}?)?(?:pay|reg|sub)-?wall""")


def by_rules(reading: PageFeatures, whole: bool) -> Verdict | None:
    """The first rule that fits. If the page is not `whole`, its shortness proves nothing."""
    if whole:
        return next(_verdicts(reading), None)
    return next(_notice(reading, notice_so_far(reading)), None)


def _verdicts(reading: PageFeatures) -> Iterator[Verdict]:
    yield from _paywall(reading)
    yield from _sign_in_form(reading)
    yield from _bare_challenge(reading)
    notice = notice_of(reading)
    if notice in (None, "failure") and (why := refusal_in(reading)):
        yield _verdict(reading, Outcome.WALL, "blocked", why)
    if notice in ("missing", "failure") and not reading.own and reading.topics["scripts"].says:
        yield from _shell(reading)  # "Oops! JavaScript is disabled"
    yield from _notice(reading, notice)
    yield from _status_page(reading)
    yield from _consent(reading)
    yield from _shell(reading)


def _notice(reading: PageFeatures, name: str | None) -> Iterator[Verdict]:
    if name:
        yield _verdict(reading, *NOTICES[name], *reading.topics[name].evidence())


def _verdict(reading: PageFeatures, outcome: Outcome, reason: str, *evidence: str) -> Verdict:
    return Verdict(outcome, reason, None, (*evidence, f"{reading.own} characters of own text"))


def _status_page(reading: PageFeatures) -> Iterator[Verdict]:
    """A server's own page, headed by a status whose words may be anything."""
    page = reading.page
    if page.links > 2 or page.fields or reading.own > 400 or describes(reading):
        return
    for line in (page.title, *(block.spoken for block in page.blocks[:1])):
        if heads := _HEADED_BY_STATUS.match(line):
            status = int(heads[1])
            outcome = Outcome.WALL if status == 451 else verdict_of_status(status).outcome
            if reason := _REASONS.get(outcome):
                yield _verdict(reading, outcome, reason, f"it is headed as status {status}")


def _sign_in_form(reading: PageFeatures) -> Iterator[Verdict]:
    page, topic, own = reading.page, reading.topics["sign_in"], reading.own
    if reading.topics["register"].title and not topic.label:
        return
    # A front page keeps a sign-in box, under a main heading, ready beside its content.
    front = reading.subject or (page.links > 100 and own > 700)
    titled = "sign_in" in (reading.in_title if front else reading.titled)
    named = topic.label or topic.headline or topic.mention
    if page.passwords:
        alone = page.passwords == 1 and page.fields <= 3
        bare = reading.linked <= 150 and not reading.subject
        fits = (
            (titled and reading.prose <= 1200 and own <= 2500)
            or (alone and own <= 150 and bare)
            or (alone and own <= 80 and page.links <= 15 and reading.linked <= 150)
            or (alone and topic.mention and own <= 900)
            or (alone and named and own <= 700 and page.links <= 40 and not reading.subject)
            or (alone and own <= 400 and page.links <= 15 and bare)
            or (alone and own <= 2000 and page.links <= 8 and topic.size >= own / 2)
            or (
                alone and own <= 900 and page.links <= 8 and not (reading.subject or page.media > 8)
            )
            or (topic.says and topic.leads and own <= 700)
        )
        form = "a password field"
    else:  # the name is asked first, or another site does the asking
        fits = titled and own <= 600 and page.fields <= 2 and bool(page.fields or topic.hints)
        form = "a sign-in step"
    if fits and not describes(reading):
        yield _verdict(reading, Outcome.LOGIN, "sign_in", form, *topic.evidence())


def _bare_challenge(reading: PageFeatures) -> Iterator[Verdict]:
    """A test that is known by its parts, whatever language it is in."""
    page, own, topic = reading.page, reading.own, reading.topics["challenge"]
    small = page.scripts <= 4 and len(page.markup) < 50_000 and page.links <= 1
    small = small and own <= 30 and not (page.fields or page.passwords)  # room for a button
    if small and all(part.search(page.markup) for part in (_HASHES, _SETS_COOKIE, _NAMES_WORK)):
        yield _verdict(reading, Outcome.WALL, "challenge", "a proof of work and nothing else")
    if page.fields or page.passwords or page.links > 12 or own > 700 or page.empty_mount:
        return
    if describes(reading) or reading.editorial or reading.topics["missing"].headline:
        return
    asks = bool(topic.label or topic.hints or reading.topics["rate"].says)
    if reading.subject or own > 300:
        asks = asks and len(reading.topics["support"].hints) >= 2
    elif own <= 80:
        asks = asks or "<form" in page.markup or "data-sitekey" in page.markup
    if asks and WIDGET.search(page.markup):
        why = "a CAPTCHA with no form around it"
        yield _verdict(reading, Outcome.WALL, "captcha", why, *topic.evidence())
    rest = own - topic.size - reading.fallback
    lone = page.scripts <= 4 and page.media <= 1 and page.links <= 1 and not reading.subject
    if lone and rest <= 80 and _GUARD.search(page.markup):  # room for a request's number
        yield _verdict(reading, Outcome.WALL, "challenge", "it loads a bot test and little else")
    if rest > 0 or page.links > 1 or page.filled_mount:
        return
    if lone and not own and len(page.markup) < 50_000 and _PROBES.search(page.markup):
        yield _verdict(reading, Outcome.WALL, "challenge", "a script tests the browser")
    if _SETS_COOKIE.search(page.markup) and _RELOADS.search(page.markup) and page.scripts <= 6:
        yield _verdict(reading, Outcome.WALL, "challenge", "a script sets a cookie and reloads")
    if not (own or page.media or page.scripts) and _RELOADS_SOON.search(page.markup):
        yield _verdict(reading, Outcome.WALL, "challenge", "it is empty and reloads itself")
    if page.scripts <= 4 and page.media <= 1 and not own and _LOADS_TEST.search(page.markup):
        yield _verdict(reading, Outcome.WALL, "challenge", "it loads a bot test and nothing else")
    if page.scripts <= 4 and not (own or page.media) and page.markup.count("_0x") > 50:
        yield _verdict(reading, Outcome.WALL, "challenge", "an obfuscated script and nothing else")


def _paywall(reading: PageFeatures) -> Iterator[Verdict]:
    topic, meter, markup = reading.topics["paywall"], reading.topics["meter"], reading.page.markup
    teases = topic.hints and reading.subject and 100 <= reading.prose <= 1200
    if not (topic.says or meter.says or (teases and _GATE.search(markup))):
        return
    signs = []
    if _LOCKED.search(markup):
        signs.append("the page declares that it is not free")
    if _GATE.search(markup):
        signs.append("an element is named as a paywall")
    if not (signs or topic.size or meter.says or reading.prose):  # a menu's "Subscribers only"
        return
    # Many sites send the whole article along with the notice, so much prose means content.
    room = (900, 2800, 4000)[len(signs)] if topic.notice else 1200 if teases and signs else 600
    room += (0, 700, 1500)[len(signs)] * (len(set(topic.says)) > 1)
    if reading.prose <= room and (signs or not describes(reading)):
        said = topic.evidence() + meter.evidence()
        yield _verdict(reading, Outcome.PAYWALL, "subscription", *said, *signs)


def _consent(reading: PageFeatures) -> Iterator[Verdict]:
    topic, page = reading.topics["consent"], reading.page
    rest = reading.own - topic.size
    if not (topic.says or topic.title) or len(topic.hints) < 2 or reading.own > 4000:
        return
    choice = bool(reading.topics["accept"].hints)
    announced = topic.title or (
        topic.heading and choice and not reading.subject and page.links <= 25
    )
    alone = rest <= 40 * bool(topic.size) and reading.around <= 200
    alone &= not (reading.subject or page.empty_mount)
    alone &= reading.opening is None or "consent" in reading.opening or bool(topic.headline)
    # Under a welcome or a question, it opens with the request and ends in a button.
    announced = announced or (
        "accept" in reading.buttons
        and "consent" in (reading.opening or ())
        and page.links <= 25
        and page.media <= 3
        and topic.size >= 130
        and not page.fields
    )
    room = max(topic.size // 2, 80) + 300 * bool(topic.title)
    if (announced and rest <= room) or (alone and choice):
        yield _verdict(reading, Outcome.CONSENT, "consent_page", *topic.evidence())


def _shell(reading: PageFeatures) -> Iterator[Verdict]:
    page = reading.page
    # A line or two in <noscript> is an apology. More than that is the content.
    own = reading.own - (reading.fallback if reading.fallback <= 200 else 0)
    notice = reading.topics["scripts"].says
    waiting = bool(reading.topics["loading"].hints)
    vacant = page.empty_mount and not (own or reading.around or page.media)
    if not (page.scripts or notice or vacant) or page.passwords or page.fields >= 2:
        return
    if page.empty_mount and not page.filled_mount:
        fits = own <= (200 if notice else 60) and reading.around <= 1500 and page.links <= 100
    elif own == 0 and reading.around <= 300 and (notice or waiting or page.empty_mount):
        fits = True
    elif own == 0:
        spinners = 2 * bool(_BUNDLE.search(page.markup))  # else a picture is the content
        fits = reading.around <= 30 and page.media <= spinners and page.links <= 2
        fits = fits and (not reading.linked or page.scripts >= 4)
        fits |= (
            page.scripts >= 8
            and page.media <= 4
            and page.links <= 5
            and reading.around <= 60
            and not reading.linked
        )
        fits = fits and bool(reading.fallback or not page.fields)
    else:
        fits = bool(notice) and own <= 50 and reading.around <= 300 and not page.filled_mount
    if fits and reading.hidden <= (700 if notice else 400):
        why = f'text says "{notice[0]}"' if notice else "scripts, and nothing to read"
        yield _verdict(reading, Outcome.NEEDS_JS, "empty_shell", why)
