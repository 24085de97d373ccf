"""What the text of a selector tells: its parts, its names and its specificity."""

import re

from gateway.fetch.extract.syntax import unescaped

LONGEST = 20_000  # characters of a list of selectors
_IDENTIFIER = r"(?:[\w-]++|\\(?:[0-9a-fA-F]{1,6} ?|.))+"
NAME = re.compile(rf"[.#]{_IDENTIFIER}")
_NESTED = re.compile(r"\((?<!\\.)[^()]*\)|\[(?<!\\.)[^\[\]]*\]")
_PUNCTUATION = re.compile(r"\\.|[(),]")
_PARENT = re.compile(r"&(?<!\\&)|:scope\b")
_COMPOUND = re.compile(r"[.#\[:](?:[^\s>+~\\]++|\\.)*+")
_GLUED = re.compile(r"&(?<!\\&)[\w-]")
_TOKEN = re.compile(rf"\[[^\]]*+\]?|(?:[.#]|::?)?{_IDENTIFIER}\(?|[(),]")
_AMONG = re.compile(r"(:nth-(?:last-)?child)\([\dn\s+-]*+(?:even|odd)?\s*+of\b")
_WEIGHTS = {"#": 10**6, ".": 1000, "[": 1000, ":": 1000}
_AS_ARGUMENTS = (":is(", ":not(", ":has(")
_STRANGE = re.compile(
    r":(?<!\\:)(?!:|-webkit-|(?:(?:first|last|only|nth|nth-last)-(?:child|of-type)|not|is|where|has"
    r"|hover|active|focus(?:-within|-visible)?|(?:any-)?link|visited|target|root|host(?:-context)?"
    r"|scope|empty|lang|dir|checked|(?:dis|en)abled|(?:user-)?(?:in)?valid|required|optional"
    r"|default|defined|indeterminate|read-(?:only|write)|placeholder(?:-shown)?|(?:popover-)?open"
    r"|modal|fullscreen|autofill|before|after|first-(?:line|letter)|marker|selection|backdrop"
    r"|file-selector-button|slotted|part)(?![\w-]))",
    re.IGNORECASE,
)


def parts(selectors: str) -> list[str]:
    """Each selector of a list."""
    if "," not in selectors:
        return [selectors]
    found, start, depth = [], 0, 0
    for sign in _PUNCTUATION.finditer(selectors):
        depth += (sign[0] == "(") - (sign[0] == ")")
        if sign[0] == "," and not depth:
            found.append(selectors[start : sign.start()])
            start = sign.end()
    return [*found, selectors[start:]]


def may_be_void(selectors: str) -> bool:
    """Of a list, all of which is void if a browser does not know one selector in it."""
    return bool(_STRANGE.search(selectors))


def nested(selectors: str, parent: str) -> str:
    """As they would be written outside the rule for `parent`. Empty if that is too long."""
    uses = selectors.count(",") + len(_PARENT.findall(selectors)) + 1
    if uses * len(parent) > 2 * LONGEST or _GLUED.search(selectors):  # `&-a` is for Sass alone
        return ""
    # Names in brackets cannot be used to pass rules over, so brackets are spared where they can be.
    first = f":is({parent})" if "," in parent else parent
    later = first if _COMPOUND.fullmatch(first) else f":is({parent})"
    found = []
    for selector in map(str.strip, parts(selectors)):
        start, *rest = _PARENT.split(selector)
        if not rest:
            found.append(f"{first} {start}")
        else:
            found.append(start + (later if start else first) + later.join(rest))
    return ",".join(found)


def without_arguments(selector: str) -> str:
    """What stands in brackets need not be on the page, or around what the selector matches."""
    for _ in range(8):
        selector, count = _NESTED.subn("", selector)
        if not count:
            return selector
    return ""


def names_in(bare: str) -> list[str]:
    return [unescaped(name).replace("\\", "") for name in NAME.findall(bare)]


def specificity(selector: str) -> int:
    """As one number. See Selectors Level 4, section 17."""
    if NAME.fullmatch(selector):
        return _WEIGHTS[selector[0]]
    best = weight = 0
    around: list[tuple[str, int, int]] = []  # each open bracket, and the two as they were before it
    for token in _TOKEN.findall(_AMONG.sub(r"\1:is(", selector.lower())):
        if token == ",":
            best, weight = max(best, weight), 0
        elif token[-1] == "(" and token[-2:] != "\\(":
            around.append((token, best, weight))
            best = weight = 0
        elif token != ")":
            weight += _WEIGHTS.get(token[0], 1)
        elif around:
            inner = max(best, weight)
            opener, best, weight = around.pop()
            weight += inner if opener in _AS_ARGUMENTS else 0 if opener == ":where(" else 1000
    return weight
