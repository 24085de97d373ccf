"""The declarations in a block of CSS that bear on what a person reads, each under one name."""

import re
from collections.abc import Iterable

from gateway.fetch.extract.syntax import unescaped

Style = dict[str, str]
Declared = dict[str, tuple[bool, str]]  # whether each is important, and its value
ALL = "all"  # the property that undoes every one before it
UNKNOWN = "unknown"  # a value that could be anything

_PROPERTY = re.compile(
    r";\s*+(display|(?:content-)?visibility|opacity|color|font(?:-size)?|position|all"
    r"|background(?:-color|-image)?|left|right|top|bottom|z-index|mix-blend-mode"
    r"|(?:-webkit-)?(?:background-clip|text-fill-color|text-stroke(?:-color)?|transform|clip-path"
    r"|filter|animation(?:-name)?"
    r"|box-shadow(?=[^;]{0,200}(?:inset|var\()|:\s*(?:[^\s;]+ ){2}0(?:px)? ))"
    r"|border(?:-top|-left)?(?=:\s*\d(?:\d|r?em))"  # only a thick one
    r"|(?:margin|padding|inset)(?:-(?:top|right|bottom|left|(?:block|inline)(?:-start|-end)?))?"
    r"|(?:max-|min-)?(?:width|height|block-size|inline-size)"
    r"|overflow(?:-[xy])?|clip|scale|translate|transition|backdrop-filter|border-image"
    r"|text-(?:indent|shadow|decoration(?:-line)?)|vertical-align|float|zoom|content"
    r"|flex(?:-grow|-basis)?|-webkit-(?:box-)?flex|grid-(?:area|row(?:-start)?)"
    r"|text-overflow|color-scheme|--[\w-]+)\s*:([^;]*)"
)
_SIGN = re.compile(r"""["'] ?([-−+.,%$£€¥₹]) ?["']""")
PART = re.compile(r"(?:[^\s()]|\((?:[^()]|\([^()]*\))*+\))++")
_SAME = {
    "background-color": "background",
    "text-decoration-line": "text-decoration",
    **dict.fromkeys(("flex-grow", "-webkit-flex", "-webkit-box-flex"), "flex"),
    **dict.fromkeys(("grid-row", "grid-row-start"), "grid-area"),
    "animation-name": "animation",
    "font": "font-size",
    "-webkit-animation-name": "animation",
    "-webkit-text-stroke-color": "-webkit-text-stroke",
    **{f"-webkit-{name}": name for name in ("background-clip", "transform", "clip-path")},
    **{f"-webkit-{name}": name for name in ("filter", "animation", "box-shadow")},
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
    for name, given in _PROPERTY.findall(";" + unescaped(block, but=";:!").lower()):
        value, important, word = given.partition("!")
        if important and word.strip() != "important":  # as in `!ie`, for old browsers alone
            continue
        for key, part in _spread(name, value.strip()[:200]):
            if key in declared and key.startswith("--"):  # they may differ in their capitals
                part = part if part == declared[key][1] else UNKNOWN
            if important or not declared.get(key, (False,))[0]:
                declared.pop(key, None)  # the order matters to `all`
                declared[key] = (bool(important), part)
    return declared


def _spread(name: str, value: str) -> Iterable[tuple[str, str]]:
    """A shorthand must come apart, or it could not override one of its parts."""
    if name == "content":  # of the text that CSS draws, only what changes a number is kept
        return [("sign", sign[1])] if (sign := _SIGN.match(value)) else []
    if name == "background":
        return [(name, value), ("background-image", value)]
    if name not in _LONGHANDS:
        return [(_SAME.get(name, name), value)]
    parts = PART.findall(value)
    sides = [*parts, parts[1]] if len(parts) == 3 else parts * 4
    return zip(_LONGHANDS[name], sides, strict=False)
