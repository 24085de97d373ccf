"""The path patterns of robots.txt (RFC 9309 §2.2.2 and §2.2.3)."""

import re
from urllib.parse import quote

_NOT_PLAIN = re.compile(r"[^A-Za-z0-9._~/=*-]")
_ESCAPE = re.compile(rb"%[0-9A-Fa-f]{2}")
_STAYS_ESCAPED = b"%*/"  # decoded, these would be another escape, a wildcard, a new segment


def canonical_path(path: str) -> str:
    """One spelling for a path and its query, whichever of its characters came escaped."""
    return _canonical(path).replace("*", "%2A")


def _canonical(text: str) -> str:
    if not _NOT_PLAIN.search(text):
        return text
    octets = _ESCAPE.sub(_decoded, text.encode(errors="surrogateescape"))
    # Bytes that are not UTF-8 were replaced when the file was read, so a path's are too.
    return quote(octets.decode(errors="replace"), safe="/=%*")


def _decoded(escape: re.Match[bytes]) -> bytes:
    octet = int(escape[0][1:], 16)
    return escape[0].upper() if octet in _STAYS_ESCAPED else octet.to_bytes()


class Pattern:
    """The start of a path, in which `*` is any run of text and a final `$` is the path's end."""

    __slots__ = ("_anchored", "length", "parts", "start")

    def __init__(self, value: str) -> None:
        anchored = value.endswith("$")
        text = _canonical(value.removesuffix("$"))
        self.length = len(text) + anchored  # of those that match, the longest decides
        self.start, _, rest = text.partition("*")
        self.parts = tuple(filter(None, rest.split("*"))) if rest else ()
        self._anchored = anchored and not text.endswith("*")

    def matches(self, path: str) -> bool:
        """`path` is canonical. The earliest place for a part is the best, so nothing backtracks."""
        if not path.startswith(self.start):
            return False
        at = len(self.start)
        for part in self.parts:
            if (at := path.find(part, at)) < 0:
                return False
            at += len(part)
        if not self._anchored:
            return True
        return path.endswith(self.parts[-1]) if self.parts else at == len(path)
