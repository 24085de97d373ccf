"""The selectors by which a sheet tells that an element is hidden only for now.

`.tab.active {display: block}` and `.no-js .tab {display: none}` both say so of `.tab`.
`.sold-out .badge {display: block}` does not: the server sets that class, and no click does.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from gateway.fetch.extract.declarations import Declared
from gateway.fetch.extract.rules import Rule, rules_of

_STATES = (
    r"active|open(?:ed)?|show(?:n|ing)?|visible|in|on|expand(?:ed)?|current|selected|toggled|hover"
    r"|loaded|ready|done|init(?:ed|iali[sz]ed)?|js|animated?|reveal(?:ed)?|appear(?:ed)?|in-?view"
)
_BOUND = r"(?![\w\\-])"
_MODIFIER = re.compile(rf"(?<=\w)--(?:is-)?(?:{_STATES}){_BOUND}")
_STATE = re.compile(
    rf"\.(?:[\w-]{{0,60}}[-_])?(?:{_STATES}){_BOUND}|:(?:hover|focus-within){_BOUND}"
    rf"""|\[(?:aria|data)-[\w-]{{1,40}}=["']?(?:true|false|{_STATES})["']?\]""",
    re.IGNORECASE,
)
_PASSING = re.compile(
    rf"no-?js|load(?:ing|er)|preload|cloak|:not\([^()]{{0,80}}?\b(?:{_STATES}|defined)\b"
    r"|\[(?:aria|data)-[\w-]{1,40}=[\"']?(?:true|false|closed|inactive)",
    re.IGNORECASE,
)
_ALONE = re.compile(r"(?<![^\s>+~(])\0+(?![^\s>+~)])")
_SHOWING = frozenset(("display", "visibility", "opacity", "height", "max-height", "width"))
_SHOWING |= {"left", "right", "top", "transform", "clip", "clip-path"}
_CLOSING = (("display", "none"), ("visibility", "hidden"), ("opacity", "0"))
_LONGEST = 500  # characters of a selector


def switched(rules: Iterable[Rule], declared_in: Callable[[str], Declared]) -> Iterator[Rule]:
    """Rules that match now what a script or a visitor may show later."""
    for rule in rules:
        selector, _, _, block, _, sure = rule
        if len(selector) > _LONGEST or (declared := declared_in(block)).keys().isdisjoint(_SHOWING):
            continue
        if _closes(declared):
            yield from [rule] if sure and _PASSING.search(selector) else ()
        elif (marked := _STATE.sub("\0", _MODIFIER.sub("", selector))) != selector:
            stateless = _ALONE.sub("*", marked).replace("\0", "")
            # With no name left, it would say that of everything.
            yield from (each for each in rules_of(f"{stateless}{{}}", []) if each[2])


def _closes(declared: Declared) -> bool:
    return any(name in declared and declared[name][1] == value for name, value in _CLOSING)
