"""General rules for pages that no signature knows."""

import re
from collections.abc import Iterator
from functools import partial

from gateway.model.outcome import Outcome, Verdict, verdict_of_status
from gateway.walls.abstracts import abstract_in
from gateway.walls.features import PageFeatures
from gateway.walls.missing import has_own_subject, missing_in
from gateway.walls.notices import NOTICES, describes, notice_of, notice_so_far
from gateway.walls.page import H1
from gateway.walls.phrases import normal, phrasebook
from gateway.walls.refusals import WIDGET, refusal_in
from gateway.walls.shells import is_all_menus, is_all_scripts, only_apologises, shell_in
from gateway.walls.stand_ins import stand_in_for
from gateway.walls.teasers import withheld_in
from gateway.walls.thresholds import Chars, Links, Pictures, Scripts

_SIGN_IN_FIELDS, _SIGN_IN_TERMS = 3, 2000  # beside the password; text that is mostly about it
_SIGNS_OF_SIGN_IN = 3  # for a page with no password field
_TEST_MARKUP = 50_000  # the most that a lone test has
_TEST_BOXES = 20
_OBFUSCATED_NAMES = 50
_CENSORED = 451
_SHORTEST_CONSENT, _LONGEST_CONSENT = 130, 4000
_CONSENT_HEADING, _CONSENT_PICTURES = 40, 3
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
_PROOF_OF_WORK = (_HASHES, _SETS_COOKIE, _NAMES_WORK)
_RELOADS = re.compile(r"location\.reload\(|location(?:\.href)?\s*+=\s*+(?:\w++\.)?location\b")
_RELOADS_SOON = re.compile(r"""http-equiv=["']?refresh["']?\s++content=["']?[0-5]["'\s>]""")
_HEADED_BY_STATUS = re.compile(
    r"(?i)(?:(?:(?:\w{1,8} )?http(?: error|[ -]status|状态)?|error):? "
    r"|(?=5.{0,60} error$))([45][0-5][0-9])\b"
)
_ACCEPTS = re.compile(r"<(?:a|form|button|input) [^<>]{0,300}?(?:accept(?!-charset)|agree)")
REASONS = {**dict(NOTICES.values()), Outcome.PAYWALL: "subscription"}


def by_rules(features: PageFeatures, whole: bool) -> Verdict | None:
    """The first rule that fits. If the page is not `whole`, its shortness proves nothing."""
    if whole:
        return next(_verdicts(features), None)
    if is_all_scripts(features):
        return verdict_on(
            features, Outcome.NEEDS_JS, "empty_shell", "a megabyte of scripts, no text"
        )
    return next(_notice(features, notice_so_far(features)), None)


def _verdicts(features: PageFeatures) -> Iterator[Verdict]:
    if why := abstract_in(features):
        yield verdict_on(features, Outcome.PAYWALL, REASONS[Outcome.PAYWALL], why)
    if withheld := withheld_in(features):
        outcome, evidence = withheld
        yield verdict_on(features, outcome, REASONS[outcome], *evidence)
    yield from _sign_in_form(features)
    yield from _bare_challenge(features)
    notice = notice_of(features)
    if notice in (None, "failure") and (why := refusal_in(features)):
        yield verdict_on(features, Outcome.WALL, "blocked", why)
    unscripted = not features.own and features.topics["scripts"].says
    if notice in ("missing", "failure") and (unscripted or only_apologises(features)):
        yield from _shell(features)  # "Oops! JavaScript is disabled"
    yield from _notice(features, notice)
    yield from _status_page(features)
    if why := missing_in(features):
        yield verdict_on(features, *NOTICES["missing"], why)
    yield from _consent(features)
    if stand_in := stand_in_for(features):
        yield verdict_on(features, *NOTICES[stand_in.topic], stand_in.evidence)
    yield from _shell(features)


def _shell(features: PageFeatures) -> Iterator[Verdict]:
    if shell := shell_in(features):
        yield verdict_on(features, Outcome.NEEDS_JS, *shell)


def _notice(features: PageFeatures, name: str | None) -> Iterator[Verdict]:
    if name:
        yield verdict_on(features, *NOTICES[name], *features.topics[name].evidence())


def verdict_on(features: PageFeatures, outcome: Outcome, reason: str, *evidence: str) -> Verdict:
    return Verdict(outcome, reason, None, (*evidence, f"{features.own} characters of own text"))


