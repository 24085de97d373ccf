"""Where hosts with a secret have sent clients. A download often comes from a storage service."""

import time
from contextlib import suppress

from gateway.model.message import Reply
from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.util.ttl_cache import TTLCache

_MOST, _SECONDS = 20_000, 24 * 3600


class Redirects:
    """The hosts whose secrets an address may echo. A client may change its query, or its port."""

    def __init__(self) -> None:
        self._sources = TTLCache[int, frozenset[str]](_MOST)

    def __bool__(self) -> bool:
        return bool(self._sources)

    def sources(self, target: Target) -> frozenset[str]:
        return self._sources.get(_key(target), time.monotonic()) or frozenset()

    def note(self, target: Target, reply: Reply, *, has_secret: bool) -> None:
        if 300 <= reply.status < 400 and "Location" in reply.headers:
            with suppress(Refusal):
                there, now = target.follow(reply.headers["Location"]), time.monotonic()
                own = {target.host} if has_secret else set()
                if hosts := (self.sources(target) | self.sources(there) | own) - {there.host}:
                    self._sources.put(_key(there), hosts, now, now + _SECONDS)


def _key(target: Target) -> int:
    return hash((target.host, target.path))  # a site chooses the path's length
