"""A page as the learned model sees it: numbers for its shape, and the words that stand out.

After any change here, train the model again with benchmarks/train_walls.py.
"""

import re
from typing import NamedTuple

from gateway.walls.cuts import trails_off
from gateway.walls.features import Line, PageFeatures
from gateway.walls.notices import NOTICES, describes, is_dated, points
from gateway.walls.page import CONTROL, H1, H2
from gateway.walls.phrases import UNSPACED, normal
from gateway.walls.teasers import DEMANDS, declared_access, first_heading
from gateway.walls.thresholds import Chars

_OF_TEXT = (
    "own prose narrative around linked captions hidden fallback editorial subject waits is_post"
)
_OF_PAGE = (
    "links scripts media exhibits listings passwords fields asks_email empty_mount filled_mount "
    "empty_main"
)
_STEM = 5  # letters
_FIRST_LINES, _LAST_LINES = 40, 8
_NAMES = re.compile(r"""=["'](?:(?<=class=.)|(?<=id=.))([^"'<>]{1,120}+)""")
_NAME = re.compile("[a-z]{3,}+|404")
_NAMED_START = 30_000  # characters of the body's markup


class Measures(NamedTuple):
    """A number that is absent is zero."""

    numbers: dict[str, float]
    words: dict[str, set[str]]  # by where they stand


def measure(features: PageFeatures) -> Measures:
    return Measures(_shape(features) | _ending(features) | _topics(features), _words(features))


def _shape(features: PageFeatures) -> dict[str, float]:
    page = features.page
    own = [line.block for line in features.lines if line.block.size]
    headings = [block.text for block in own if block.place & (H1 | H2)]
    return {
        **{name: getattr(features, name) for name in _OF_TEXT.split()},
        **{name: getattr(page, name) for name in _OF_PAGE.split()},
        "markup": len(page.markup),
        "density": features.own / (len(page.markup) + 1),
        "blocks": len(page.blocks),
        "lines": len(own),
        "longest": max((block.size for block in own), default=0),
        "sentences": sum(block.text.endswith((".", "!", "。", "！")) for block in own),
        "controls": sum(block.size for block in own if block.place & CONTROL),
        "title": len(page.title),
        "headings": len(headings),
        "heading": len(headings[0]) if headings else 0,
        "heading_in_title": any(text in page.title for text in headings[:3]),
        "frames": "<frame" in page.markup or (page.media > 0 and "<iframe" in page.markup),
        "forwards": 'http-equiv="refresh' in page.markup,
        "dated": is_dated(features),
        "describes": describes(features),
    }


def _ending(features: PageFeatures) -> dict[str, float]:
    """Whether the text under the heading runs into an offer, and how much stands on each side."""
    under = features.lines[first_heading(features.lines) :]
    paragraphs = [line for line in under if line.block.size >= Chars.PARAGRAPH]
    free, locked = declared_access(features.page.markup)
    numbers: dict[str, float] = {
        "free": free,
        "locked": locked,
        "gated": sum(line.block.gated for line in under),
        "under": sum(line.block.size for line in under),
        "cuts": sum(map(trails_off, under)),
        "cut": any(map(trails_off, paragraphs[-1:])),
    }
    for name, topics in (("offer", (*DEMANDS, "offer")), ("demand", DEMANDS)):
        asks = (n for n, line in enumerate(under) if any(f[0].topic in topics for f in line.found))
        if at := next(filter(None, asks), 0):
            numbers[f"before_{name}"] = 1 + _narrated(under[:at])
            numbers[f"after_{name}"] = 1 + _narrated(under[at + 1 :])
    return numbers


def _narrated(lines: list[Line]) -> int:
    return sum(line.block.size for line in lines if line.narrates)


def _topics(features: PageFeatures) -> dict[str, float]:
    numbers: dict[str, float] = {f"{name}.points": points(features, name) for name in NOTICES}
    for name, topic in features.topics.items():
        if topic.hints or topic.says:
            numbers[f"{name}.says"] = len(set(topic.says))
            numbers[f"{name}.hints"] = len(topic.hints)
            numbers[f"{name}.share"] = topic.size / (features.own + 1)
        if topic.headline or topic.label or topic.mention:
            numbers[f"{name}.headline"] = 1 + 2 * bool(topic.title) + bool(topic.heading)
    return numbers


def _words(features: PageFeatures) -> dict[str, set[str]]:
    lines, markup = features.lines, features.page.markup
    own = [line.block for line in lines if line.block.size][:_FIRST_LINES]
    headings = " ".join(block.spoken[: Chars.LINE] for block in own if block.place & (H1 | H2))
    opening = " ".join(block.spoken[: Chars.SHORT_NOTICE] for block in own)
    last = max((n for n, line in enumerate(lines) if line.narrates), default=first_heading(lines))
    closing = (line.block.spoken[: Chars.APOLOGY] for line in lines[last + 1 :][:_LAST_LINES])
    body = max(markup.find("<body"), 0)
    names = " ".join(set(_NAMES.findall(markup, body, body + _NAMED_START)))
    return {
        "headlines": _stems(
            f"{features.page.title[: Chars.TWO_LINES]} {headings[: Chars.TWO_LINES]}"
        ),
        "opening": _stems(opening[: Chars.FORM_HELP]),
        "closing": _stems(" ".join(closing)),
        "names": set(_NAME.findall(names)),
    }


def _stems(text: str) -> set[str]:
    """The start of each word, or its pairs of letters in a script that has no spaces."""
    stems = set()
    for word in set(normal(text).split()):
        if word.isascii() or not UNSPACED.search(word):
            stems.add(word[:_STEM])
        else:
            stems.update(word[n : n + 2] for n in range(max(1, len(word) - 1)))
    return stems
