"""The declarations in a block of CSS that bear on what a person reads, each under one name."""

import re
from collections.abc import Iterable

Declared = dict[str, tuple[bool, str]]  # whether each is important, and its value
ALL = "all"  # the property that undoes every one before it

_PROPERTY = re.compile(
    r";\s*+(display|(?:content-)?visibility|opacity|filter|color|font(?:-size)?|position|all"
    r"|background(?:-color|-image)?|left|right|top|bottom|z-index|mix-blend-mode"
    r"|(?:-webkit-)?(?:background-clip|text-fill-color|text-stroke|transform|clip-path)"
    r"|(?:margin|padding|inset)(?:-(?:top|right|bottom|left|(?:block|inline)(?:-start|-end)?))?"
    r"|(?:max-|min-)?(?:width|height|block-size|inline-size)"
    r"|overflow(?:-[xy])?|clip|scale|translate|animation(?:-name)?|transition"
    r"|text-(?:indent|shadow|decoration(?:-line)?)|vertical-align|float|zoom|sign"
    r"|flex(?:-grow)?|text-overflow|color-scheme|--[\w-]+)\s*:([^;]*)"
)
_ESCAPE = re.compile(r"\\([0-9a-fA-F]{1,6}) ?")
_PART = re.compile(r"(?:[^\s()]|\((?:[^()]|\([^()]*\))*+\))++")
_SAME = {
    "background-color": "background",
    "text-decoration-line": "text-decoration",
    "flex-grow": "flex",
    "animation-name": "animation",
    "font": "font-size",
    **{f"-webkit-{name}": name for name in ("background-clip", "transform", "clip-path")},
    **{f"{bound}block-size": f"{bound}height" for bound in ("", "min-", "max-")},
    **{f"{bound}inline-size": f"{bound}width" for bound in ("", "min-", "max-")},
}
_SIDES = {
    "": "top right bottom left",
    "-block": "top bottom",
    "-block-start": "top",
    "-block-end": "bottom",
    "-inline": "left right",
    "-inline-start": "left",
    "-inline-end": "right",
}
_LONGHANDS = {"overflow": ["overflow-x", "overflow-y"]} | {
    box + suffix: [prefix + side for side in sides.split()]
    for box, prefix in (("margin", "margin-"), ("padding", "padding-"), ("inset", ""))
    for suffix, sides in _SIDES.items()
}


def declared_in(block: str) -> Declared:
    declared: Declared = {}
    for name, given in _PROPERTY.findall(";" + unescaped(block).lower()):
        value, important, word = given.partition("!")
        if important and word.strip() != "important":  # as in `!ie`, for old browsers alone
            continue
        for key, part in _spread(name, value.strip()[:200]):
            if important or not declared.get(key, (False,))[0]:
                declared.pop(key, None)  # the order matters to `all`
                declared[key] = (bool(important), part)
    return declared


def _spread(name: str, value: str) -> Iterable[tuple[str, str]]:
    """A shorthand must come apart, or it could not override one of its parts."""
    if name not in _LONGHANDS:
        return [(_SAME.get(name, name), value)]
    parts = _PART.findall(value)
    sides = [*parts, parts[1]] if len(parts) == 3 else parts * 4
    return zip(_LONGHANDS[name], sides, strict=False)


def unescaped(css: str) -> str:
    return _ESCAPE.sub(_letter, css)


def _letter(escape: re.Match[str]) -> str:
    """An escaped space, as in `none\\9`, is there to spoil the value for all but old browsers."""
    return chr(code) if 32 < (code := int(escape[1], 16)) < 0x2300 else escape[0]