def _status_page(features: PageFeatures) -> Iterator[Verdict]:
    """A server's own page, headed by a status whose words may be anything."""
    page = features.page
    if (
        page.links > Links.STRAY
        or page.fields
        or features.own > Chars.NOTICE
        or describes(features)
    ):
        return
    for line in (page.title, *(block.spoken for block in page.blocks[:1])):
        if heads := _HEADED_BY_STATUS.match(line):
            status = int(heads[1])
            outcome = Outcome.WALL if status == _CENSORED else verdict_of_status(status).outcome
            if reason := REASONS.get(outcome):
                yield verdict_on(features, outcome, reason, f"it is headed as status {status}")


def _sign_in_form(features: PageFeatures) -> Iterator[Verdict]:
    page, topic, own = features.page, features.topics["sign_in"], features.own
    if _is_sign_up(features):
        yield verdict_on(features, Outcome.LOGIN, "sign_in", "a sign-up form and little else")
    if _signs_in_elsewhere(features):
        yield verdict_on(features, Outcome.LOGIN, "sign_in", "ways to sign in and little else")
    if features.topics["register"].title and not topic.label:
        return
    # A front page keeps a sign-in box, under a main heading, ready beside its content.
    front = features.subject or (page.links > Links.FRONT_PAGE and own > Chars.LONG_NOTICE)
    titled = "sign_in" in (features.in_title if front else features.titled)
    if features.topics["missing"].heading and not titled and missing_in(features):
        return  # the box is the frame's
    if page.passwords:
        form = "a password field"
        # A form to make an account may stand beside it.
        forms = 1 + bool(topic.label and features.topics["register"].hints)
        short = page.passwords <= forms and page.fields <= _SIGN_IN_FIELDS
        fits = (
            (titled and features.prose <= Chars.TEASER and own <= Chars.SITE_FRAME)
            or (topic.says and topic.leads and own <= Chars.LONG_NOTICE)
            or (short and not features.is_post and _little_else(features))
        )
    else:  # the name is asked first, or another site does the asking
        form = "a sign-in step"
        asks = page.fields <= 2 and bool(page.fields or topic.hints)
        offered = topic.label or "sign_in" in features.buttons
        titled = titled or bool(topic.mention and offered and page.fields == 1)
        fits = titled and asks and own <= Chars.INTRODUCTION
        # Or a script is yet to draw the form.
        undrawn = own <= Chars.TWO_LINES and features.linked <= Chars.CAPTION and not page.fields
        named = titled or (topic.mention and normal(page.title).startswith(f" {topic.mention} "))
        fits = fits or bool(named and undrawn and not features.subject)
    if fits and not describes(features):
        yield verdict_on(features, Outcome.LOGIN, "sign_in", form, *topic.evidence())


def _is_sign_up(features: PageFeatures) -> bool:
    """Whether it offers only to make an account, or else to sign in to one."""
    page, topics = features.page, features.topics
    asks = page.passwords and topics["register"].headline and topics["member"].hints
    alone = features.own <= Chars.LONG_NOTICE and features.narrative <= Chars.SHORT_NOTICE
    return bool(asks) and alone and features.linked <= Chars.NOTICE and page.media <= Pictures.FEW


def _signs_in_elsewhere(features: PageFeatures) -> bool:
    """Whether all that it offers is "Continue with Google" and the like."""
    page, topic = features.page, features.topics["sign_in"]
    if page.passwords or features.own > Chars.NOTICE or features.narrative > Chars.APOLOGY:
        return False
    if page.exhibits > Pictures.LOGOS or features.linked > Chars.NOTICE:
        return False
    if features.subject and has_own_subject(features, []) and "sign_in" not in features.in_title:
        return False  # the buttons are a dialog's
    named = bool(topic.label or topic.mention)
    if not (named or features.topics["provider"].hints):
        return False
    found = phrasebook().find(features.speech)  # links too, which are not searched otherwise
    ways = len({one.text for one, _, _ in found if one.topic == "provider"})
    bare = page.links <= Links.FOOTER and features.own <= Chars.SHORT_NOTICE
    least = 1 + (features.subject and not named)  # a product's page has one such button too
    return ways >= least and ways + named + bare + page.asks_email >= _SIGNS_OF_SIGN_IN


def _little_else(features: PageFeatures) -> bool:
    """Whether a sign-in form is all that the page is for."""
    topic, own, links = features.topics["sign_in"], features.own, features.page.links
    unlinked = features.linked <= Chars.TWO_LINES
    if (
        (unlinked and own <= Chars.LINE and links <= Links.FOOTER)
        or (topic.mention and own <= Chars.FORM_HELP)
        or (own <= _SIGN_IN_TERMS and links <= Links.FEW and topic.size >= own / 2)
    ):
        return True
    # The box in a site's header, over a page that is kept for those who use it.
    if own <= Chars.LINE and features.page.scripts >= Scripts.MANY and is_all_menus(features):
        return True
    # "The shop uses Passport to let you sign in to your account"
    heading = next((line for line in features.lines if line.block.place & H1), None)
    headed = heading and heading.hints("sign_in")
    if headed and own <= Chars.LONG_NOTICE and links <= Links.MENU and unlinked:
        return True
    named = bool(topic.label or topic.headline or topic.mention)
    plain = features.page.media <= Pictures.SOME  # or else its pictures may be the content
    return not features.subject and (
        (unlinked and own <= (Chars.NOTICE if links <= Links.FOOTER else Chars.TWO_LINES * plain))
        or (named and own <= Chars.LONG_NOTICE and links <= Links.SITE_FRAME)
        or (own <= Chars.FORM_HELP and links <= Links.FEW and plain)
    )


