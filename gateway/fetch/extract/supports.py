"""Whether an `@supports` condition holds in Chromium, as far as that can be known here."""

import re

_NO, _MAYBE, _YES = _VERDICTS = "NO", "MAYBE", "YES"  # in capitals, which no condition still has
_KNOWN = re.compile(
    r"\(\s*+(?:display\s*:\s*(?:(?:inline-)?(?:block|flex|grid|table)|inline|contents|none)"
    r"|position\s*:\s*(?:sticky|fixed|absolute|relative)|(?:gap|inset|opacity)\s*:\s*0"
    r"|(?:-webkit-)?(?:background-clip\s*:\s*text|appearance\s*:\s*none)|color\s*:\s*red"
    r"|color\s*:\s*color-mix\(in lab, ?red, ?red\)|--[\w-]++\s*:[\w\s-]*+)\s*+\)"
)
# What only other browsers know. Sheets use it to give them rules of their own.
_FOREIGN = re.compile(
    r"(?<![\w-])-(?:(?:moz|ms|o|apple)-|webkit-(?:touch-callout|overflow-scrolling|hyphens))"
)
_INNERMOST = re.compile(r"(?<![\w-])([\w-]*+)\(([^()]*+)\)")
_DEEPEST = 8


def supported(condition: str) -> bool | None:
    """None if it turns on a feature that may or may not be there."""
    condition = _KNOWN.sub(f"({_YES})", condition.lower())
    for _ in range(_DEEPEST):
        condition = _INNERMOST.sub(_judged, condition)
    return {_YES: True, _NO: False}.get(_verdict(condition))


def _judged(group: re.Match[str]) -> str:
    return f" {_NO if _FOREIGN.search(group[2]) else _MAYBE if group[1] else _verdict(group[2])} "


def _verdict(condition: str) -> str:
    words = condition.split()
    if len(words) == 2 and words[0] == "not" and words[1] in _VERDICTS:
        return _VERDICTS[2 - _VERDICTS.index(words[1])]
    terms, joints = set(words[::2]), set(words[1::2])
    if len(words) % 2 and terms.issubset(_VERDICTS) and joints in (set(), {"and"}, {"or"}):
        return (max if "or" in joints else min)(terms, key=_VERDICTS.index)
    return _MAYBE
