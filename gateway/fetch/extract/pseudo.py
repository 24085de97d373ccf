"""What a rule for a state, or for a drawn part of an element, means for the element itself."""

import re
from collections.abc import Callable

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.declarations import Declared
from gateway.fetch.extract.doubt import showing
from gateway.fetch.extract.matching import approximated

_ACTED_ON = re.compile(r":(?:hover|focus(?:-within|-visible)?|checked|target|active)\b|\[open\]")
_UNTIL_ACTED_ON = re.compile(rf":not\((?:{_ACTED_ON.pattern})")
_FOCUSED = re.compile(r":(?:focus(?:-visible)?|active)\s*$")
_FOCUSABLE = ("a", "button", "input", "select", "textarea")
_SWITCHED = re.compile(r":(?:checked|target)\b")
_OPENING = frozenset(("display", "visibility", "opacity", "max-height"))
_SLIDING = _OPENING | {"left", "right", "transform", "translate"}  # pointing only nudges with these
_DRAWN = re.compile(r"::?(before|after)$")
_FIRST_LINE = re.compile(r"::?first-line$")
_PICTURED = {"background-image": (False, "url()")}


def opened(
    selector: str, bare: str, declared: Declared, select: Callable[[str], list[LexborNode]]
) -> list[LexborNode]:
    """The elements that the rule restyles when a visitor points, ticks or focuses."""
    if _ACTED_ON.search(bare) or "[open]" in selector:
        if not declared.keys() & (_SLIDING if _SWITCHED.search(bare) else _OPENING):
            return []
        found = select(_ACTED_ON.sub("", selector))
        return (
            [each for each in found if each.tag in _FOCUSABLE] if _FOCUSED.search(bare) else found
        )
    until = _UNTIL_ACTED_ON.search(selector) and declared.keys() & _OPENING
    return select(approximated(selector)) if until else []


def as_loaded(selector: str, bare: str, declared: Declared) -> list[tuple[str, Declared]]:
    """Selectors of elements, and what the rule says of them before a visitor does anything."""
    if ":checked" in bare or "[open]" in selector:  # it may be in that state already
        return [(selector, showing(declared))]
    if _ACTED_ON.search(bare):
        return []
    if drawn := _DRAWN.search(selector):
        return [(selector[: drawn.start()], _drawn_by(drawn[1], declared))]
    if line := _FIRST_LINE.search(selector):  # which may or may not be all of the text
        ink: Declared = {
            name: declared[name] for name in ("color", "font-size") if name in declared
        }
        return [(selector[: line.start()], showing(ink))]
    if (guess := approximated(selector)) != selector:
        return [(guess, showing(declared)), (selector, declared)]
    return [(selector, declared)]


def _drawn_by(side: str, declared: Declared) -> Declared:
    """What a `::before` or `::after` means for its element."""
    if declared.keys() & {"background", "background-image"}:
        return _PICTURED
    if "sign" not in declared or declared.keys() & {"position", "opacity", "visibility"}:
        return {}
    return {side: (False, declared["sign"][1][:1])}