def _bare_challenge(features: PageFeatures) -> Iterator[Verdict]:
    """A test that is known by its parts, whatever language it is in."""
    page, own, topic = features.page, features.own, features.topics["challenge"]
    if page.fields or page.passwords or page.links > Links.BARE_PAGE or own > Chars.LONG_NOTICE:
        return
    challenge, markup = partial(verdict_on, features, Outcome.WALL, "challenge"), page.markup
    simple = page.scripts <= Scripts.FEW and page.links <= 1
    small = simple and len(markup) < _TEST_MARKUP
    if small and own <= Chars.BUTTON and all(part.search(markup) for part in _PROOF_OF_WORK):
        yield challenge("a proof of work and nothing else")
    if page.empty_mount or describes(features) or features.editorial:
        return
    if features.topics["missing"].headline:
        return
    asks = bool(topic.label or topic.hints or features.topics["rate"].says)
    if features.subject or own > Chars.SHORT_NOTICE:
        asks = asks and len(features.topics["support"].hints) >= 2
    elif own <= Chars.LINE:
        asks = asks or "<form" in markup or "data-sitekey" in markup
    if asks and page.exhibits <= Pictures.FEW and WIDGET.search(markup):
        why = "a CAPTCHA with no form around it"
        yield verdict_on(features, Outcome.WALL, "captcha", why, *topic.evidence())
    rest = own - topic.size - features.fallback
    lone = simple and page.media <= 1 and not features.subject
    if lone and rest <= Chars.LINE and _GUARD.search(markup):  # room for a request's number
        yield challenge("it loads a bot test and little else")
    if rest > 0 or page.links > 1 or page.filled_mount:
        return
    if lone and small and not own and _PROBES.search(markup):
        yield challenge("a script tests the browser")
    laid_out = markup.count("<div") > _TEST_BOXES  # an application stores settings and reloads too
    slight = page.scripts <= Scripts.SOME and not laid_out
    if slight and _SETS_COOKIE.search(markup) and _RELOADS.search(markup):
        yield challenge("a script sets a cookie and reloads")
    if own or not simple:
        return
    if not (page.media or page.scripts) and _RELOADS_SOON.search(markup):
        yield challenge("it is empty and reloads itself")
    if page.media <= 1 and _LOADS_TEST.search(markup):
        yield challenge("it loads a bot test and nothing else")
    if not page.media and markup.count("_0x") > _OBFUSCATED_NAMES:
        yield challenge("an obfuscated script and nothing else")


def _consent(features: PageFeatures) -> Iterator[Verdict]:
    topic, page = features.topics["consent"], features.page
    rest = features.own - topic.size
    if not (topic.says or topic.title) or len(topic.hints) < 2 or features.own > _LONGEST_CONSENT:
        return
    choice = bool(features.topics["accept"].hints)
    announced = topic.title or (
        topic.heading and choice and not features.subject and page.links <= Links.MENU
    )
    alone = rest <= _CONSENT_HEADING * bool(topic.size) and features.around <= Chars.APOLOGY
    alone &= not (features.subject or page.empty_mount)
    alone &= features.opening is None or "consent" in features.opening or bool(topic.headline)
    # Under a welcome or a question, it opens with the request and ends in a button.
    announced = announced or (
        "accept" in features.buttons
        and "consent" in (features.opening or ())
        and page.links <= Links.MENU
        and page.media <= _CONSENT_PICTURES
        and topic.size >= _SHORTEST_CONSENT
        and not page.fields
    )
    # A link may do for the button, where the title names cookies and the page has no way on.
    announced = announced or (
        topic.opens
        and page.links <= Links.FEW
        and "cookie" in page.title.lower()
        and bool(_ACCEPTS.search(page.markup))
    )
    room = max(topic.size // 2, Chars.LINE) + Chars.SHORT_NOTICE * bool(topic.title)
    if (announced and rest <= room) or (alone and choice):
        yield verdict_on(features, Outcome.CONSENT, "consent_page", *topic.evidence())
