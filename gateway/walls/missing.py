"""A missing page inside a site's usual frame.

Menus, offers and lists of other pages may hold any amount of text, so the amount says little.
What counts is that the notice stands where the content would, and that no article follows it.
"""

import re

from gateway.walls.features import Line, PageFeatures
from gateway.walls.headlines import read_headline, segments
from gateway.walls.notices import explains, is_dated
from gateway.walls.page import CONTROL, H1, H2, NOSCRIPT
from gateway.walls.phrases import normal, phrasebook
from gateway.walls.thresholds import Chars, Links

# How a site's own templates name this page, in any language.
MARK = (
    r"""<[a-z]{4}\s[^<>]{0,300}?(?:class|id)=["'][^"'<>]{0,300}?(?<![a-z0-9])"""
    r"""(?:(?:error|page|tpl|template)[-_]?404|(?:page-?)?not-?found)(?![a-z0-9])"""
)
_MARK = re.compile(MARK)
# What it tells search engines: the status that it should have had, or that its address is /404.
_DECLARED = re.compile(
    r"""(?:prerender-status-code["']\s++content=["']404"""
    r"""|(?:canonical|og:url)["']\s++(?:href|content)=["'](?:https?://[\w.-]{1,80}+)?+"""
    r"""(?:/[a-z]{2}(?:-[a-z]{2})?+(?=/))?+/(?:404|(?:page-)?not-found)(?:\.html|/)?+["'])"""
)
# MediaWiki's article that nobody has written. A category without a text still lists its pages.
_UNWRITTEN = ('class="noarticletext', " ns-0 ")
_PICTURED = re.compile(r"""<img [^<>]{0,300}?/(?:404|not[-_]?found)\.(?:png|jpe?g|gif|svg|webp)""")
_NUMBER = re.compile(r"(?<![\w.,$£€#/-])404(?![\w%/-]|[.,]\d)")
_OPENS_WITH_404 = re.compile(r"404(?![0-9a-zA-Z]| [a-zA-Z])")  # not "404 Quay Street"
HEAD_START = 8192  # characters that are searched for that
_HEADING_WORDS = 7
_OPENS = 40  # how far into its block a statement may start
_NAME_WORDS = 3  # a shorter heading that the title repeats is the site's name


def missing_in(features: PageFeatures) -> str | None:
    """The evidence, if the page stands in for one that is missing."""
    page, topic, narrative = features.page, features.topics["missing"], features.narrative
    if narrative > Chars.SITE_FRAME:
        return None
    numbered = [text for text in _headlines(features) if _NUMBER.search(text)]
    touches = topic.hints or topic.says or numbered
    if (touches or narrative <= Chars.LONG_NOTICE) and _is_marked(page.markup):
        return "its template is named as a missing page"
    if not (features.own or features.around) and page.media == 1 and _PICTURED.search(page.markup):
        return "a picture named as a missing page, and no text"
    blank = features.own <= Chars.LINE and page.links <= Links.FEW and not features.subject
    if blank and _OPENS_WITH_404.match(page.title):
        return "its title starts with 404, and it has next to no text"
    titled = _is_titled(page.title)
    if not (touches or titled) or narrative > Chars.TEASER or explains(features):
        return None
    if page.listings and narrative:
        return None
    notices = _notices(features)
    coded = not features.editorial and any(map(_is_error_code, numbered))
    if not (titled or coded) and (not notices or has_own_subject(features, notices)):
        return None
    phrases = {line.hints("missing") for line in notices}
    signs = titled + coded + bool(numbered) + min(len(phrases), 2)
    signs += any(line.block.place & H1 for line in notices)
    signs += normal(segments(page.title)[0]).endswith(" not found ") and not titled
    stated, dated = any(line.says("missing") for line in notices), is_dated(features)
    if signs >= 2 and stated:
        fits = True
    elif signs >= 2:
        fits = narrative <= (0 if dated else Chars.NOTICE) and features.own <= Chars.TEASER
    else:
        fits = not dated and narrative <= Chars.APOLOGY and features.own <= Chars.LONG_NOTICE
        fits = fits and bool(notices or not features.subject)
    if not fits:
        return None
    return f'in place of content, it says "{min(phrases, default="404" if coded else "not found")}"'


def declares_missing(start: str) -> bool:
    return ("404" in start or "not-found" in start) and bool(_DECLARED.search(start))


def _is_marked(markup: str) -> bool:
    if declares_missing(markup[:HEAD_START]) or all(mark in markup for mark in _UNWRITTEN):
        return True
    starts = (markup.find(tag) for tag in ("<html", "<body", "<main"))
    return any(start >= 0 and _MARK.match(markup, start) for start in starts)


def _is_error_code(headline: str) -> bool:
    """Whether its 404 is an error's, and not a room's or a car's."""
    if len(headline.split()) > _HEADING_WORDS:
        return False
    found = phrasebook().find(normal(headline))
    return any(one.topic in ("failure", "courtesy") and one.kind != "hints" for one, _, _ in found)


def _headlines(features: PageFeatures) -> list[str]:
    headings = [line.block.spoken for line in features.lines if line.block.place & (H1 | H2)]
    return [features.page.title, *headings[:3]]


def _is_titled(title: str) -> bool:
    """Whether a part of the title is a notice, whatever the site's name beside it may be."""
    meanings = (read_headline(part).get("missing") for part in segments(title))
    return any(one and one.whole and one.kind in ("says", "titles") for one in meanings)


def _notices(features: PageFeatures) -> list[Line]:
    """The lines that say so, before the page has told of anything else."""
    notices, told = [], 0
    for line in features.lines:
        if told > Chars.SHORT_NOTICE:
            break
        if line.hints("missing") and not line.block.place & (CONTROL | NOSCRIPT) and _tells(line):
            notices.append(line)
        told += line.block.size * line.narrates
    return notices


def _tells(line: Line) -> bool:
    block = line.block
    if said := line.says("missing"):
        return said[1] <= _OPENS and block.size <= Chars.NOTICE
    if len(block.spoken.split()) > _HEADING_WORDS:  # "Page not found Try our menu"
        opening = (one for one, start, _ in line.found if not start and one.topic == "missing")
        named = any(one.kind == "titles" and one.text.count(" ") >= 2 for one in opening)
        return named and block.size < Chars.PARAGRAPH
    meaning = read_headline(block.spoken).get("missing")
    if not meaning or meaning.kind != "titles":
        return False
    if meaning.whole:
        return bool(block.place & (H1 | H2)) or meaning.emphatic
    # "Blog not found", but not "Missing walker not found"
    named = bool(line.hints("item")) or len(block.spoken.split()) <= _NAME_WORDS
    return named and bool(block.place & H1) and normal(block.spoken).endswith(" not found ")


def has_own_subject(features: PageFeatures, notices: list[Line]) -> bool:
    """A page whose title and heading agree on something else only keeps the notice ready."""
    title, known = normal(features.page.title), {line.block.text for line in notices}
    for line in features.lines:
        if line.block.place & (H1 | H2) and not any(line.block.text in one for one in known):
            heading = normal(line.block.text)
            named = len(heading.split()) >= _NAME_WORDS or line.block.place & H1
            if named and line.block.size and heading in title:
                return True
    return False
