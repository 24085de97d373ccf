"""What is heeded of a rule that may or may not hold: it can show text, but not hide it."""

import re

from gateway.fetch.extract.declarations import UNKNOWN, Declared
from gateway.fetch.extract.hiding import hiding
from gateway.fetch.extract.ink import Ink

_PAINTS = frozenset(("color", "background", "background-image", "-webkit-text-fill-color"))
_PLACES = re.compile(r"left|right|top|bottom|margin-.*|transform|translate")
_HIDES = re.compile(
    r"display|(?:content-)?visibility|opacity|filter|clip(?:-path)?|scale|zoom|text-indent"
    r"|(?:max-)?(?:width|height)|font-size"
)
# These can only save text, and so their absence can hide it.
_SAVES = re.compile(
    r"padding-.*|min-.*|flex.*|animation|.*-shadow|-webkit-text-stroke.*|background-clip"
    r"|backdrop-filter|border-image|mix-blend-mode"
)
_NOTHING = re.compile(r"none|normal|initial|unset|auto|0[a-z%]*|.*-box")
_UNDOING = {("overflow-x", "visible"), ("overflow-y", "visible"), ("position", "static")}
_AT_WORST = {"position": "absolute", "overflow-x": "hidden", "overflow-y": "hidden"}


def showing(declared: Declared) -> Declared:
    heeded = ((name, forced, _heeded(name, value)) for name, (forced, value) in declared.items())
    return {name: (forced, value) for name, forced, value in heeded if value}


def _heeded(name: str, value: str) -> str | None:
    if name in _PAINTS:  # any colour shows on some other
        return UNKNOWN
    if _SAVES.fullmatch(name):
        return None if _NOTHING.fullmatch(value) else value
    if not (_HIDES.fullmatch(name) or _PLACES.fullmatch(name)):
        return value if (name, value) in _UNDOING else None
    if hiding(_AT_WORST | {name: value}) or Ink().under({name: value}).tiny:
        return None
    return UNKNOWN if _PLACES.fullmatch(name) or "var(" in value else value
