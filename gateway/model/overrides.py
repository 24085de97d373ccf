"""The methods and paths that web frameworks would read in place of a request's own."""

import re

from multidict import CIMultiDict

UNKNOWN = "*"
"""An override whose value cannot be read, which may therefore be any method."""

_METHOD = frozenset({"x-http-method-override", "x-http-method", "x-method-override"})
_PATH = frozenset({"x-original-url", "x-rewrite-url"})
# Rack reads a body with no type as a form, and Laravel takes `_method` from JSON too.
_HAS_FIELDS = re.compile(r"^\s*$|urlencoded|multipart/|[/+]json", re.IGNORECASE)
_IGNORED = b"\0 \t\r\n"  # padding, folded lines, and the other half of UTF-16
_LONGEST_FIELD = 160


def _spelt(letters: str) -> str:
    """Any of `letters`: plain, or escaped as in a URL, a quoted string or JSON."""
    codes = "|".join({f"{ord(c):02x}" for c in letters.lower() + letters.upper()})
    return rf"(?:\\?[{letters}]|(?:%|\\u00)(?:{codes}))"


_NAME = "".join(map(_spelt, ["_.", *"method"]))  # PHP reads a leading dot as an underscore
_VALUE = "([a-z]{0,20}+)"
_FIELD = re.compile(
    "|".join(
        (
            rf"(?:[&;+]|%20){_NAME}(?=[=\[]|%5b|%00)(?:={_VALUE}(?=[&;]))?",
            rf";name\*?=(?:\"|[\w-]{{1,20}}'[\w-]{{0,20}}')?{_NAME}(?:\"?{_VALUE}--)?",
            rf'"{_NAME}":(?:"{_VALUE}")?',
        )
    ).encode(),
    re.IGNORECASE,
)


class FieldScanner:
    """Finds `_method` in a form, a multipart form or JSON, however it is cut into pieces."""

    def __init__(self) -> None:
        self._tail = b"&"

    def feed(self, piece: bytes, last: bool) -> set[str]:
        text = self._tail + piece.translate(None, _IGNORED) + (b"&" if last else b"")
        self._tail = text[-_LONGEST_FIELD:]
        found = set()
        for field in _FIELD.finditer(text):
            if field.lastindex:
                found.add(field[field.lastindex].decode().upper())
            elif last or field.start() < len(text) - _LONGEST_FIELD:  # else its value may follow
                found.add(UNKNOWN)
        return found - {""}


def has_fields(headers: CIMultiDict[str]) -> bool:
    """Whether a site may read a body with these headers as named fields."""
    return any(_HAS_FIELDS.search(kind) for kind in headers.getall("Content-Type", ("",)))


def overrides(
    headers: CIMultiDict[str], query: str, body: bytes = b""
) -> tuple[set[str], set[str]]:
    """The methods, and the paths, that a request names. Nearly always there are none."""
    methods: set[str] = set()
    paths: set[str] = set()
    for name, value in headers.items():
        if name[0] in "Xx":
            name = name.lower().replace("_", "-")  # CGI reads the two alike
            if name in _METHOD:
                methods |= {each.strip().upper() for each in value.split(",")} - {""}
            elif name in _PATH:
                paths.add(value.strip())
    if query:
        methods |= FieldScanner().feed(query.encode(errors="replace"), last=True)
    if body and has_fields(headers):
        methods |= FieldScanner().feed(body, last=True)
    return methods, paths
