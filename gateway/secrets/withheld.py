"""The files that were cut off for a secret in an archive.

Clients resume a download that was cut, and the rest of an archive cannot be searched.
"""

from gateway.model.message import Headers
from gateway.model.target import Target
from gateway.util.clock import Clock
from gateway.util.ttl_cache import TTLCache

_MOST, _SECONDS = 10_000, 24 * 3600


class WithheldFiles:
    """Knows a file by its path and version. Not by its query, since a signed link is renewed."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._files = clock, TTLCache[int, bool](_MOST)

    def add(self, target: Target, version: str) -> None:
        now = self._clock.steady()
        self._files.put(_key(target, version), True, now, now + _SECONDS)

    def has(self, target: Target, version: str) -> bool:
        """One that came with no version may be any."""
        now = self._clock.steady()
        return any(self._files.get(_key(target, each), now) for each in (version, ""))


def version_of(headers: Headers) -> str:
    """What a whole reply and its parts have alike: an ETag, or else the whole length."""
    whole = headers.get("Content-Range") or headers.get("Content-Length", "")
    return headers.get("ETag", "").removeprefix("W/") or whole.rpartition("/")[2].strip("*")


def _key(target: Target, version: str) -> int:
    return hash((target.host, target.path, version))  # a site chooses their lengths
