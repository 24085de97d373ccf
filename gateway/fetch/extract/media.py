"""Which media queries hold on a desktop's screen, and which sheets a sheet imports for it.

No parser is needed here, so the gateway's own process can use it.
"""

import re

from gateway.fetch.extract.links import absolute
from gateway.fetch.extract.supports import supported

SCREEN, _HEIGHT = 1280, 800  # pixels
_SIZE = re.compile(
    r"\(\s*(?:(min|max)-(?:device-)?(width|height)\s*:|(width|height)\s*([<>]=?))"
    r"\s*(\d{1,9}(?:\.\d+)?)(px|r?em|)\s*\)"
)
_USUAL = re.compile(
    r"\(\s*(?:orientation\s*:\s*landscape|(?:any-)?hover\s*:\s*hover|(?:any-)?pointer\s*:\s*fine"
    r"|prefers-[a-z-]+\s*:\s*(?:no-preference|light)|forced-colors\s*:\s*none)\s*\)"
)
_UNUSUAL = re.compile(
    r"\(\s*(?:orientation|(?:any-)?(?:hover|pointer)|prefers-[a-z-]+|forced-colors)\s*:[^()]*\)"
)
_HOLDING = frozenset(("all", "screen", "only", "and"))
_FAILING = frozenset(("no", "none", "print", "speech", "aural", "handheld", "projection", "tv"))
START = 64 * 1024  # characters of a sheet, in which its imports lie: they come before any rule
_IMPORT = re.compile(
    r"(?:[\s\ufeff]++|/\*(?:[^*]++|\*(?!/))*+\*/|<!--|-->|@(?:charset|layer)[^;{]*+;)*+"
    r"""@import\s*+(?:url\(\s*+)?(?:"([^"\n]*+)"|'([^'\n]*+)'|([^\s"')]++))\s*+\)?([^;{@]*+)(?:;|$)""",
    re.IGNORECASE,
)
_FONTS = re.compile(r"https?://(?:fonts\.(?:googleapis\.com|bunny\.net)|(?:use|p)\.typekit\.net)/")
_LONGEST = 4096  # characters of an address
MOST_NAMED = 100  # addresses in one page or sheet, which is more than are loaded
_CONDITIONS = re.compile(
    r"\s*+(layer\b(?:\(([^()]*+)\))?)?\s*+(?:supports(\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)))?(.*)",
    re.IGNORECASE | re.DOTALL,
)
_LAYERS = re.compile(r"@layer\s[\w\s,.-]{1,500}+;", re.IGNORECASE)
# A sheet's address, and the CSS that opens the blocks in which its rules stand.
Import = tuple[str, str]


def on_screen(media: str) -> bool:
    return any(map(_holds, _queries(media)))


def off_screen(media: str) -> bool:
    """A query with a test that is unknown here is neither this nor `on_screen`."""
    return all(map(_fails, _queries(media)))


def _queries(media: str) -> list[set[str]]:
    """The words of each, with `all` or `no` for every test that is known."""
    tested = _UNUSUAL.sub(" no ", _USUAL.sub(" all ", _SIZE.sub(_fits, media.lower())))
    return [set(query.split()) for query in tested.split(",")]


def _fits(test: re.Match[str]) -> str:
    bound = float(test[5]) * (16 if test[6].endswith("em") else 1)
    ours = SCREEN if "width" in (test[2], test[3]) else _HEIGHT
    if bound == ours and test[4] in ("<", ">"):
        return " no "
    least = test[1] == "min" or test[4] in (">", ">=")
    return " all " if (bound <= ours if least else bound >= ours) else " no "


def _holds(words: set[str]) -> bool:
    if "not" in words:
        return bool(words & _FAILING) and words <= _HOLDING | _FAILING | {"not"}
    return words <= _HOLDING


def _fails(words: set[str]) -> bool:
    if "not" in words:
        return _holds(words - {"not"})
    return bool(words & _FAILING) and not words & {"or", "(not"}


def opening(media: str) -> str:
    """What to put before the rules of a sheet for `media`, unless that is `off_screen`."""
    return "" if not media or on_screen(media) else "@media (unknown){"


def imports(css: str, base: str) -> list[str]:
    """The addresses, in order."""
    return [address for address, _ in imported(css, base)]


def imported(css: str, base: str) -> list[Import]:
    found, at = [], 0
    for _ in range(MOST_NAMED):
        if not (rule := _IMPORT.match(css, at, START)):
            break
        reference, at = rule[1] or rule[2] or rule[3], rule.end()
        conditions = _CONDITIONS.match(rule[4])
        assert conditions
        layered, layer, needs, media = conditions.groups("")
        if reference and not off_screen(media) and not (needs and supported(needs) is False):
            before = "".join(_LAYERS.findall(rule[0])) + opening(media)
            before += f"@supports {needs}{{" * bool(needs) + f"@layer {layer}{{" * bool(layered)
            found += [(address, before) for address in sheet_at(base, reference)]
    return found


def sheet_at(base: str, reference: str) -> list[str]:
    """Its address, unless that is a service's which holds nothing but fonts. A bad one is empty."""
    address = (absolute(base, reference) or "").partition("#")[0]
    return [] if _FONTS.match(address) else [address if len(address) <= _LONGEST else ""]
