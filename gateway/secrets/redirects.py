"""Where hosts with a secret have sent clients. A download often comes from a storage service."""

import re
import time
from contextlib import suppress
from urllib.parse import unquote

from gateway.model.call import Call
from gateway.model.message import Reply
from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.secrets import git
from gateway.util.ttl_cache import TTLCache

_MOST, _SECONDS = 20_000, 24 * 3600
_USER = re.compile(r"^([^/?#]*//)[^/?#]*@")  # clients move it to a header


class Redirects:
    """The hosts whose secrets an address may echo. A client may change its query, or its port."""

    def __init__(self) -> None:
        self._sources = TTLCache[int, frozenset[str]](_MOST)

    def lead_to(self, call: Call) -> bool:
        return bool(self._sources and self.sources(call.target))

    def sources(self, target: Target) -> frozenset[str]:
        return self._sources.get(_key(target), time.monotonic()) or frozenset()

    def note(self, target: Target, reply: Reply, *, has_secret: bool) -> None:
        if 300 <= reply.status < 400 and "Location" in reply.headers:
            with suppress(Refusal):
                location = _USER.sub(r"\1", reply.headers["Location"])
                self.add(target, target.follow(location), has_secret=has_secret)

    def add(self, target: Target, there: Target, *, has_secret: bool) -> None:
        own, now = {target.host} if has_secret else set(), time.monotonic()
        if hosts := (self.sources(target) | self.sources(there) | own) - {there.host}:
            self._sources.put(_key(there), hosts, now, now + _SECONDS)


def _key(target: Target) -> int:
    """A site chooses the path's length, and clients differ on what they escape in it."""
    path = unquote(target.path)
    # git follows one redirect for the list of branches, and then asks the new host for objects.
    return hash((target.host, git.ASKS_FOR_OBJECTS.sub("/info/refs", path)))
