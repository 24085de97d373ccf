"""The files that were cut off for a secret in an archive.

Clients resume a download that was cut, and the rest of an archive cannot be searched.
"""

from gateway.model.message import Headers
from gateway.model.target import Target
from gateway.util.clock import Clock
from gateway.util.ttl_cache import TTLCache

_MOST, _SECONDS = 30_000, 24 * 3600
_ANY = object()


class WithheldFiles:
    """Takes a file at the same path for the same one, unless its query and its length both differ.

    A signed link is renewed, a log grows, and a site's servers disagree on ETags.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock, self._marks = clock, TTLCache[int, bool](_MOST)

    def add(self, target: Target, length: int | None) -> None:
        now = self._clock.steady()
        for mark in (target.query, length, _ANY):
            self._marks.put(_key(target, mark), True, now, now + _SECONDS)

    def has(self, target: Target, length: int | None) -> bool:
        """A length that is not known, on either side, may be any."""
        now = self._clock.steady()
        marks = (_ANY,) if length is None else (target.query, length, None)
        return any(self._marks.get(_key(target, mark), now) for mark in marks)


def whole_length(status: int, headers: Headers) -> int | None:
    """Of the file that a reply is, or is part of. The next reply may lack this one's coding."""
    stated = headers.get("Content-Range" if status == 206 else "Content-Length", "")
    digits = stated.rpartition("/")[2].strip()
    known = digits.isdecimal() and len(digits) < 20 and "Content-Encoding" not in headers
    return int(digits) if known else None


def _key(target: Target, mark: object) -> int:
    return hash((target.host, target.path, mark))  # a site chooses their lengths
